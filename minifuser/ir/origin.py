"""Where a node came from: a line of the user's source, and how to show that line safely."""

from __future__ import annotations

import linecache
import unicodedata
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import NamedTuple

_JOINERS = "\N{ZERO WIDTH JOINER}\N{ZERO WIDTH NON-JOINER}\N{WORD JOINER}"


def is_printable(character: str) -> bool:
    """Python's own test fails every space but ASCII's, and the joiners of Persian and emoji."""
    is_space = unicodedata.category(character) == "Zs"
    return character.isprintable() or is_space or character in _JOINERS


def printable(line: str) -> str:
    """A user's text may hold a control code, which a terminal would obey."""
    return "".join(each if is_printable(each) else "?" for each in line.expandtabs(4))


class Frame(NamedTuple):
    """One of the user's functions, or PyTorch modules, that was running when a node was made."""

    function: str
    place: int = 0  # Where in the function. It tells apart two calls on one line.
    variable: str = ""  # The one that takes the result of that place, if any does.
    returns: bool = False  # Whether the function returns that result.


@dataclass(frozen=True)
class Origin:
    """The line of source that a node came from. A line of IR text has no file."""

    file: str
    line: int
    # A copy of `Node.is_backward`, for users. The compiler reads the node's own.
    is_backward: bool = field(default=False, compare=False)
    # These two are only for labels, so IR text and files leave them out. The stack goes from the
    # traced function inwards. The other names the argument whose new value the node is, if any.
    _stack: tuple[Frame, ...] = field(default=(), compare=False, repr=False)
    _updates: str = field(default="", compare=False, repr=False)

    @property
    def text(self) -> str:
        """The line itself, if its file can be read."""
        return printable(linecache.getline(self.file, self.line).strip())

    def __str__(self) -> str:
        return (
            f"{printable(PurePath(self.file).name)}:{self.line}"
            if self.file
            else f"line {self.line}"
        )
