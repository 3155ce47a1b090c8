"""The schedules for large arrays on a CPU. The first question is where the lanes can go."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from minifuser.errors import ScheduleError
from minifuser.ir.dataflow import backward_slice
from minifuser.loops.buffers import register_bytes
from minifuser.loops.nest import LANES, Access, Nest, ceiling_divide
from minifuser.loops.transformations import as_one_step, bound, flatten, specialise, split, stage
from minifuser.schedules.blocks import (
    blocks_of_memory,
    even_length,
    full_vectors,
    in_order,
    in_tasks,
    part_of_row,
    split_reduction,
)
from minifuser.schedules.cache import (
    cache_expensive_values,
    prefetch_ahead,
    prefetch_rows,
    stream_large_outputs,
)
from minifuser.schedules.plain import shares_rows, sum_in_blocks, task_per_row
from minifuser.schedules.variant import Choice, Variant, crosswise, tiled_variant


def tuned_cpu(nest: Nest) -> Choice | None:
    return _reducing(nest) if nest.passes else _elementwise(nest)


def _innermost_long(nest: Nest, axes: Sequence[str]) -> str | None:
    return next((axis for axis in reversed(axes) if nest.size(axis) >= LANES), None)


def _elementwise(nest: Nest) -> Choice | None:
    # Vectorise along the output's contiguous axis: a load can be transposed in a tile, but a store
    # cannot.
    stored = [axis for axis in nest.kept if nest.stores[0].stride(axis) == 1]
    along = _innermost_long(nest, stored) or _innermost_long(nest, nest.kept)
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


def _reducing(nest: Nest) -> Choice:
    tuning, length = nest.target.tuning, nest.size(*nest.reduced)
    row, column = _innermost_long(nest, nest.reduced), _innermost_long(nest, nest.kept)
    if length <= tuning.short_row and column:
        reason = f"Rows of {length} are too short to share among {LANES} lanes."
        return short_rows(nest, column), Variant("short rows", reason)
    if row and shares_rows(nest):
        parts = min(tuning.enough_tasks // nest.size(*nest.kept), length // tuning.shortest_part)
        if part := part_of_row(nest, parts, row):
            reason = "There are too few rows to keep every core busy."
            return split_rows(nest, row, part), Variant("split rows", reason)
        reason = f"The {length:,} elements of a row are neighbours in memory."
        return rows(nest, row), Variant("rows", reason)

    reason = "Neighbours in memory belong to different rows."
    if nest.reduces_innermost:
        reason = "The lanes cannot share a row, which is in short pieces or is a float product."
    nest = columns(nest, column if column and nest.reduces_innermost else nest.kept[-1])
    return nest, Variant("split columns" if nest.split_axis else "columns", reason)


# Elementwise work.


def runs(nest: Nest, along: str) -> Nest:
    nest = _innermost(blocks_of_memory(nest, nest.kept, along), along)
    return prefetch_ahead(stream_large_outputs(full_vectors(nest, along)))


def flat_rows(nest: Nest, along: str, short: list[str]) -> Nest:
    """As in `(image - mean) / deviation`, with three colours in the last axis."""
    length = nest.size(*short)
    nest = full_vectors(blocks_of_memory(nest, nest.kept[: -len(short)], along, length), along)
    flat = flatten(nest, *short)
    why = f"{LANES} rows of {length} are exactly {length} vectors, so the lanes run straight on."
    return prefetch_ahead(stream_large_outputs(as_one_step(nest, flat, "flatten", why)))


def _can_flatten(nest: Nest, along: str, short: list[str]) -> bool:
    strides = {axis: nest.size(*short[at:]) for at, axis in enumerate([along, *short])}
    return (
        nest.size(*short) <= nest.target.tuning.longest_flat_row
        and all(nest.stride(store, a) == n for store in nest.stores for a, n in strides.items())
        and all(load.array for load in nest.loads)
    )


def tiles(nest: Nest, across: str, loads: list[Access], along: str, side: int) -> Nest:
    """As in `a + b.T`."""
    lengths = dict.fromkeys(axis for axis in nest.kept if axis not in (across, along))
    for axis, size in (across, nest.size(across)), (along, nest.size(along)):
        lengths[axis] = even_length(size, ceiling_divide(size, side), has_lanes=True)
    tiled = in_order(in_tasks(nest, lengths, at_most=side + LANES), across, along)
    why = (
        f"Each task is a tile of about {side} by {side}. It uses all of each cache line of "
        f"{loads[0].name} while the line is still in the cache."
    )
    nest = staged = full_vectors(as_one_step(nest, tiled, "tile", why), along)
    for load in loads:
        staged = stage(staged, load.name, inside=f"{along}1")
    why = f"Copy the tile of {loads[0].name} along its own rows, and pick the lanes from the copy."
    nest = as_one_step(nest, staged, "stage", why)
    return prefetch_rows(nest, across, nest.target.tuning.prefetch_tile_rows, also=loads)


# Reductions.


def rows(nest: Nest, along: str) -> Nest:
    """As in softmax."""
    length, block = nest.size(*nest.reduced), nest.target.tuning.sum_block * LANES
    nest = full_vectors(_innermost(blocks_of_memory(nest, nest.kept, along, length), along), along)
    if nest.reduced == [along] and length <= block and any(r.is_float_sum for r in nest.reductions):
        why = f"A row of at most {block} gives each lane so few terms that it can add them plainly."
        nest = as_one_step(nest, bound(nest, along, block), "sum plainly", why)
    nest = stream_large_outputs(cache_expensive_values(sum_in_blocks(nest)))
    if len(nest.passes) > 1 and nest.size(*nest.kept) > 1:
        return prefetch_rows(nest, nest.kept[-1], 1, in_pass=1)
    return prefetch_ahead(nest)


def split_rows(nest: Nest, along: str, part: dict[str, int]) -> Nest:
    """As in `x.sum()`."""
    nest = full_vectors(_innermost(split_reduction(task_per_row(nest), part), along), along)
    return prefetch_ahead(sum_in_blocks(nest))


def short_rows(nest: Nest, along: str) -> Nest:
    """As in the lengths of a million points in space."""
    length = nest.size(*nest.reduced)
    nest = _innermost(blocks_of_memory(nest, nest.kept, along, max(length, 1)), along)
    nest = fixed = full_vectors(nest, along)
    for axis in nest.reduced:
        fixed = specialise(fixed, axis)
    why = f"With the row's length of {length} in the source, the driver can unroll and shuffle."
    return cache_expensive_values(as_one_step(nest, fixed, "specialise", why))


def columns(nest: Nest, along: str) -> Nest:
    """As in `x.sum(axis=0)`. This is called outer-loop vectorisation."""
    tuning, size, down = nest.target.tuning, nest.size(along), nest.reduced[-1]
    # A float sum has two accumulators for each column.
    bytes = sum(register_bytes(each.dtype) * (1 + each.is_float_sum) for each in nest.reductions)
    width = max(tuning.column_block_bytes // (bytes * LANES), 1) * LANES
    length = even_length(size, ceiling_divide(size, width), has_lanes=True)
    lengths = dict.fromkeys(axis for axis in nest.kept if axis != along)
    lengths |= {along: length} if size >= LANES else {}
    why = f"Each task takes up to {width:,} neighbouring columns."
    nest = as_one_step(nest, in_tasks(nest, lengths, width + LANES), "tasks", why)
    nest = full_vectors(nest, along)

    shortest = max(tuning.shortest_part // size, tuning.shortest_column_part)
    parts = min(tuning.enough_tasks // nest.tasks, nest.size(*nest.reduced) // shortest)
    nest = split_reduction(nest, part_of_row(nest, parts))
    if size < LANES:  # One vector has nowhere to go but down.
        return sum_in_blocks(nest)

    steps = max(tuning.memory_streams // _streams(nest, down), 1)
    cut = split(nest, down, steps)
    outer = [a.name for a in cut.inner_axes if not a.is_kept and a.name != down]
    turned = in_order(cut, *outer, f"{along}2", along, down)
    why = (
        f"Straight down a column, each step jumps to a far address. So go across all the task's "
        f"columns for every {steps} rows, with an accumulator for each vector."
    )
    return prefetch_rows(as_one_step(nest, turned, "reorder", why), down, steps)


def _streams(nest: Nest, axis: str) -> int:
    """The most arrays that a pass reads along this axis."""
    elementwise = [each for each in nest.operations if each not in nest.reductions]
    read = ({each.name for each in backward_slice(elementwise, p.wanted)} for p in nest.passes)
    moving = {load.value for load in nest.loads if load.stride(axis)}
    return max(1, *(len(names & moving) for names in read))


def _innermost(nest: Nest, axis: str) -> Nest:
    """Move a dimension inside the others of its kind."""
    others = [name for name in (nest.kept if axis in nest.kept else nest.reduced) if name != axis]
    why = f"The lanes will go along {axis}, so it moves inside {' and '.join(others)}."
    return as_one_step(nest, in_order(nest, *others, axis), "reorder", why)
