"""A split function's source, with who runs each line: a compiled region, or Python."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from minifuser.compile import Compilation
from minifuser.display.sources import excerpts_around
from minifuser.frontend.fallbacks import NO_WORK, span_of
from minifuser.ir import Origin


class SourceLine(NamedTuple):
    origin: Origin
    text: str
    regions: tuple[int, ...]  # A line that was cut may have several, and a break between them.
    is_python: bool

    @property
    def mark(self) -> str:
        numbers = ", ".join(map(str, self.regions))
        return " + ".join(
            filter(None, ["Python" * self.is_python, numbers and f"region {numbers}"])
        )


def marked_source(compilation: Compilation) -> list[list[SourceLine]]:
    """One list for each function, or for each few that follow one another."""
    numbers: dict[Origin, list[int]] = defaultdict(list)
    for number, region in enumerate(compilation.regions):
        for line in region.lines:
            numbers[line].append(number)
    in_python = dict.fromkeys(line for each in compilation.breaks for line in each.lines)
    return [
        [
            SourceLine(origin, text, (*numbers[origin],), origin in in_python)
            for origin, text in zip(excerpt.origins, excerpt.lines, strict=True)
        ]
        for excerpt in excerpts_around([*in_python, *numbers])
    ]


def causes(compilation: Compilation) -> list[tuple[str, str]]:
    """Why Python runs each place that has work. A loop is there because of some line inside it."""
    found = []
    for each in compilation.breaks:
        assert each.fallback
        cause, origin = each.fallback, each.fallback.origin
        is_elsewhere = origin not in each.lines and not cause._is_choice
        why = f"it leads to {origin}, where {cause.cause}." if is_elsewhere else cause._sentences
        if cause.cause != NO_WORK:
            found.append((span_of(each.lines), why))
    return list(dict.fromkeys(found))
