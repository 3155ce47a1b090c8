"""The schedules for large arrays on a GPU. The aim is to keep every worker busy."""

from __future__ import annotations

from contextlib import suppress

from minifuser.errors import ScheduleError
from minifuser.loops.nest import Nest
from minifuser.loops.operations import Access
from minifuser.loops.transformations import as_one_step, bind, split, stage
from minifuser.schedules.blocks import in_order, outermost, part_of_row, split_reduction
from minifuser.schedules.plain import (
    all_tasks,
    sum_in_blocks,
    task_per_row,
    worker_per_row,
    workers_for,
    workers_share_row,
)
from minifuser.schedules.variant import Choice, Variant, crosswise, tiled_variant


def choose_elementwise(nest: Nest) -> Choice | None:
    side = nest.target.tuning.warp
    along = next((axis for axis in nest.kept if nest.stores[0].stride(axis) == 1), nest.kept[-1])
    if nest.size(along) < side // 2 or not (turned := crosswise(nest, along)):
        return None
    return tiles(nest, *turned, along, side), tiled_variant(turned[1])


def tiles(nest: Nest, across: str, loads: list[Access], along: str, side: int) -> Nest:
    """As in `a + b.T`, where neighbouring workers cannot be neighbours in both `a` and `b`."""
    tasks = [
        *(axis for axis in nest.kept if axis not in (across, along)),
        f"{across}1",
        f"{along}1",
    ]
    tiled = outermost(split(split(nest, across, side), along, side), *tasks)
    why = f"Each task is a tile of {side} by {side}, so that one warp can read one row of it."
    nest = as_one_step(nest, in_order(all_tasks(tiled, *tasks), across, along), "tile", why)

    rows = max(workers_for(nest) // side, 1)
    shared = bind(bind(split(nest, across, rows), across, "worker"), along, "worker")
    why = f"The workers take {rows} rows of the tile at a time, so that their stores coalesce."
    nest = as_one_step(nest, shared, "workers", why)
    staged = stage(nest, loads[0].name, inside=tasks[-1])
    with suppress(ScheduleError):  # When local memory is full, the rest are read where they lie.
        for load in loads[1:]:
            staged = stage(staged, load.name, inside=tasks[-1])
    why = (
        f"The workers copy the tile of {loads[0].name} along its own rows, so that those loads "
        "coalesce too. After a barrier, they read the copy down its columns."
    )
    return as_one_step(nest, staged, "stage", why)


def choose_reduction(nest: Nest) -> Choice | None:
    tuning, length = nest.target.tuning, nest.size(*nest.reduced)
    if nest.axis(nest.reduced[0]).dimension.kind == "ordered":
        return None
    if nest.reduces_innermost and length < tuning.warp:
        reason = f"Rows of {length} would leave most of a work group idle."
        return sum_in_blocks(worker_per_row(nest)), Variant("short rows", reason)

    shares_a_row = nest.reduces_innermost or nest.size(*nest.kept) < tuning.warp
    whole_rows = task_per_row(nest) if shares_a_row else worker_per_row(nest)
    shortest = tuning.shortest_worker_part * (workers_for(nest) if shares_a_row else 1)
    parts = min(tuning.enough_groups // whole_rows.tasks, length // shortest)
    if not (part := part_of_row(nest, parts)):
        return None
    nest = split_reduction(whole_rows, part)
    nest = workers_share_row(nest) if shares_a_row else nest
    reason = f"Whole rows would make only {whole_rows.tasks:,} work groups."
    return sum_in_blocks(nest), Variant("split rows", reason)
