"""The plain schedules, whose one kernel serves arrays of every size.

A CPU has a few fast cores with wide vectors. So each task walks a long run of memory in order,
which the hardware can prefetch, and computes a whole vector at each step.

A GPU has thousands of slow threads. So each worker takes one element, and neighbouring workers take
neighbouring elements. The hardware *coalesces* their loads into a few wide ones.
"""

from __future__ import annotations

from minifuser.loops.axes import LANES
from minifuser.loops.buffers import MOST_PLAIN_PRODUCTS, summation
from minifuser.loops.nest import Nest
from minifuser.loops.transformations import as_one_step, bind, merge, reorder, split, vectorise


def plain_cpu(nest: Nest) -> Nest:
    nest = _few_results_at_once(nest)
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
    nest = _few_results_at_once(nest)
    if shares_rows(nest):
        return sum_in_blocks(workers_share_row(task_per_row(nest)))
    return sum_in_blocks(worker_per_row(nest))


def _few_results_at_once(nest: Nest) -> Nest:
    if not nest.free:
        return nest
    *slow, last = nest.free
    count = max(nest.target.tuning.plain_results // len(nest.passes), 1)
    cut = reorder(split(nest, last, count), *slow, f"{last}1", *nest.reduced, last)
    why = f"A row's results need an accumulator each, so it takes only {count} of them at a time."
    return as_one_step(nest, cut, "results in blocks", why)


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
    return _products_in_blocks(_rows_in_blocks(nest))


def _products_in_blocks(nest: Nest) -> Nest:
    cut = nest
    for each in (each for each in nest.operations if each.contracts and each.is_float_sum):
        if summation(cut, each)[0] == len(cut.axes_of(each)):
            cut = split(cut, each.contracts[-1], MOST_PLAIN_PRODUCTS)
    why = f"As BLAS does, add up to {MOST_PLAIN_PRODUCTS} terms plainly, with one FMA for each."
    return as_one_step(nest, cut, "multiply in blocks", why)


def _rows_in_blocks(nest: Nest) -> Nest:
    sums = {at: r for at, each in enumerate(nest.passes) for r in each.reductions if r.is_float_sum}
    if not any(summation(nest, each)[1] for each in sums.values()):
        return nest
    is_for_some = len(sums) < len(nest.passes) and not (nest.tiled_products or nest.online)
    last = [axis for axis in nest.axes if axis.role == "serial" and axis.is_reduced][-1]
    terms = nest.target.tuning.sum_block
    why = (
        "Kahan's compensation keeps a long sum from losing digits, but costs four additions a "
        f"term. So add {terms} terms plainly, and compensate only once for each such block."
    )
    blocks = split(nest, last.name, terms, passes=[*sums] if is_for_some else None)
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
