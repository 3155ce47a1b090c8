"""Steps that give out the work in blocks, for the tuned schedules.

The lengths of a block come with each launch, like the sizes. So one kernel takes a piece of a long
row, or many short rows together, whichever the shape calls for.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from minifuser.loops.axes import LANES, ceiling_divide
from minifuser.loops.nest import Nest
from minifuser.loops.transformations import (
    as_one_step,
    bind,
    reorder,
    specialise,
    split,
    vectorise,
)
from minifuser.schedules.plain import all_tasks, why_lanes


def blocks_of_memory(nest: Nest, axes: Sequence[str], along: str, inside: int = 1) -> Nest:
    """Fill a block from the innermost axis outwards, so that it is one stretch of memory.

    The lanes will go `along` one axis, and each step of the innermost takes `inside` elements.
    """
    lengths, room = {}, nest.target.tuning.task_elements // inside
    for axis in reversed(axes):
        size = nest.size(axis)
        lengths[axis] = even_length(size, ceiling_divide(size, max(room, 1)), axis == along)
        room //= lengths[axis]
    lengths = {axis: lengths[axis] for axis in axes}
    block = " by ".join(f"{min(length, nest.size(axis)):,}" for axis, length in lengths.items())
    why = (
        f"The cores share the work as tasks. Each is a block of {block} "
        f"{'rows' if nest.passes else 'steps'}, which is long enough to repay starting it."
    )
    return as_one_step(nest, in_tasks(nest, lengths), "tasks", why)


def in_tasks(nest: Nest, lengths: Mapping[str, int | None], at_most: int | None = None) -> Nest:
    """A task takes this length of each of these axes, or one step for None."""
    tasks = [axis if length is None else f"{axis}1" for axis, length in lengths.items()]
    for axis, length in lengths.items():
        if length is not None:
            nest = split(nest, axis, length, fixed=False, at_most=at_most and max(at_most, length))
    return all_tasks(outermost(nest, *tasks), *tasks)


def outermost(nest: Nest, *axes: str) -> Nest:
    """Move these axes outside all others but the tasks."""
    others = [axis.name for axis in nest.axes if axis.role != "task"]
    return in_order(nest, *axes, *(name for name in others if name not in axes))


def in_order(nest: Nest, *axes: str) -> Nest:
    """`reorder`, unless they are in this order already."""
    is_in_order = axes == tuple(axis.name for axis in nest.axes if axis.name in axes)
    return nest if is_in_order else reorder(nest, *axes)


def even_length(size: int, pieces: int, has_lanes: bool) -> int:
    """The length of about equal pieces. With lanes it is whole vectors, and the rest fills one."""
    unit = LANES if has_lanes else 1
    length = max(ceiling_divide(size, pieces * unit), 1) * unit
    while length < size and 0 < size % length < unit:
        length += unit
    return length


def innermost_long(nest: Nest, axes: Sequence[str]) -> str | None:
    """The innermost of these that can fill a vector."""
    return next((axis for axis in reversed(axes) if nest.size(axis) >= LANES), None)


def full_vectors(nest: Nest, axis: str, staying_inside: Sequence[str] = ()) -> Nest:
    """A mask makes each load ask whether its vector is full. Stepping back makes them all so."""
    alike = nest.kept if axis in nest.kept else nest.reduced
    inner = [name for name in alike[alike.index(axis) + 1 :] if nest.axis(name).role == "serial"]
    if passed := [name for name in inner if name not in staying_inside]:
        why = f"The lanes will go along {axis}, so it moves inside {' and '.join(passed)}."
        nest = as_one_step(nest, reorder(nest, *passed, axis), "reorder", why)

    why, size = why_lanes(nest, axis), nest.size(axis)
    # Lanes that are a few elements apart can be loaded whole and shuffled, if the driver knows.
    strides = (abs(nest.stride(each, axis)) for each in (*nest.loads, *nest.stores))
    is_near = any(1 < stride <= nest.target.tuning.short_row for stride in strides)
    if size < LANES:
        vectors = bind(specialise(nest, axis), axis, "lanes")
        why += f" Only {size} are needed, and the source says so."
    else:
        known = specialise(nest, axis, size=False) if is_near else nest
        vectors = vectorise(known, axis, tail="step back")
        why += " The small strides between them go into the source." * is_near
        if size % LANES:
            why += " The last vector starts earlier, so that it is full and needs no mask."
    return as_one_step(nest, vectors, "vectorise", why)


def part_of_row(nest: Nest, parts: int, along: str | None = None) -> dict[str, int]:
    """The reduced axis that is best cut in so many parts, with their length. Empty if none is."""
    if nest.axis(nest.reduced[0]).dimension.kind == "ordered":
        return {}
    lengths = {r: even_length(nest.size(r), max(parts, 1), r == along) for r in nest.reduced}
    best = max(lengths, key=lambda axis: ceiling_divide(nest.size(axis), lengths[axis]))
    return {best: lengths[best]} if lengths[best] < nest.size(best) else {}


def split_reduction(nest: Nest, part: Mapping[str, int]) -> Nest:
    """The parts do not depend on the number of cores, so a sum is the same on every machine."""
    if not part:
        return nest
    cut = in_tasks(nest, part)
    why = (
        f"Whole rows make too few tasks ({nest.tasks:,}), so each row is cut in "
        f"{cut.tasks // nest.tasks:,} parts. Tasks cannot wait for one another, so each leaves its "
        "result in scratch memory, for one more launch to combine."
    )
    return as_one_step(nest, cut, "split the reduction", why)
