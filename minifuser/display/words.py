"""Small pieces of wording that all the reports share."""

from __future__ import annotations

from minifuser.ir.origin import printable


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def format_seconds(seconds: float) -> str:
    return f"{seconds * 1e6:.3g} µs" if seconds < 0.9995e-3 else format_milliseconds(seconds)


def format_milliseconds(seconds: float) -> str:
    """For times that are compared with one another, and so should have one unit."""
    return f"{seconds * 1000:,.0f} ms" if seconds >= 0.1 else f"{seconds * 1000:.3g} ms"


def one_line(text: str) -> str:
    """A step's name and sentence may be a user's, with line breaks and control codes."""
    return printable(" ".join(text.split()))
