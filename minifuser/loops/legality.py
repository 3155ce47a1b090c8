"""May a nest be run like this? Each rule yields its objections.

There is no dependence analysis. The elements of a kept dimension are independent, and those of a
reduced one may be combined in any order, so the kinds of the axes settle nearly everything.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from minifuser.loops.axes import LANES, Axis
from minifuser.loops.buffers import arrays_of, register_bytes, tile_for
from minifuser.loops.nest import Nest
from minifuser.passes.decisions import format_bytes

MOST_UNROLLED = 256  # Copies of the body. A driver takes seconds to build more.
MOST_FLATTENED = 64  # Elements in a short row. A broadcast operand takes as many vectors.
MOST_PRIVATE_BYTES = 256 << 10  # For one task. A CPU keeps them on a thread's stack.

_NO_LIMIT = "Split it by a fixed factor, or use bound() or specialise()"


def why_illegal(nest: Nest) -> str | None:
    rules = [_ROLE_RULES[role] for role in nest.roles if role != "serial"]
    rules += [_order, _own_axes, _empty_rows, _online] if nest.passes else []
    rules += [_products] if nest.tiled_products else []
    rules += [_tails, _staged, _cached, _streamed, _memory]
    for rule in rules:
        for objection in rule(nest):
            return objection
    return None


def _tasks(nest: Nest) -> Iterator[str]:
    tasks = nest.bound_to("task")
    for axis, expected in zip(tasks, nest.axes, strict=False):
        if axis.name != expected.name:
            yield (
                f"tasks must be the outermost axes, but {axis.name} is inside {expected.name}. "
                "Reorder them, or bind the outer one to tasks first"
            )
        if axis.outer:
            yield f"a dimension has one axis of tasks, and {axis.name} is inside {axis.outer.name}"
    if len(reduced := [axis.name for axis in tasks if not axis.is_kept]) > 1:
        yield f"only one reduced axis can be tasks, not {' and '.join(reduced)}. Merge them first"


def _workers(nest: Nest) -> Iterator[str]:
    workers = nest.bound_to("worker")
    for axis in workers:
        if axis.most_steps is None:
            yield f"a task has a fixed number of workers, but {axis.name} has no limit. {_NO_LIMIT}"
        elif not axis.is_kept and len(workers) > 1:
            yield f"workers that share the reduced axis {axis.name} can have no other axis"
        elif not axis.is_kept and axis.most_steps.bit_count() != 1:
            yield (
                f"workers combine their results in pairs, so the reduced axis {axis.name} needs "
                f"a power of two of them, not {axis.most_steps}"
            )
    if nest.workers > (most := nest.target.max_work_group_size):
        yield f"{workers[-1].name} makes {nest.workers:,} workers, and the device allows {most:,}"


def _lanes(nest: Nest) -> Iterator[str]:
    for axis in (lanes := nest.bound_to("lanes")):
        if not axis.is_innermost:
            yield f"lanes are neighbours, so they go on {axis.dimension.name}, not on {axis.name}"
        if axis.dimension.parts:
            yield f"lanes are one stride apart in memory, and the merged {axis.name} has no stride"
    if lanes and (lanes[0].most_length is None or lanes[0].most_length > LANES):
        yield f"a vector has {LANES} lanes, but {lanes[0].name} may be longer. Split it by {LANES}"
    if len(lanes) > 1:
        yield from _flattened(nest, *lanes)


def _flattened(nest: Nest, rows: Axis, *short: Axis) -> Iterator[str]:
    """With several axes in the lanes, 16 rows of 3 are taken as 3 vectors."""
    rule = f"{rows.name} and {short[0].name} can share the lanes only if"
    if nest.passes or nest.staged or any(not load.array for load in nest.loads):
        yield f"{rule} nothing is reduced or staged, and there is no arange"
    if nest.axes[-1 - len(short) :] != (rows, *short):
        yield f"{rule} they are the innermost axes"
    if rows.fixed_length != LANES:
        yield f"{rule} {rows.name} always has {LANES} elements. Give it the tail 'step back'"
    if any(axis.outer or not axis.fixed_length for axis in short):
        yield f"{rule} {short[0].name} is a whole dimension, specialised to its size"
    elif math.prod(axis.fixed_length or 0 for axis in short) > MOST_FLATTENED:
        yield f"{rule} a row has at most {MOST_FLATTENED} elements"
    for store in nest.stores:
        if not nest.lies_flat(store):
            yield f"{rule} {store.name} has no gaps along them, and its strides are specialised"


def _unrolled(nest: Nest) -> Iterator[str]:
    unrolled = nest.bound_to("unrolled")
    for axis in unrolled:
        if axis.most_steps is None:
            yield f"each step of {axis.name} is to be written out, but it has no limit. {_NO_LIMIT}"
    for each in nest.tiled_products or [None]:  # With products, only their own loops are unrolled.
        own = nest.axes_of(each) if each else unrolled
        own = tuple(
            a for a in own if a in unrolled and not (each and each.reduces_row and a.is_reduced)
        )
        if (copies := math.prod(axis.most_steps or 1 for axis in own)) > MOST_UNROLLED:
            yield f"{own[-1].name} makes {copies:,} copies of the body, over {MOST_UNROLLED}"


def _order(nest: Nest) -> Iterator[str]:
    ordered = [axis for axis in nest.axes if axis.dimension.kind == "ordered"]
    rule = "a product of floats must keep NumPy's order, or it may overflow where NumPy's does not"
    if nest.scans:
        rule = f"each element of {nest.scans[0].name} needs the one before"
    for axis, following in zip(ordered, [*ordered[1:], None], strict=False):
        if not axis.is_sequential:
            yield f"{rule}. So the steps of {axis.name} cannot run at once"
        # The naive nest names its dimensions in order: r, s, t, u, rr, ss.
        if following and _rank(following) < _rank(axis):
            yield f"{rule}. So {axis.name} must stay inside {following.name}"


def _rank(axis: Axis) -> tuple[int, str]:
    name = (axis.dimension.parts or (axis.dimension,))[0].name
    return len(name), name


def _empty_rows(nest: Nest) -> Iterator[str]:
    """An empty row still has a result, so its task runs. Something must keep it from loading."""
    for name in (each for each in nest.reduced if not nest.size(each)):
        if all(a.role in ("task", "lanes") for a in nest.axes if a.dimension.name == name):
            yield f"{name} is empty, but a task or a vector takes an element. Split it first"


def _products(nest: Nest) -> Iterator[str]:
    for axis in nest.axes:
        if axis.dimension.kind in ("contracted", "free") and axis.role in ("task", "worker"):
            yield f"only a product has the axis {axis.name}, so all else would be done many times"
        if axis.dimension.kind == "contracted" and axis.role == "lanes" and not axis.outer:
            yield f"lanes can share the sum over {axis.name} only through vectorise()"
        if axis.passes is not None:
            yield f"with products, all passes have the same axes, but only some have {axis.name}"
    if nest.split_axis and nest.free:
        yield f"a row has many results, so {nest.split_axis.name} cannot be tasks"
    if len(nest.bound_to("lanes")) > 1 or nest.streamed:
        yield "a kernel with products can be neither flattened nor streamed"


def _online(nest: Nest) -> Iterator[str]:
    if nest.online is None:
        return
    if nest.scans:
        yield f"{nest.scans[0].name} runs along the whole row, so the passes cannot take turns"
    blocks = nest.axis(nest.online.axis)
    if nest.split_axis or blocks != nest.inner_axes[0] or blocks.role != "serial":
        yield f"to take turns on it, {blocks.name} must be serial, and the outermost reduced axis"
    if any(axis.passes is not None for axis in nest.axes):
        yield "passes that take turns must all have the same axes"
    if nest.online.skip and nest.workers > 1:
        yield "workers would have to agree on a block to skip, so only a task without them can"


def _own_axes(nest: Nest) -> Iterator[str]:
    """One that some passes lack may only group the steps of the next, so all share one cache."""
    for at, axis in enumerate(nest.axes):
        if axis.passes is None:
            continue
        inner, rule = nest.axes[at + 1], f"only some passes have {axis.name}, so"
        if axis.is_kept or axis.role != "serial" or axis.steps_back:
            yield f"{rule} it must be reduced and serial, and cannot step back"
        if inner.outer != axis or inner.role != "serial" or inner.passes:
            yield f"{rule} it must stay directly around a serial axis of its own dimension"
        if isinstance(axis.step, str) or isinstance(inner.step, str) or axis.step % inner.step:
            yield f"{rule} its step must be a fixed multiple of that of {inner.name}"
        if any(stage.inside == each.name for stage in nest.staged for each in nest.axes[at:]):
            yield f"{rule} a tile must be filled outside it"


def _tails(nest: Nest) -> Iterator[str]:
    """A step back repeats elements. That must do no harm, and must not leave this task's block."""
    for axis in (each for each in nest.axes if each.steps_back):
        family = [each for each in nest.axes if each.dimension == axis.dimension]
        inner = family[family.index(axis) + 1]
        if not axis.is_sequential or any(each.role == "worker" for each in family):
            yield (
                f"{axis.name} steps back, so two tasks or workers would store the same elements. "
                "Give tasks blocks of their own, and step back only inside those"
            )
        if (not axis.is_kept or nest.is_in_place) and inner.role != "lanes":
            harm = "overwritten" if axis.is_kept else "counted"
            yield (
                f"{axis.name} steps back over elements that are {harm} already, and only lanes "
                f"can leave those out. Use vectorise() on {inner.name}"
            )
        if (length := _shortest_block(nest, axis)) < nest.value(axis.step):
            yield (
                f"{axis.name} cannot step back to take {axis.step} elements, because a block of "
                f"{axis.dimension.name} has only {length}. Use other blocks, or the tail 'shorten'"
            )


def _shortest_block(nest: Nest, axis: Axis) -> int:
    """The fewest elements that the axis may have to stay within: a task's, or a tile's."""
    tiles = [each.outer for stage in nest.staged for each in tile_for(nest, stage).ranges]
    lengths, outer = [nest.size(axis.dimension.name)], axis.outer
    while outer:
        is_boundary = outer.role == "task" or outer in tiles
        lengths += nest.lengths_inside(outer) if is_boundary else [nest.value(outer.step)]
        outer = outer.outer
    return min(lengths)


def _staged(nest: Nest) -> Iterator[str]:
    names = [axis.name for axis in nest.axes]
    for stage in nest.staged:
        tile = tile_for(nest, stage)
        cut = names.index(stage.inside) + 1
        around, inside = nest.axes[:cut], nest.axes[cut:]
        for axis in (each for each in around if each.role in ("worker", "lanes")):
            yield f"all workers and lanes fill a tile together, so {axis.name} must be inside it"
        for axis in (each for each in inside if each.role == "task"):
            yield f"a tile belongs to one task, so {axis.name} must be outside it"
        for axis in nest.axes:
            if any(part.name in stage.dimensions for part in axis.dimension.parts):
                yield f"{axis.name} was merged after {tile.name} was staged. Merge first"
        if not tile.ranges:
            name = tile.name.removesuffix("_tile")
            yield f"{name} does not change inside {stage.inside}, so it has no tile"


def _cached(nest: Nest) -> Iterator[str]:
    if nest.cached and nest.split_axis:
        yield (
            f"each pass is a launch of its own when {nest.split_axis.name} is tasks, and the "
            f"cached {nest.cached[0]} does not outlive a launch"
        )


def _streamed(nest: Nest) -> Iterator[str]:
    lanes = nest.bound_to("lanes")
    for store in nest.streamed:
        if not lanes or lanes[0].fixed_length != LANES or not nest.lies_flat(store):
            yield f"only full vectors of neighbouring elements of {store.name} can be streamed"
        if nest.is_in_place:
            yield f"this kernel works in place, so it has read the lines of {store.name} anyway"
        if nest.split_axis:
            yield f"{store.name} cannot be streamed while {nest.split_axis.name} splits the rows"


def _memory(nest: Nest) -> Iterator[str]:
    has_slots = any(axis.is_kept for axis in nest.inner_axes) if nest.passes else False
    if not (
        has_slots or nest.tiled_products or nest.cached or nest.staged or nest.bound_to("worker")
    ):
        return
    used = {"local": 0, "private": 0}
    if any(not axis.is_kept for axis in nest.bound_to("worker")):  # For their tree.
        widths = map(register_bytes, {reduction.dtype for reduction in nest.reductions})
        used["local"] = sum(widths) * nest.workers * (LANES if nest.bound_to("lanes") else 1)
    names = {"local": "the workers' results"}
    tiles: dict[str, int] = {}  # Those with one name share their memory.
    for name, space, axes, bytes in arrays_of(nest):
        used[space] += max(bytes - tiles.get(name, 0), 0)
        tiles[name] = max(bytes, tiles.get(name, 0)) * name.endswith("_tile")
        names[space] = f"{name}, over {' and '.join(axis.name for axis in axes)},"
        for axis in (each for each in axes if each.most_steps is None):
            yield f"{name} needs room for each step of {axis.name}, which has no limit. {_NO_LIMIT}"
    for space, most in ("local", nest.target.local_memory_bytes), ("private", MOST_PRIVATE_BYTES):
        if used[space] > most:
            yield (
                f"with {names[space]} a task needs {format_bytes(used[space])} of {space} memory, "
                f"and there is {format_bytes(most)}"
            )


_ROLE_RULES = {"task": _tasks, "worker": _workers, "lanes": _lanes, "unrolled": _unrolled}
