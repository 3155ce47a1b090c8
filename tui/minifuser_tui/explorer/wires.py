"""The gutter beside a graph's rows, drawn as a git history is.

    ○          %a      Each value has a lane to itself, from its dot down to its last reader.
    │ ○        %b      A row's bar taps the lanes that it reads, and passes under the others.
    ├─│─○      exp(%a)
    ●─┴─╯      where(%a, %b, %exp)

A filled dot reads the wire above it, and its own result takes over that lane.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

# With more wires than this side by side, the rest are left out. A row still names its operands.
MOST_LANES = 20

# By whether the bar comes from the left, and whether it goes on to the right.
_TAP = {(False, True): "├", (True, False): "┤", (True, True): "┼", (False, False): "├"}
_LAST_TAP = {(False, True): "╰", (True, False): "╯", (True, True): "┴", (False, False): "╵"}


class Wiring(NamedTuple):
    reads: Sequence[str] = ()
    defines: Sequence[str] = ()


class Gutter(NamedTuple):
    """One row's part. The lists hold numbers of lanes."""

    values: tuple[str | None, ...]  # Whose wire is in each lane.
    tapped: list[int]
    ending: list[int]
    dots: list[int]

    @property
    def cells(self) -> str:
        """Two for each lane: the lane, and the gap after it."""
        touched = [*self.tapped, *self.dots]
        left, right = min(touched, default=0), max(touched, default=0)
        cells = ""
        for lane, name in enumerate(self.values):
            if lane in self.dots:
                cells += "●" if lane in self.ending else "○"
            elif lane in self.tapped:
                cells += (_LAST_TAP if lane in self.ending else _TAP)[lane > left, lane < right]
            else:
                cells += "│" if name else "─" if left < lane < right else " "
            cells += "─" if left <= lane < right else " "
        return cells


def draw_wires(rows: Sequence[Wiring]) -> list[Gutter]:
    last_read = {name: at for at, row in enumerate(rows) for name in row.reads}
    lanes: list[str | None] = []
    gutters = []
    for at, row in enumerate(rows):
        tapped = sorted({lanes.index(name) for name in row.reads if name in lanes})
        ending = [lane for lane in tapped if last_read[str(lanes[lane])] == at]
        dots = _claim_lanes(lanes, ending, row.defines)
        gutters.append(Gutter(tuple(lanes), tapped, ending, dots))
        for lane in (*ending, *dots):
            if last_read.get(str(lanes[lane]), at) <= at:
                lanes[lane] = None
    return gutters


def _claim_lanes(lanes: list[str | None], ending: list[int], names: Sequence[str]) -> list[int]:
    free = list(ending)
    if len(free) < len(names):
        free += [lane for lane, name in enumerate(lanes) if name is None]
    while len(free) < len(names) and len(lanes) < MOST_LANES:
        free.append(len(lanes))
        lanes.append(None)
    for lane, name in zip(free, names, strict=False):
        lanes[lane] = name
    return free[: len(names)]
