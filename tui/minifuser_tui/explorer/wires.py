"""The gutter beside a graph's rows, drawn as a git history is.

    ○          %a      Each value has a lane to itself, from its dot down to its last reader.
    │ ○        %b      A row's bar taps the lanes that it reads, and passes under the others.
    ├─│─○      exp(%a)
    ●─┴─╯      where(%a, %b, %exp)

A filled dot reads the wire above it, and its own result takes over that lane.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

# With more wires than this side by side, the rest are left out. A row still names its operands.
MOST_LANES = 20

# By whether the bar comes from the left, and whether it goes on to the right.
_TAP = {(False, True): "├", (True, False): "┤", (True, True): "┼", (False, False): "├"}
_LAST_TAP = {(False, True): "╰", (True, False): "╯", (True, True): "┴", (False, False): "╵"}


@dataclass(frozen=True)
class Wiring:
    reads: Sequence[str] = ()
    defines: Sequence[str] = ()


@dataclass(frozen=True)
class Gutter:
    cells: str  # Two for each lane: the lane, and the gap after it.
    values: tuple[str | None, ...]  # Whose wire is in each lane.


def draw_wires(rows: Sequence[Wiring]) -> list[Gutter]:
    last_read = {name: at for at, row in enumerate(rows) for name in row.reads}
    lanes: list[str | None] = []
    gutters = []
    for at, row in enumerate(rows):
        tapped = [lane for lane, name in enumerate(lanes) if name in row.reads]
        ending = [lane for lane in tapped if last_read[str(lanes[lane])] == at]
        dots = _claim_lanes(lanes, ending, row.defines)
        touched = [*tapped, *dots]
        left, right = min(touched, default=0), max(touched, default=0)

        cells = ""
        for lane, name in enumerate(lanes):
            if lane in dots:
                cells += "●" if lane in ending else "○"
            elif lane in tapped:
                cells += (_LAST_TAP if lane in ending else _TAP)[lane > left, lane < right]
            else:
                cells += "│" if name else "─" if left < lane < right else " "
            cells += "─" if left <= lane < right else " "
        gutters.append(Gutter(cells, tuple(lanes)))

        for lane, name in enumerate(lanes):
            if name and last_read.get(name, at) <= at:
                lanes[lane] = None
    return gutters


def _claim_lanes(lanes: list[str | None], ending: list[int], names: Sequence[str]) -> list[int]:
    free = [*ending, *(lane for lane, name in enumerate(lanes) if name is None)]
    while len(free) < len(names) and len(lanes) < MOST_LANES:
        free.append(len(lanes))
        lanes.append(None)
    for lane, name in zip(free, names, strict=False):
        lanes[lane] = name
    return free[: len(names)]
