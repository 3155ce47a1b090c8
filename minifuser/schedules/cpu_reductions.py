"""The schedules for large reductions on a CPU. The lanes share a row, or each has its own."""

from __future__ import annotations

from minifuser.ir.dataflow import backward_slice
from minifuser.loops.axes import LANES, ceiling_divide
from minifuser.loops.buffers import register_bytes
from minifuser.loops.nest import Nest
from minifuser.loops.transformations import as_one_step, bound, specialise, split
from minifuser.schedules.blocks import (
    blocks_of_memory,
    even_length,
    full_vectors,
    in_order,
    in_tasks,
    innermost_long,
    part_of_row,
    split_reduction,
)
from minifuser.schedules.cache import (
    cache_expensive_values,
    prefetch_ahead,
    prefetch_later_row,
    prefetch_rows,
    stream_large_outputs,
)
from minifuser.schedules.plain import shares_rows, sum_in_blocks, task_per_row
from minifuser.schedules.products import taking_turns
from minifuser.schedules.variant import Choice, Variant


def choose(nest: Nest) -> Choice:
    tuning, length = nest.target.tuning, nest.size(*nest.reduced)
    row, column = innermost_long(nest, nest.reduced), innermost_long(nest, nest.kept)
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


def rows(nest: Nest, along: str) -> Nest:
    """As in softmax."""
    nest = blocks_of_memory(nest, nest.kept, along, inside=nest.size(*nest.reduced))
    if turns := _in_one_pass(nest, along):
        return turns
    nest = full_vectors(nest, along)
    nest = _sum_plainly(nest, along) or sum_in_blocks(nest)
    nest = cache_expensive_values(nest)
    nest = stream_large_outputs(nest)
    if len(nest.passes) > 1 and nest.size(*nest.kept) > 1:
        return prefetch_later_row(nest)
    return prefetch_ahead(nest)


def _in_one_pass(nest: Nest, along: str) -> Nest | None:
    """As in log-sum-exp. A row that is too long for the cache would come from memory twice."""
    bytes = nest.size(along) * max(each.dtype.itemsize for each in nest.reductions)
    if (
        nest.reduced != [along]
        or not nest.passes[1:]
        or bytes < nest.target.tuning.online_row_bytes
    ):
        return None
    blocks = split(nest, along, nest.target.tuning.sum_block * LANES)
    turns = taking_turns(nest, blocks, f"{along}1")
    return prefetch_ahead(full_vectors(turns, along)) if len(turns.turns) == 1 else None


def _sum_plainly(nest: Nest, along: str) -> Nest | None:
    most = nest.target.tuning.sum_block * LANES
    has_sum = any(each.is_float_sum for each in nest.reductions)
    if not has_sum or nest.reduced != [along] or nest.size(along) > most:
        return None
    why = f"A row of at most {most} gives each lane so few terms that they need no compensation."
    return as_one_step(nest, bound(nest, along, most), "sum plainly", why)


def split_rows(nest: Nest, along: str, part: dict[str, int]) -> Nest:
    """As in `x.sum()`."""
    nest = task_per_row(nest)
    nest = split_reduction(nest, part)
    nest = full_vectors(nest, along)
    nest = sum_in_blocks(nest)
    return prefetch_ahead(nest)


def short_rows(nest: Nest, along: str) -> Nest:
    """As in the lengths of a million points in space."""
    length = nest.size(*nest.reduced)
    nest = blocks_of_memory(nest, nest.kept, along, inside=length)
    nest = fixed = full_vectors(nest, along)
    for axis in nest.reduced:
        fixed = specialise(fixed, axis)
    why = f"With the row's length of {length} in the source, the driver can unroll and shuffle."
    nest = as_one_step(nest, fixed, "specialise", why)
    return cache_expensive_values(nest)


def columns(nest: Nest, along: str) -> Nest:
    """As in `x.sum(axis=0)`. Lanes on a kept axis are called outer-loop vectorisation."""
    tuning, width = nest.target.tuning, nest.size(along)
    nest = _blocks_of_columns(nest, along)
    nest = full_vectors(nest, along)
    shortest = max(tuning.shortest_part // width, tuning.shortest_column_part)
    parts = min(tuning.enough_tasks // nest.tasks, nest.size(*nest.reduced) // shortest)
    nest = split_reduction(nest, part_of_row(nest, parts))
    # One vector has nowhere to go but down.
    return sum_in_blocks(nest) if width < LANES else _across_before_down(nest, along)


def _blocks_of_columns(nest: Nest, along: str) -> Nest:
    """As many as have room for their accumulators. A float sum has two."""
    bytes = sum(register_bytes(each.dtype) * (1 + each.is_float_sum) for each in nest.reductions)
    most = max(nest.target.tuning.column_block_bytes // (bytes * LANES), 1) * LANES
    lengths = dict.fromkeys(axis for axis in nest.kept if axis != along)
    if (width := nest.size(along)) >= LANES:
        lengths[along] = even_length(width, ceiling_divide(width, most), has_lanes=True)
    why = f"The cores share the work as tasks. Each takes up to {most:,} neighbouring columns."
    return as_one_step(nest, in_tasks(nest, lengths, at_most=most + LANES), "tasks", why)


def _across_before_down(nest: Nest, along: str) -> Nest:
    down = nest.reduced[-1]
    steps = max(nest.target.tuning.memory_streams // _arrays_read_along(nest, down), 1)
    cut = split(nest, down, steps)
    outer = [axis.name for axis in cut.inner_axes if not axis.is_kept and axis.name != down]
    why = (
        "Straight down a column, each step jumps to a far address. So go only "
        f"{steps} down, and then on to the next columns. Each vector now needs an accumulator."
    )
    nest = as_one_step(nest, in_order(cut, *outer, f"{along}2", along, down), "reorder", why)
    return prefetch_rows(nest, down, steps, level=2)


def _arrays_read_along(nest: Nest, axis: str) -> int:
    """In the pass that reads the most."""
    elementwise = [each for each in nest.operations if each not in nest.reductions]
    read = ({each.name for each in backward_slice(elementwise, p.wanted)} for p in nest.passes)
    moving = {load.value for load in nest.loads if load.stride(axis) and load.strides[1:]}
    return max(1, *(len(names & moving) for names in read))
