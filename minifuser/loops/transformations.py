"""The transformations that a schedule is made of. Each takes a nest, and returns a new one.

    def schedule(nest):
        nest = split(nest, "i", 4096)      # for i1 in range(0, size, 4096): for i in ...
        nest = bind(nest, "i1", "task")    # The cores share the steps of i1.
        return vectorise(nest, "i")        # 16 elements at a time.

None changes what is computed. One that would is refused, with a `ScheduleError`.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, Literal, get_args

import numpy as np

from minifuser.errors import ScheduleError
from minifuser.loops.axes import LANES, Axis, Dimension, Role, ceiling_divide, linked
from minifuser.loops.legality import MOST_FLATTENED, why_illegal
from minifuser.loops.nest import Nest, Prefetch, Stage, Step
from minifuser.loops.operations import Access
from minifuser.loops.orders import reorder_loops, split_loop

Tail = Literal["shorten", "step back"]

MOST_STEP = 1 << 48  # More elements than any array has, and far from overflowing an index.

_DEFAULTS = {"tail": "shorten", "fixed": True, "size": True, "level": 1}
_WHO = {
    "task": "Each step of {} is a task, and the device runs many tasks at once.",
    "worker": "Each step of {} goes to one of a task's workers, which run side by side.",
    "lanes": "The elements of {} are the lanes of a vector, so one instruction does them all.",
    "unrolled": "The steps of {} are written out, so that their values can stay in registers.",
}


def split(
    nest: Nest,
    axis: str,
    factor: int,
    *,
    tail: Tail = "shorten",
    fixed: bool = True,
    at_most: int | None = None,
    passes: Sequence[int] | None = None,
) -> Nest:
    """Put a new axis around this one, so that this one takes only `factor` steps each time.

    The new axis has the dimension's name and the next number: `i1`, then `i2`.

    tail:    what the last block does if it is not full. It is shorter, or it steps back.
    fixed:   if False, the factor comes with each launch, and other factors use the same kernel.
    at_most: a limit on a factor that is not fixed. Accumulators and tiles need one.
    passes:  the numbers of the passes over a row that get the new axis, if not all do.
    """
    keywords = {"tail": tail, "fixed": fixed, "at_most": at_most, "passes": passes}
    call = Call("split", nest, axis, factor, **keywords)
    old, factor = call.serial_axis(axis), call.whole("the factor", factor)
    most = factor if fixed else at_most and call.whole("at_most", at_most, least=factor)
    new = _around(call, old, tail)
    steps = dict(split_loop([(a.name, nest.value(a.step)) for a in nest.axes], axis, factor))
    step = call.whole("the factor times the old step", steps[new.name])
    is_fixed = fixed and isinstance(old.step, int)
    if new.steps_back and not is_fixed:
        raise call.error(f"only a fixed step can step back, and that of {new.name} is not")

    if passes is not None:
        if not isinstance(passes, Sequence) or not passes:
            raise call.error("passes is a list of the numbers of one pass or more")
        new = new._replace(passes=tuple(map(call.pass_number, passes)))

    most_step = most * old.most_step if most and old.most_step else None
    new = new._replace(step=step if is_fixed else f"step_{new.name}", most_step=most_step)
    return call.checked(
        f"The new axis {new.name} takes {axis} in blocks of {factor:,} steps.",
        axes=[nest.named_axes.get(name, new) for name in steps],
        numbers={**nest.numbers, f"step_{new.name}": step},
    )


def merge(nest: Nest, *axes: str) -> Nest:
    """Make one axis of some whole dimensions that are neighbours: `i` and `j` become `i_j`."""
    call = Call("merge", nest, *axes)
    old = [call.serial_axis(name) for name in axes]
    at = nest.axes.index(old[0]) if old else 0
    if len(old) < 2 or list(nest.axes[at : at + len(old)]) != old:
        raise call.error("it takes two axes or more, each directly inside the one before")
    has_tile = [each.inside for each in nest.staged] + ([nest.online.axis] if nest.online else [])
    for axis in old:
        if axis.outer or not axis.is_innermost or axis.name in has_tile:
            raise call.error(f"{axis.name} is split or has a tile already. Merge first")
        if axis.dimension.kind != old[0].dimension.kind or axis.name in nest.contracted + nest.free:
            raise call.error(f"{axis.name} and {old[0].name} must be both kept or both reduced")
    name = "_".join(axes)
    parts = tuple(part for axis in old for part in axis.dimension.parts or (axis.dimension,))
    merged = Axis(name, Dimension(name, parts[0].kind, f"size_{name}", parts=parts))
    return call.checked(
        f"The one axis {name} counts through {' and '.join(axes)}.",
        axes=(*nest.axes[:at], merged, *nest.axes[at + len(old) :]),
        numbers={**nest.numbers, f"size_{name}": nest.size(*axes)},
    )


def reorder(nest: Nest, *axes: str) -> Nest:
    """Put these axes in this order, from the outermost. The others stay where they are."""
    call = Call("reorder", nest, *axes)
    moved = [call.axis(name).name for name in axes]
    if len(set(axes)) != len(axes):
        raise call.error(f"{max(axes, key=axes.count)} is named twice")
    try:
        order = reorder_loops([*nest.named_axes], moved)
    except ValueError as objection:
        raise call.error(str(objection)) from None
    return call.checked(f"The order is now {', '.join(order)}.", axes=[*map(nest.axis, order)])


def bind(nest: Nest, axis: str, role: Role) -> Nest:
    """Say who runs the steps of an axis, which until now ran one after another.

    "task":     each step is a work group. A CPU's cores, or a GPU's compute units, share them out.
    "worker":   each step is a work item of that group. They can share local memory.
    "lanes":    each step is a lane of a vector. There are 16.
    "unrolled": the steps are written out, with no loop.

    If the axis is reduced, the results of its steps are combined afterwards.
    """
    call = Call("bind", nest, axis, role)
    old = call.serial_axis(axis)
    call.one_of("the role", role, tuple(_WHO))
    numbers = nest.numbers
    if role == "task":  # Even an empty row has a result, so it needs one task.
        steps = ceiling_divide(nest.size(old.dimension.name), nest.value(old.step))
        numbers = {**numbers, f"tasks_{axis}": max(steps, 1)}
    axes = _in_place_of(nest, old, old._replace(role=role))
    return call.checked(_WHO[role].format(axis), axes=axes, numbers=numbers)


def vectorise(nest: Nest, axis: str, *, tail: Tail = "shorten") -> Nest:
    """Split an axis by 16, and bind it to lanes. A shortened vector is masked, which is slow."""
    call = Call("vectorise", nest, axis, tail=tail)
    old = call.serial_axis(axis)
    new = _around(call, old, tail)._replace(step=LANES, most_step=LANES)
    return call.checked(
        f"One instruction does {LANES} elements of {axis}.",
        axes=_in_place_of(nest, old, new, old._replace(role="lanes")),
    )


def flatten(nest: Nest, *axes: str) -> Nest:
    """Let the lanes run on through these short axes, so that 16 rows of 3 are 3 full vectors."""
    call = Call("flatten", nest, *axes)
    if not axes or not nest.bound_to("lanes"):
        raise call.error("it takes the short axes inside one that is vectorised already")
    short = [call.serial_axis(name).dimension.name for name in axes]
    changes = _specialised(nest, [nest.bound_to("lanes")[0].name, *short], sizes=short)
    changes["axes"] = [a._replace(role="lanes") if a.name in axes else a for a in changes["axes"]]
    return call.checked(f"The lanes run on through {' and '.join(axes)}.", **changes)


def specialise(nest: Nest, axis: str, *, size: bool = True) -> Nest:
    """Write a dimension's size and its small strides into the source, or only those strides.

    The driver can then unroll and shuffle, but each other size needs a kernel of its own.
    """
    call = Call("specialise", nest, axis, size=size)
    name = call.axis(axis).dimension.name
    what = f"the size {nest.size(name):,} and the small strides" if size else "the small strides"
    return call.checked(
        f"The source now holds {what} of {name}.",
        **_specialised(nest, [name], sizes=[name] if size else []),
    )


def bound(nest: Nest, axis: str, at_most: int) -> Nest:
    """Let the source rely on a limit for a dimension's size. Smaller sizes share the kernel."""
    call = Call("bound", nest, axis, at_most)
    dimension = call.axis(axis).dimension
    if (most := call.whole("the limit", at_most)) < (size := nest.size(dimension.name)):
        raise call.error(f"{dimension.name} has {size:,} elements, which is over the limit")
    most = most if dimension.most is None else min(most, dimension.most)
    sentence = f"The source may rely on {dimension.name} having at most {most:,} elements."
    return call.checked(sentence, axes=_with(nest.axes, dimension._replace(most=most)))


def stage(nest: Nest, array: str, inside: str) -> Nest:
    """At each step of the axis `inside`, copy the part of an input that it reads to local memory.

    The copy follows the array's own order in memory, whatever order the loops then read it in.
    In place of an input, it may be a value that follows from inputs by elementwise work.
    """
    call = Call("stage", nest, array, inside)
    values = {each.name: each.name for each in nest.operations if each.inputs}
    values = {load.name: load.value for load in nest.loads} | values
    staged = [each.value for each in nest.staged]
    call.one_of("the array", array, (name for name in values if values[name] not in staged))
    if not nest.is_elementwise(values[array]):
        raise call.error(f"{array} needs a product or a reduction, and a tile is filled from loads")
    return call.checked(
        f"Each step of {inside} copies its tile of {array} to local memory, and reads it there.",
        staged=(*nest.staged, staging(nest, values[array], call.axis(inside).name)),
    )


def staging(nest: Nest, value: str, inside: str) -> Stage:
    """Of all the arrays behind the value, the one with the most dimensions sets the order."""
    loads = sorted(nest.loads_behind(value), key=lambda load: -len(load.dimensions))

    def strides(name: str) -> list[float]:
        last = (nest.axis(name).dimension.parts or (nest.axis(name).dimension,))[-1].name
        return [-(abs(nest.stride(load, last)) or math.inf) for load in loads]

    order = sorted(sorted(nest.varies_along[value]), key=strides)
    return Stage(value, inside, tuple(order))


def cache(nest: Nest, value: str) -> Nest:
    """Keep a value for the whole row, so that later passes need not compute it again."""
    call = Call("cache", nest, value)
    row, elements = set(nest.reduced), {*nest.kept, *nest.reduced}
    varying = [
        name for name, along in nest.varies_along.items() if row & along and along <= elements
    ]
    call.one_of("a value that changes along a row", value, varying)
    return call.checked(
        f"The first pass that computes {value} keeps it for the later ones.",
        cached=tuple(dict.fromkeys((*nest.cached, value))),
    )


def prefetch(
    nest: Nest, array: str, axis: str, distance: int, *, in_pass: int | None = None, level: int = 1
) -> Nest:
    """Ask memory early for the element that lies `distance` further along a dimension.

    That happens wherever the array is accessed, or else in the pass with this number, from 0.
    It goes to the cache of this `level`, 1 or 2. It is a hint, which only the CPU runtimes take.
    """
    call = Call("prefetch", nest, array, axis, distance, in_pass=in_pass, level=level)
    call.one_of("the level", level, (1, 2))
    access, name = call.access(array, (*nest.loads, *nest.stores)), call.axis(axis).dimension.name
    call.one_of(f"a dimension of {array}", name, access.dimensions)
    number = None if in_pass is None else call.pass_number(in_pass)
    if number is not None and set(access.dimensions) & {*nest.contracted, *nest.free}:
        raise call.error(f"{array} has an axis that only a product has, and a pass has not")
    hint = Prefetch(access.name, name, call.whole("the distance", distance), number, level)
    return call.recorded(  # It changes no result, so no rule can object.
        f"Memory starts to fetch {array} {distance:,} steps of {name} before it is needed.",
        prefetched=(*nest.prefetched, hint),
    )


def stream(nest: Nest, array: str) -> Nest:
    """Write an output straight to memory, past the cache. Only the CPU runtimes take this hint."""
    call = Call("stream", nest, array)
    return call.checked(
        f"The stores to {array} go past the cache, so its old contents are never read.",
        streamed=tuple(dict.fromkeys((*nest.streamed, call.access(array, nest.stores)))),
    )


def as_one_step(before: Nest, after: Nest, name: str, sentence: str) -> Nest:
    """Show all the transformations from `before` to `after` as one step, with its reason."""
    calls: list[str] = []
    nest = after
    while nest is not before:
        if not isinstance(nest, Nest) or nest.last_step is None:
            raise ScheduleError("as_one_step", "the second nest must be made from the first")
        calls[:0], nest = nest.last_step.calls, nest.last_step.before
    if not calls:
        return before
    return after.changed(last_step=Step(str(name), str(sentence), tuple(calls), before))


def _around(call: Call, axis: Axis, tail: Tail) -> Axis:
    """A new axis, to go around this one."""
    call.one_of("the tail", tail, get_args(Tail))
    number = sum(each.dimension == axis.dimension for each in call.nest.axes)
    return Axis(f"{axis.dimension.name}{number}", axis.dimension, steps_back=tail == "step back")


def _in_place_of(nest: Nest, old: Axis, *new: Axis) -> tuple[Axis, ...]:
    at = nest.axes.index(old)
    return (*nest.axes[:at], *new, *nest.axes[at + 1 :])


def _with(axes: Iterable[Axis], dimension: Dimension) -> list[Axis]:
    """These axes, with this in place of the dimension of its name."""
    return [
        axis._replace(dimension=dimension) if axis.dimension.name == dimension.name else axis
        for axis in axes
    ]


def _specialised(nest: Nest, strides: list[str], sizes: list[str]) -> dict[str, Any]:
    """The changes to a nest that write the strides, and the sizes, of these dimensions."""

    def written(access: Access) -> Access:
        pairs = [
            (name, nest.value(stride))
            if name in strides and 0 < abs(nest.value(stride)) <= MOST_FLATTENED
            else (name, stride)
            for name, stride in access.strides
        ]
        return access._replace(strides=tuple(pairs))

    axes = list(nest.axes)
    for name in sizes:
        length = nest.size(name)
        dimension = nest.axis(name).dimension
        # C has no array or vector of length 0, so an empty dimension only gets a limit.
        axes = _with(axes, dimension._replace(size=length or dimension.size, most=length or 1))
    return {
        "axes": axes,
        "loads": tuple(map(written, nest.loads)),
        "passes": tuple(
            each._replace(stores=(*map(written, each.stores),)) for each in nest.passes
        ),
        "last_stores": tuple(map(written, nest.last_stores)),
        "streamed": tuple(map(written, nest.streamed)),
    }


class Call:
    """One use of a transformation. It checks the arguments, then the result, and records a step."""

    def __init__(self, name: str, nest: Nest, *arguments: Any, **keywords: Any) -> None:
        if not isinstance(nest, Nest):
            raise ScheduleError(name, f"the first argument is the nest, not {type(nest).__name__}")
        given = [f"{key}={x!r}" for key, x in keywords.items() if x != _DEFAULTS.get(key)]
        self.name, self.nest = name, nest
        self.text = f"{name}({', '.join(['nest', *map(repr, arguments), *given])})"

    def error(self, rule: str) -> ScheduleError:
        return ScheduleError(self.text, rule)

    def one_of(self, what: str, given: Any, choices: Iterable[Any]) -> None:
        if given not in (choices := tuple(choices)):
            listed = ", ".join(map(repr, choices))
            advice = f"The choices are {listed}" if choices else "There is none"
            raise self.error(f"{given!r} cannot be {what}. {advice}")

    def whole(self, what: str, number: Any, least: int = 1) -> int:
        if not isinstance(number, int | np.integer) or not least <= number <= MOST_STEP:
            raise self.error(f"{what} must be a whole number from {least:,} to 2**48")
        return int(number)

    def pass_number(self, number: int) -> int:
        self.one_of("a pass over the row", number, range(len(self.nest.passes)))
        return int(number)

    def axis(self, name: str) -> Axis:
        if not isinstance(name, str):
            raise self.error("an axis is a name such as 'i', and each is an argument of its own")
        self.one_of("the axis", name, self.nest.named_axes)
        return self.nest.axis(name)

    def serial_axis(self, name: str) -> Axis:
        if (axis := self.axis(name)).role != "serial":
            raise self.error(f"{name} is bound to {axis.role!r} already")
        return axis

    def access(self, name: str, accesses: Iterable[Access]) -> Access:
        by_name = {access.name: access for access in accesses if access.array}
        self.one_of("the array", name, by_name)
        return by_name[name]

    def recorded(self, sentence: str, **changes: Any) -> Nest:
        step = Step(self.name, sentence, (self.text,), self.nest)
        return self.nest.changed(last_step=step, **changes)

    def checked(self, sentence: str, **changes: Any) -> Nest:
        if "axes" in changes:
            changes["axes"] = linked(changes["axes"])
        nest = self.recorded(sentence, **changes)
        if objection := why_illegal(nest):
            raise self.error(objection)
        return nest
