"""What an exercise is made of. exercises/ has one module for each."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from random import Random
from typing import Any

Solution = Callable[..., Any]

POINTS = {"easy": 2, "medium": 4, "hard": 6, "capstone": 10}


class Wrong(Exception):
    """A solution's answer is not the right one."""

    def __init__(self, expected: object, got: object) -> None:
        super().__init__(expected, got)
        self.expected, self.got = str(expected), str(got)


@dataclass(frozen=True)
class Score:
    """What a case's check returns, if the answer is right and may still earn only a share."""

    credit: float
    details: str


@dataclass(frozen=True)
class Case:
    shown: str  # The input, as a student would write it.
    check: Callable[[Solution], object]  # Raises `Wrong`. It may return a `Score`.
    is_whole_program: bool = False  # These are harder to learn from, so they are tried last.


@dataclass(frozen=True)
class Exercise:
    id: str  # It names the lesson's section, the stub and the test.
    lesson: int
    difficulty: str
    statement: str | None  # Its module's docstring. The example in it is a doctest.
    hints: tuple[str, ...]  # From a nudge to nearly the answer.
    reference: Solution  # The stub has its name, its signature and its docstring.
    cases: Callable[[Random], Iterable[Case]]
    tools: tuple[str, ...] = ()  # What the stub imports, besides the names in its signature.
    replaces: str = ""  # The key in `Options.replace`, if that is not the id.
    example: str = "layer_norm"  # A PROGRAM for the commands, that the part has work to do on.
    needs_device: bool = False
    off_limits: tuple[Callable[..., Any], ...] = ()  # Like the reference, they are the answer.

    @property
    def part(self) -> str:
        return self.replaces or self.id
