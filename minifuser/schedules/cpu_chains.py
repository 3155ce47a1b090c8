"""The schedule for a product whose operand never reaches memory, as the weights of attention.

Each lane takes a row, which in attention is a query. Then a row's maximum and sum need no shuffle,
and both products have the same shape: a vector of rows, times one number that they all share.
"""

from __future__ import annotations

from contextlib import suppress

from minifuser.errors import ScheduleError
from minifuser.loops.axes import LANES, limit_for, round_up
from minifuser.loops.buffers import MOST_PLAIN_PRODUCTS
from minifuser.loops.nest import Nest
from minifuser.loops.online_form import skip_blocks
from minifuser.loops.operations import Operation
from minifuser.loops.transformations import as_one_step, bind, bound, cache, split
from minifuser.schedules.blocks import in_order, outermost
from minifuser.schedules.cache import WORTH_CACHING, expensive_values
from minifuser.schedules.plain import all_tasks
from minifuser.schedules.products import (
    array_name,
    bounded,
    dividing_last,
    merged,
    operands,
    row_axis_of_chain,
    sources,
    staged,
    taking_turns,
    vectorised,
)
from minifuser.schedules.registers import RegisterTile, itemsize_of, register_tile
from minifuser.schedules.variant import Choice, Variant


def choose(nest: Nest) -> Choice:
    reason = "The second product takes its operand straight from the work before it."
    return rows_in_lanes(nest, row_axis_of_chain(nest)), Variant("rows in lanes", reason)


def rows_in_lanes(nest: Nest, row: str) -> Nest:
    nest, along = merged(nest, nest.reduced)
    tile = register_tile(nest, _rows_at_once(nest, row), nest.size(along))
    nest = _tasks(nest, row, tile)
    nest = _vectorise(nest, row)
    nest = _stage_rows(nest, row)
    nest = dividing_last(nest)
    nest = _in_blocks(nest, along, tile)
    nest = _cache(nest)
    nest = _stage_blocks(nest, row, along)
    nest = _unroll(nest, row, along, tile)
    return _skip(nest, row, along)


def _rows_at_once(nest: Nest, row: str) -> int:
    """Fewer if they would make too few tasks, or if all that a row holds would not fit."""
    tuning = nest.target.tuning
    widths = [limit_for(nest.size(*each.contracts)) for each in sources(nest)]
    results = limit_for(nest.size(*nest.free)) * len(nest.tiled_products - {*sources(nest)})
    room = min(tuning.cached_bytes, nest.target.local_memory_bytes // 2)
    fitting = room // (max(sum(widths), results) * itemsize_of(nest))
    return max(min(nest.size(row), fitting, nest.size(*nest.kept) // 4), 1)


def _tasks(nest: Nest, row: str, tile: RegisterTile) -> Nest:
    tasks = [*(name for name in nest.kept if name != row), f"{row}1"]
    cut = all_tasks(outermost(split(nest, row, tile.vectors * LANES), *tasks), *tasks)
    why = f"No row needs another. So each block of {tile.vectors * LANES} rows is a task."
    return as_one_step(nest, cut, "tasks", why)


def _vectorise(nest: Nest, row: str) -> Nest:
    inner = [axis.name for axis in nest.axes if axis.role != "task" and axis.name != row]
    cut = in_order(vectorised(nest, row), *inner, f"{row}2", row)
    why = (
        f"Each of the {LANES} lanes takes a row, and the rows move to the inside. So what they "
        "share is loaded once for all of them, and no lane needs another's results."
    )
    return as_one_step(nest, cut, "reorder and vectorise", why)


def _stage_rows(nest: Nest, row: str) -> Nest:
    own = [
        x
        for x in operands(nest)
        if row in (along := nest.varies_along[x]) and along & {*nest.contracted}
    ]
    own = [name for name in own if nest.varies_along[name].isdisjoint([*nest.reduced, *nest.free])]
    cut = staged(bounded(nest, nest.contracted), own, f"{row}1")
    why = (
        f"The lanes read {' and '.join(array_name(nest, name) for name in own)} down its columns. "
        "Copy the task's rows once, transposed, and each load is a whole vector."
    )
    return as_one_step(nest, cut, "stage", why) if own else cut


def _in_blocks(nest: Nest, along: str, tile: RegisterTile) -> Nest:
    length = round_up(nest.target.tuning.online_block, tile.rows)
    cut = split(nest, along, length)
    if nest.size(along) <= length * MOST_PLAIN_PRODUCTS:  # Then the blocks need no compensation.
        cut = bound(cut, along, length * MOST_PLAIN_PRODUCTS)
    return taking_turns(nest, cut, f"{along}1")


def _cache(nest: Nest) -> Nest:
    weights = (x for each in _second_products(nest) for x in each.inputs if x not in operands(nest))
    cached = nest
    for name in dict.fromkeys([*expensive_values(nest, WORTH_CACHING), *weights]):
        if nest.varies_along[name] & {*nest.reduced} and not nest.varies_along[name] & {*nest.free}:
            cached = cache(cached, name)
    why = "What one pass computes for a block, the next needs too. A block fits in the cache."
    return as_one_step(nest, cached, "cache", why)


def _second_products(nest: Nest) -> list[Operation]:
    return [each for each in nest.reductions if each in nest.tiled_products]


def _stage_blocks(nest: Nest, row: str, along: str) -> Nest:
    computed = [
        x for x in operands(nest) if x not in nest.load_of and along in nest.varies_along[x]
    ]
    crosswise = [x.value for x in nest.loads if x.array and x.stride(row) not in (0, 1)]
    crosswise = [name for name in crosswise if along in nest.varies_along[name]]
    cut = nest
    for name in (*computed, *crosswise):
        # When local memory is full, the rest are read where they lie.
        with suppress(ScheduleError):
            cut = staged(cut, [name], f"{along}1")
    why = "Each block starts with a copy of what the lanes could not load a vector at a time."
    return as_one_step(nest, cut, "stage", why)


def _unroll(nest: Nest, row: str, along: str, tile: RegisterTile) -> Nest:
    *slow, free = nest.free
    results = register_tile(nest, tile.vectors * LANES, nest.size(free)).rows
    cut = split(split(nest, along, tile.rows), free, results)
    for axis in (x for x in nest.contracted if nest.size(x) > MOST_PLAIN_PRODUCTS):
        cut = split(cut, axis, MOST_PLAIN_PRODUCTS)
    contracted = [axis.name for axis in cut.axes if axis.dimension.kind == "contracted"]
    cut = in_order(cut, *slow, f"{free}1", f"{along}2", *contracted, along, free, f"{row}2", row)
    for axis in (along, free, f"{row}2"):
        cut = bind(cut, axis, "unrolled")
    why = (
        f"Each product keeps a tile of {tile.rows} by {tile.vectors} vectors of sums in registers. "
        "Each load then serves several multiplications, and none waits for another."
    )
    return as_one_step(nest, cut, "unroll", why)


def _skip(nest: Nest, row: str, along: str) -> Nest:
    """Only if something besides the products tells one row's elements from another's."""
    values = (each.name for each in nest.operations if {row, along} <= nest.varies_along[each.name])
    if sources(nest) and any(map(nest.is_elementwise, values)):
        with suppress(ScheduleError):
            why = (
                "Where a mask excludes a whole block, all its weights are 0. Look first, and skip "
                "such a block, unless it holds an infinity or a NaN: NumPy has 0 * inf = NaN."
            )
            return as_one_step(nest, skip_blocks(nest), "skip blocks", why)
    return nest
