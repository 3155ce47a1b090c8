"""The plain schedules, whose one kernel serves arrays of every size.

A CPU has a few fast cores with wide vectors. So each task walks a long run of memory in order,
which the hardware can prefetch, and computes a whole vector at each step.

A GPU has thousands of slow threads. So each worker takes one element, and neighbouring workers take
neighbouring elements. The hardware *coalesces* their loads into a few wide ones.
"""

from __future__ import annotations

from minifuser.loops.buffers import compensated_axes
from minifuser.loops.nest import LANES, Nest
from minifuser.loops.transformations import as_one_step, bind, merge, split, vectorise


def plain_cpu(nest: Nest) -> Nest:
    *outer, last = nest.kept
    if shares_rows(nest):
        nest, along = task_per_row(nest), nest.reduced[-1]
    else:
        length = LANES if nest.passes else nest.target.tuning.plain_task_elements
        cut = all_tasks(split(nest, last, length), *outer, f"{last}1")
        why = f"Each block of {length:,} steps of {last} is a task, and the cores share the tasks."
        nest, along = as_one_step(nest, cut, "tasks", why), last

    is_short = nest.axis(along).most_length == LANES
    vectors = bind(nest, along, "lanes") if is_short else vectorise(nest, along)
    return sum_in_blocks(as_one_step(nest, vectors, "vectorise", why_lanes(nest, along)))


def plain_gpu(nest: Nest) -> Nest:
    if shares_rows(nest):
        return sum_in_blocks(workers_share_row(task_per_row(nest)))
    return sum_in_blocks(worker_per_row(nest))


def shares_rows(nest: Nest) -> bool:
    """Whether lanes or workers should work on one row together, since it is what lies together."""
    return nest.reduces_innermost and nest.axis(nest.reduced[0]).dimension.kind != "ordered"


# Steps that the tuned schedules take too.


def task_per_row(nest: Nest) -> Nest:
    why = "No row needs another, so each is a task, and the tasks run side by side."
    return as_one_step(nest, all_tasks(nest, *nest.kept), "tasks", why)


def all_tasks(nest: Nest, *axes: str) -> Nest:
    for axis in axes:
        nest = bind(nest, axis, "task")
    return nest


def why_lanes(nest: Nest, axis: str) -> str:
    vector = f"One vector instruction works on {LANES} numbers at once, in its {LANES} lanes."
    if not nest.passes:
        return f"{vector} They take neighbouring elements along {axis}."
    if axis in nest.kept:
        return f"{vector} Each lane takes a row of its own, so they never combine results."
    return f"{vector} They share a row, and combine their results at the end of each pass."


def sum_in_blocks(nest: Nest) -> Nest:
    summing = [
        at for at, each in enumerate(nest.passes) if any(r.is_float_sum for r in each.reductions)
    ]
    if not summing or not compensated_axes(nest):
        return nest
    last = [axis for axis in nest.axes if axis.role == "serial" and not axis.is_kept][-1]
    terms = nest.target.tuning.sum_block
    why = (
        "Kahan's compensation keeps a long sum from losing digits, but costs four additions a "
        f"term. So add {terms} terms plainly, and compensate only once for each such block."
    )
    blocks = split(
        nest, last.name, terms, passes=summing if len(summing) < len(nest.passes) else None
    )
    return as_one_step(nest, blocks, "sum in blocks", why)


def workers_for(nest: Nest) -> int:
    """A power of two, since workers combine their results in pairs."""
    most = 1 << (nest.target.max_work_group_size.bit_length() - 1)
    return min(nest.target.tuning.workers, most)


def workers_share_row(nest: Nest) -> Nest:
    along, workers = nest.reduced[-1], workers_for(nest)
    why = (
        f"{workers} workers share a row, and neighbours read neighbouring elements. At the end of "
        "a pass they combine their results in a tree, in local memory."
    )
    return as_one_step(nest, bind(split(nest, along, workers), along, "worker"), "workers", why)


def worker_per_row(nest: Nest) -> Nest:
    """Where nothing is reduced, a row is one element."""
    unit, workers = "row" if nest.passes else "element", workers_for(nest)
    if len(nest.kept) > 1:
        why = f"One index counts all the {unit}s, so that a short axis leaves no worker idle."
        nest = as_one_step(nest, merge(nest, *nest.kept), "merge", why)
    (index,) = nest.kept
    cut = bind(split(nest, index, workers), f"{index}1", "task")
    why = f"Each block of {workers} {unit}s is a task: a work group, which one compute unit runs."
    nest = as_one_step(nest, cut, "tasks", why)
    why = f"Each worker takes one {unit}, next to its neighbour's, so that their loads coalesce."
    return as_one_step(nest, bind(nest, index, "worker"), "workers", why)
