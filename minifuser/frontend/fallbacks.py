"""The record of why some code runs as plain NumPy."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import islice
from types import FrameType
from typing import Any, NamedTuple

from minifuser.ir import Origin
from minifuser.ops.callers import is_plumbing

NO_WORK = "it has no work for a kernel"


class Why(Enum):
    # These give a warning.
    CONSTRUCT = auto()  # It cannot be traced, as a branch on data cannot.
    CHANGE = auto()  # It changes an object that outlives the trace.
    ERROR = auto()  # Something raised. If plain NumPy raises too, there is nothing to warn of.
    DATA = auto()  # These very arrays are in the way: two of them overlap, say.
    DEVICE = auto()
    # These are the compiler's own choices, for speed.
    LENGTH = auto()  # The trace grew past its budget.
    VARYING = auto()  # Python needs a number that changes on each turn, as in `if step % 100:`.
    MIXED = auto()  # NumPy is faster on the whole, but perhaps not on every part.
    PROFIT = auto()  # NumPy is faster.


class Place(NamedTuple):
    """The expression that a frame is at. Python may not know the columns."""

    file: str
    line: int
    column: int | None = None
    end: tuple[int, int] = (0, 0)

    def is_in(self, node: Any) -> bool:
        if self.column is None:
            return bool(node.lineno <= self.line <= node.end_lineno)
        starts_inside = (node.lineno, node.col_offset) <= (self.line, self.column)
        return bool(starts_inside and self.end <= (node.end_lineno, node.end_col_offset))

    def starts_with(self, node: ast.expr) -> bool:
        return (node.lineno, node.col_offset) == (self.line, self.column)


def places_of(frames: Iterable[tuple[FrameType, int]]) -> tuple[Place, ...]:
    """Of the user's own frames. Each comes with the offset of its instruction."""
    places = []
    for frame, offset in frames:
        if not is_plumbing(frame):
            code = frame.f_code
            line, last_line, column, last = next(islice(code.co_positions(), offset // 2, None))
            places.append(Place(code.co_filename, line or 0, column, (last_line or 0, last or 0)))
    return tuple(places)


@dataclass(frozen=True)
class Fallback:
    """Why a call, or a part of one, runs as plain NumPy."""

    origin: Origin
    cause: str
    advice: str = ""
    _why: Why = field(default=Why.CONSTRUCT, repr=False)
    # The calls that led there, the outermost first.
    _stack: tuple[Place, ...] = field(default=(), repr=False, compare=False)

    @property
    def _is_choice(self) -> bool:
        return self._why in (Why.LENGTH, Why.VARYING, Why.MIXED, Why.PROFIT)

    @property
    def _sentences(self) -> str:
        return " ".join(f"{each}." for each in (self.cause, self.advice) if each)

    def __str__(self) -> str:
        line = f"\n    {self.origin.text}" if self.origin.text else ""
        return f"{self.origin}: {self._sentences}{line}"


def span_of(lines: Sequence[Origin]) -> str:
    """Such as `heat.py:12-14`."""
    return f"{lines[0]}-{lines[-1].line}" if lines[1:] else str(lines[0])
