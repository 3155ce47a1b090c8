"""The schedules for products on a GPU. Workers load a tile together, and each uses all of it."""

from __future__ import annotations

import math
from contextlib import suppress

from minifuser.errors import ScheduleError
from minifuser.loops.legality import MOST_PRIVATE_BYTES
from minifuser.loops.nest import Nest
from minifuser.loops.transformations import as_one_step, bind, specialise, split
from minifuser.schedules.blocks import in_order, outermost
from minifuser.schedules.plain import all_tasks, workers_for
from minifuser.schedules.products import (
    column_axis,
    dividing_last,
    in_slabs,
    merged,
    one_sided,
    operands,
    row_axis_of_chain,
    sources,
    staged,
    taking_turns,
    with_row_axis,
)
from minifuser.schedules.variant import Choice, Variant

MOST_IN_REGISTERS = 128  # A GPU gives a worker up to about 256.
# Each product's tiles bring two barriers, and PoCL 3 takes minutes to build a kernel with 16.
MOST_STAGED_PRODUCTS = 4


def choose(nest: Nest) -> Choice | None:
    if nest.passes:
        sides = one_sided(nest, sources(nest)[0]) if sources(nest) else []
        kept = [name for name in sides if name in nest.kept]
        row = (
            row_axis_of_chain(nest) if nest.free else max(kept or sides, key=nest.size, default="")
        )
        if not row or (row in nest.reduced and (len(nest.passes) > 1 or len(nest.reduced) < 2)):
            return None
        reason = "A row's results are needed together, so one worker computes them all."
        return row_per_worker(nest, row), Variant("row per worker", reason)
    column = column_axis(nest)
    nest, across = with_row_axis(nest, column) if column else (nest, None)
    if not column or not across:
        return None
    reason = "Each element of an operand is used many times, so the workers share what they load."
    return tiles(nest, across, column), Variant("tiles", reason)


def tiles(nest: Nest, row: str, column: str) -> Nest:
    """As in `x @ w`."""
    each = nest.target.tuning.worker_tile
    across = min(nest.target.tuning.warp // 2, workers_for(nest))
    down = workers_for(nest) // across
    tasks = [*(x for x in nest.kept if x not in (row, column)), f"{row}1", f"{column}1"]
    cut = all_tasks(
        outermost(split(split(nest, row, down * each), column, across * each), *tasks), *tasks
    )
    why = f"Each task is a work group, and computes a tile of {down * each} by {across * each}."
    nest = as_one_step(nest, cut, "tile", why)

    cut = in_order(
        split(split(nest, row, each), column, each), f"{row}2", f"{column}2", row, column
    )
    why = f"Each of its {down} by {across} workers takes {each} by {each} of those results."
    nest = as_one_step(
        nest, bind(bind(cut, f"{row}2", "worker"), f"{column}2", "worker"), "workers", why
    )

    cut = in_order(nest, *nest.contracted, row, column)
    why = f"The {each * each} sums stay in registers, so {2 * each} loads serve as many products."
    nest = as_one_step(nest, bind(bind(cut, row, "unrolled"), column, "unrolled"), "unroll", why)
    return _share_slabs(nest, before=f"{row}2")


def _share_slabs(nest: Nest, before: str) -> Nest:
    if len(sources(nest)) > MOST_STAGED_PRODUCTS:
        return nest
    depth = nest.target.tuning.shared_depth
    cut, places = in_slabs(nest, depth, before)
    # What is the same for every term needs no tile. PoCL 3 also gets such loops wrong.
    places = {
        name: at for name, at in places.items() if nest.varies_along[name] & {*nest.contracted}
    }
    for name, inside in places.items():
        # When local memory is full, the rest are read where they lie.
        with suppress(ScheduleError):
            cut = staged(cut, [name], inside)
    why = (
        f"The workers copy {depth} terms' worth of both operands to local memory, with loads that "
        "coalesce. After a barrier, each reads what the others have loaded."
    )
    return as_one_step(nest, cut, "stage", why)


def row_per_worker(nest: Nest, row: str) -> Nest:
    """As in `softmax(x @ w)`, and in attention."""
    tuning = nest.target.tuning
    nest, along = merged(nest, [name for name in nest.reduced if name != row])
    workers = min(workers_for(nest), 2 * tuning.warp)
    while workers > 1 and workers * _bytes_of_results(nest) > MOST_PRIVATE_BYTES // 2:
        workers //= 2
    tasks = [*(name for name in nest.kept if name != row), f"{row}1"]
    cut = all_tasks(outermost(split(nest, row, workers), *tasks), *tasks)
    why = f"Each block of {workers} rows is a work group, and each worker takes one row."
    nest = as_one_step(nest, bind(in_order(cut, row, along), row, "worker"), "workers", why)

    nest = dividing_last(nest)
    cut = in_order(split(nest, along, tuning.shared_depth), f"{along}1", row)
    if len(nest.passes) > 1:
        nest = taking_turns(nest, cut, f"{along}1")
    else:
        why = (
            f"All the workers take the same {tuning.shared_depth} elements of their rows at a time."
        )
        nest = as_one_step(nest, cut, "blocks", why)

    cut = bind(in_order(nest, *nest.contracted, along, *nest.free), along, "unrolled")
    if nest.free and nest.size(*nest.free) <= MOST_IN_REGISTERS:
        cut = bind(specialise(cut, nest.free[-1]), nest.free[-1], "unrolled")
    nest = as_one_step(nest, cut, "unroll", "A worker's sums for one block stay in registers.")
    nest = cut = _share_slabs(nest, before=row)

    for name in (x for x in operands(nest) if nest.varies_along[x] & {*nest.free}):
        if along in nest.varies_along[name]:
            with suppress(ScheduleError):
                cut = staged(cut, [name], f"{along}1")
    why = "They share a copy of each block of the second product's other operand too."
    return as_one_step(nest, cut, "stage", why)


def _bytes_of_results(nest: Nest) -> int:
    """What one worker holds for its row. A sum may have two accumulators."""
    results = math.prod(nest.axis(name).most_length or 1 for name in nest.free)
    return sum(2 * results * each.dtype.itemsize for each in nest.reductions if each.inputs[1:])
