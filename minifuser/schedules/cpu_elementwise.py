"""The schedules for large elementwise work on a CPU. The first question is where the lanes go."""

from __future__ import annotations

from contextlib import suppress

from minifuser.errors import ScheduleError
from minifuser.loops.axes import LANES, ceiling_divide
from minifuser.loops.nest import Nest
from minifuser.loops.operations import Access
from minifuser.loops.transformations import as_one_step, flatten, stage
from minifuser.schedules.blocks import (
    blocks_of_memory,
    even_length,
    full_vectors,
    in_order,
    in_tasks,
    innermost_long,
)
from minifuser.schedules.cache import prefetch_ahead, prefetch_tiles, stream_large_outputs
from minifuser.schedules.variant import Choice, Variant, crosswise, tiled_variant


def choose(nest: Nest) -> Choice | None:
    # Vectorise along the output's contiguous axis: a load can be transposed in a tile, but a store
    # cannot.
    contiguous = [axis for axis in nest.kept if nest.stores[0].stride(axis) == 1]
    along = innermost_long(nest, contiguous) or innermost_long(nest, nest.kept)
    if along is None:
        return None
    short = nest.kept[nest.kept.index(along) + 1 :]
    if short and _can_flatten(nest, along, short):
        reason = f"Rows of {nest.size(*short)} would leave lanes idle, so a vector spans several."
        return flat_rows(nest, along, short), Variant("flat rows", reason)
    if turned := crosswise(nest, along):
        for side in nest.target.tuning.tile_sides:
            with suppress(ScheduleError):  # This side does not fit in local memory.
                return tiles(nest, *turned, along, side), tiled_variant(turned[1])
    return runs(nest, along), Variant("runs", f"A loop of {nest.size(along):,} fills every vector.")


def runs(nest: Nest, along: str) -> Nest:
    """As in `a + b`."""
    nest = blocks_of_memory(nest, nest.kept, along)
    nest = full_vectors(nest, along)
    nest = stream_large_outputs(nest)
    return prefetch_ahead(nest)


def flat_rows(nest: Nest, along: str, short: list[str]) -> Nest:
    """As in `(image - mean) / deviation`, with three colours in the last axis."""
    length = nest.size(*short)
    nest = blocks_of_memory(nest, nest.kept[: -len(short)], along, inside=length)
    nest = full_vectors(nest, along, staying_inside=short)
    why = f"{LANES} rows of {length} are exactly {length} vectors, so the lanes run straight on."
    nest = as_one_step(nest, flatten(nest, *short), "flatten", why)
    nest = stream_large_outputs(nest)
    return prefetch_ahead(nest)


def _can_flatten(nest: Nest, along: str, short: list[str]) -> bool:
    """The outputs must have no gaps along these axes. An `iota` has no array to be spread."""
    strides = {axis: nest.size(*short[at:]) for at, axis in enumerate([along, *short])}
    return (
        nest.size(*short) <= nest.target.tuning.longest_flat_row
        and all(nest.stride(store, a) == n for store in nest.stores for a, n in strides.items())
        and all(load.array for load in nest.loads)
    )


def tiles(nest: Nest, across: str, loads: list[Access], along: str, side: int) -> Nest:
    """As in `a + b.T`. The `loads` have their neighbours `across`, and the output has `along`."""
    lengths = dict.fromkeys(axis for axis in nest.kept if axis not in (across, along))
    for axis, size in (across, nest.size(across)), (along, nest.size(along)):
        lengths[axis] = even_length(size, ceiling_divide(size, side), has_lanes=True)
    tiled = in_order(in_tasks(nest, lengths, at_most=side + LANES), across, along)
    why = (
        f"Each task is a tile of about {side} by {side}. It uses all of each cache line of "
        f"{loads[0].name} while the line is still in the cache."
    )
    nest = as_one_step(nest, tiled, "tile", why)

    nest = staged = full_vectors(nest, along)
    for load in loads:
        staged = stage(staged, load.name, inside=f"{along}1")
    why = f"Copy the tile of {loads[0].name} along its own rows, and pick the lanes from the copy."
    nest = as_one_step(nest, staged, "stage", why)
    return prefetch_tiles(nest, across, along)
