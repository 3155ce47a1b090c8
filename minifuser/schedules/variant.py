"""What the choice of a schedule gives, and a question that both the CPU's and the GPU's ask."""

from __future__ import annotations

from dataclasses import dataclass

from minifuser.loops.axes import LANES
from minifuser.loops.nest import Nest
from minifuser.loops.operations import Access


@dataclass(frozen=True)
class Variant:
    """Which recipe a section got, and why."""

    name: str
    reason: str

    def __str__(self) -> str:
        return f"{self.name}: {self.reason}"


Choice = tuple[Nest, Variant]


def crosswise(nest: Nest, along: str) -> tuple[str, list[Access]] | None:
    """Another axis, and the loads that have their neighbours along that one and not `along`."""
    near = nest.target.tuning.short_row
    far = [load for load in nest.loads if load.array and abs(nest.stride(load, along)) > near]
    for axis in nest.kept:
        if nest.size(axis) >= LANES and (loads := [x for x in far if x.stride(axis) == 1]):
            return axis, loads
    return None


def tiled_variant(loads: list[Access]) -> Variant:
    reason = f"The input {loads[0].name} lies the other way around in memory from the result."
    return Variant("tiles", reason)
