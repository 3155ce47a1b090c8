"""The schedule for products on a CPU: what BLAS does, a step at a time.

A naive product loads two numbers for each multiplication, and waits for each sum before the next.
A *register tile* of 6 rows by 4 vectors loads 10 values for 24 multiplications, which do not wait
for one another. Its vectors come from a *panel*: a copy of some columns that stays in the cache.
"""

from __future__ import annotations

import math
from contextlib import suppress

from minifuser.errors import ScheduleError
from minifuser.loops.axes import LANES, ceiling_divide, limit_for, round_up
from minifuser.loops.buffers import MOST_PLAIN_PRODUCTS
from minifuser.loops.nest import Nest
from minifuser.loops.online_form import online
from minifuser.loops.transformations import (
    as_one_step,
    bind,
    cache,
    prefetch,
    specialise,
    split,
)
from minifuser.schedules.blocks import (
    blocks_of_memory,
    full_vectors,
    in_order,
    outermost,
    part_of_row,
)
from minifuser.schedules.cache import PRODUCT_COST, expensive_values
from minifuser.schedules.plain import all_tasks, sum_in_blocks
from minifuser.schedules.products import (
    array_name,
    bounded,
    column_axis,
    dividing_last,
    in_slabs,
    one_sided,
    operands,
    sources,
    staged,
    taking_turns,
    vectorised,
    with_row_axis,
)
from minifuser.schedules.registers import RegisterTile, itemsize_of, register_tile
from minifuser.schedules.variant import Choice, Variant


def choose(nest: Nest) -> Choice | None:
    batch, column = max(nest.kept, key=nest.size), _short_rows_axis(nest) or column_axis(nest)
    is_batch = batch not in one_sided(nest, sources(nest)[0])
    is_tiny = is_batch and nest.elements <= nest.size(batch) * nest.target.tuning.tiny_product
    if nest.size(batch) >= LANES and (is_tiny or column is None):
        reason = "The matrices are too small to fill a vector, so each lane takes one."
        return tiny_matrices(nest, batch), Variant("tiny matrices", reason)
    if column is None:
        return None
    reason = f"Each element of an operand is used many times, here along {column} or across it."
    return panels(nest, column), Variant("panels", reason)


def _short_rows_axis(nest: Nest) -> str | None:
    """If lanes shared a short row, they would spend as long on combining as on multiplying."""
    length, tuning = nest.size(*nest.reduced), nest.target.tuning
    is_stored = any(each.stores for each in nest.passes)
    if not nest.passes or length > (LANES if is_stored else tuning.short_product_row):
        return None
    rows = [name for name in one_sided(nest, sources(nest)[0]) if name in nest.kept]
    return next((name for name in rows[::-1] if nest.size(name) >= 4 * LANES), None)


def panels(nest: Nest, column: str) -> Nest:
    """As in `x @ w`."""
    nest, row = with_row_axis(dividing_last(nest), column)
    tile = register_tile(nest, nest.size(column), nest.size(row) if row else 1)
    width = _panel_width(nest, column, tile)
    nest = _tasks(nest, row, column, width, tile)
    block = nest.axes[nest.axes.index(nest.axis(row or column)) - 1].name  # Each step has a panel.
    nest = _vectorise(nest, column, tile)
    nest = _unroll(nest, row, column, tile)
    nest = _stage(nest, row, column, block, width)
    nest = _prefetch(nest, column)
    return _compute_once(nest)


def _tasks(nest: Nest, row: str | None, column: str, width: int, tile: RegisterTile) -> Nest:
    cut, blocks = nest, [name for name in (*nest.kept, *nest.reduced) if name not in (row, column)]
    parts = _parts_of_sum(nest, row, column)
    for axis, length in parts.items():
        cut = split(cut, axis, round_up(length, width if axis == column else 1), fixed=False)
        blocks.insert(0, f"{axis}1")
    if row:
        height, most = _block_height(nest, row, column, width, tile)
        # A short row that is reduced gets a fixed length, so that its results can be cached.
        is_whole_row = row in nest.reduced and nest.size(row) <= min(height, LANES)
        cut = split(cut, row, height, fixed=is_whole_row, at_most=most)
    cut = split(cut, column, width)
    blocks += [_around(cut, axis) for axis in (row, column) if axis]
    tasks = [name for name in blocks if cut.axis(name).is_kept] + [f"{axis}1" for axis in parts]
    cut = all_tasks(outermost(cut, *tasks, *(name for name in blocks if name not in tasks)), *tasks)
    why = (
        f"The cores share the work as tasks. Each works on {width} columns at a time, so that it "
        "reads the same few again and again, while they are in its cache."
    )
    return as_one_step(nest, in_order(cut, *filter(None, (row, column))), "tile", why)


def _around(nest: Nest, axis: str) -> str:
    outer = nest.axis(axis).outer
    assert outer is not None
    return outer.name


def _panel_width(nest: Nest, column: str, tile: RegisterTile) -> int:
    """Whole tiles, and enough to use whole cache lines of each row that is copied."""
    width = tile.vectors * LANES
    tiles = nest.target.tuning.panel_row_bytes // (width * itemsize_of(nest))
    return width * max(min(tiles, ceiling_divide(nest.size(column), width)), 1)


def _parts_of_sum(nest: Nest, row: str | None, column: str) -> dict[str, int]:
    """As in `(x @ w).sum()`, whose rows would make too few tasks."""
    tuning = nest.target.tuning
    tasks = ceiling_divide(nest.size(*nest.kept), tuning.fewest_panel_rows)
    if len(nest.passes) != 1 or tasks >= tuning.enough_tasks // 8:
        return {}
    parts = min(tuning.enough_tasks // 2, nest.size(*nest.reduced) // tuning.fewest_panel_rows)
    longest = max(map(nest.size, nest.reduced))
    return part_of_row(nest, min(parts, longest // tuning.fewest_panel_rows), column)


def _block_height(
    nest: Nest, row: str, column: str, width: int, tile: RegisterTile
) -> tuple[int, int]:
    """More rows use each panel more often, but make fewer tasks. Also gives the limit."""
    tuning, size = nest.target.tuning, nest.size(row)
    row_length = width * (1 if _is_one_slab(nest, width) else len(sources(nest)))
    if row in nest.kept and not _is_one_turn(nest):
        whole = len(_from_products(nest)) * round_up(limit_for(nest.size(*nest.reduced)), width)
        row_length = max(row_length, whole)
    room = tuning.cached_bytes
    if nest.passes[1:]:  # The cached results share local memory with a panel and its spare vector.
        room = min(room, nest.target.local_memory_bytes // 2 - LANES * itemsize_of(nest))
    most = max(room // (row_length * itemsize_of(nest)) // tile.rows, 1) * tile.rows
    most = min(most, round_up(tuning.most_panel_rows, tile.rows))
    others = nest.size(*(x for x in nest.kept if x not in (row, column)))
    others *= ceiling_divide(nest.size(column), width) if column in nest.kept else 1
    # How rows that are summed are cut changes the sum's last bits, so that ignores the cores.
    tasks = tuning.tasks_per_core * nest.target.cores if row in nest.kept else 1
    wanted = min(ceiling_divide(tasks, others), size // tuning.fewest_panel_rows)
    # But an idle core costs more than any copy.
    cores = min(ceiling_divide(tasks // tuning.tasks_per_core, others), size // (2 * tile.rows))
    blocks = max(ceiling_divide(size, most), wanted, cores)
    return round_up(ceiling_divide(size, blocks), tile.rows), most


def _vectorise(nest: Nest, column: str, tile: RegisterTile) -> Nest:
    width = tile.vectors * LANES
    cut = nest if nest.axis(column).most_length == width else split(nest, column, width)
    cut = vectorised(cut, column)
    cut = in_order(cut, *nest.contracted, _around(cut, column), column)
    why = (
        "The sum moves outside the columns, so the loads run along a row. One instruction then "
        f"multiplies one element of a row by those of {LANES} columns, and adds to {LANES} sums."
    )
    return as_one_step(nest, cut, "reorder and vectorise", why)


def _unroll(nest: Nest, row: str | None, column: str, tile: RegisterTile) -> Nest:
    cut = bind(nest, _around(nest, column), "unrolled")
    if row:
        cut = split(cut, row, tile.rows)
        others = [a.name for a in cut.axes[cut.axes.index(cut.axis(row)) + 1 : -2]]
        cut = bind(in_order(cut, *others, row), row, "unrolled")
    why = (
        f"A tile of {tile.rows} by {tile.vectors} vectors of sums stays in the registers. Each "
        "load now serves several multiplications, and none of those waits for another."
    )
    return as_one_step(nest, cut, "unroll", why)


def _stage(nest: Nest, row: str | None, column: str, block: str, width: int) -> Nest:
    panels = [name for name in operands(nest) if column in nest.varies_along[name]]
    why = (
        f"Copy a panel of {' and '.join(array_name(nest, name) for name in panels[:2])} to local "
        "memory, in the order that the tile reads it. All the task's rows then use the copy."
    )
    if _is_one_slab(nest, width):
        cut = staged(bounded(nest, nest.contracted), panels, block)
    else:
        depth = min(_panel_depth(nest, width), MOST_PLAIN_PRODUCTS)
        inside_block = nest.axes[nest.axes.index(nest.axis(block)) + 1].name
        cut, places = in_slabs(nest, depth, before=inside_block)
        for name in panels:
            cut = staged(cut, [name], places[name])
        why += f" A long sum takes a panel for each {depth} terms or so."
    # What is computed for the rows is done a vector at a time, and not once in every lane.
    computed = [x for x in operands(nest) if x not in panels and x not in nest.load_of]
    computed = [x for x in computed if nest.varies_along[x] & {*nest.contracted}]
    for name in computed:
        with_panel = cut.staged[0].inside if cut.staged else block
        cut = staged(cut, [name], _around(cut, row) if row else with_panel)
    return as_one_step(nest, cut, "stage", why)


def _panel_depth(nest: Nest, width: int) -> int:
    bytes = min(nest.target.tuning.panel_bytes, nest.target.local_memory_bytes // 2)
    return max(bytes // (width * itemsize_of(nest)), 1)


def _is_one_slab(nest: Nest, width: int) -> bool:
    """Whether whole panels of all the products fit at once. Together they may take some more."""
    lengths = [math.prod(limit_for(nest.size(x)) for x in each.contracts) for each in sources(nest)]
    depth = _panel_depth(nest, width)
    return max(lengths) <= min(depth, MOST_PLAIN_PRODUCTS) and sum(lengths) <= 1.5 * depth


def _prefetch(nest: Nest, column: str) -> Nest:
    fetched, tuning = nest, nest.target.tuning
    for stage in nest.staged if nest.target.has_cache_hints and tuning.prefetch_bytes else ():
        for load in (x for x in nest.loads_behind(stage.value) if x.array and x.stride(column)):
            down = [name for name in load.dimensions if name in nest.contracted]
            if down:  # A transposed array has its rows along the columns.
                axis = down[-1] if load.stride(column) == 1 else column
                fetched = prefetch(fetched, load.name, axis, tuning.prefetch_panel_rows)
    why = "The hardware cannot guess the jump to a panel's next row, so ask for it in good time."
    return as_one_step(nest, fetched, "prefetch", why)


def _from_products(nest: Nest) -> list[str]:
    """The values that a later pass would need a product for again."""
    return expensive_values(nest, PRODUCT_COST)


def _is_one_turn(nest: Nest) -> bool:
    """Whether one visit to each block of a row is enough for all the passes."""
    return len(nest.passes) < 2 or len(online(nest, nest.inner_axes[0].name).turns) == 1


def _compute_once(nest: Nest) -> Nest:
    """With several passes over the results, either they take turns, or whole rows are kept."""
    if len(nest.passes) < 2:
        return nest
    with suppress(ScheduleError):
        if _is_one_turn(nest):
            nest = taking_turns(nest, nest, nest.inner_axes[0].name)
    with suppress(ScheduleError):  # If the rows do not fit, each pass computes them again.
        cached = nest if nest.online else bounded(nest, nest.reduced)
        for name in _from_products(nest):
            cached = cache(cached, name)
        why = "A later pass would compute the product again. It is far cheaper to keep its results."
        return as_one_step(nest, cached, "cache", why)
    return nest


def tiny_matrices(nest: Nest, batch: str) -> Nest:
    """As in a million products of 3 by 3."""
    short = [name for name in nest.kept if name != batch]
    cut = in_order(nest, batch, *short)
    cut = blocks_of_memory(cut, [batch], batch, inside=nest.elements // nest.size(batch) or 1)
    nest = fixed = full_vectors(cut, batch, staying_inside=short)
    for axis in (*short, *nest.reduced, *nest.contracted):
        if nest.size(axis) <= nest.target.tuning.short_row:
            fixed = specialise(fixed, axis)
    why = "With the sizes of a matrix in the source, the driver can unroll and shuffle."
    return sum_in_blocks(as_one_step(nest, fixed, "specialise", why))
