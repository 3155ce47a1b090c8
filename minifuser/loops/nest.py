"""The loop nest: what one section of a kernel computes, and the loops that it does it in.

axes.py explains its dimensions and axes.

A nest holds no name of the user's. It holds most sizes and strides by name, with their values apart
in `numbers`. So nests for two shapes are equal `without_sizes`, and share one kernel.
"""

from __future__ import annotations

import math
from collections.abc import Container, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from itertools import dropwhile, takewhile
from operator import attrgetter
from typing import Any, NamedTuple, get_args

from minifuser.errors import ScheduleError
from minifuser.ir import TensorType
from minifuser.ir.dataflow import backward_slice
from minifuser.loops.axes import Axis, Kind, Number, Role, linked
from minifuser.loops.operations import Access, Operation, Pass
from minifuser.passes.options import Target


class Stage(NamedTuple):
    """A value whose elements are put in a tile of local memory at each step of an axis."""

    value: str  # A load, or elementwise work on loads.
    inside: str
    dimensions: tuple[str, ...]  # From the outermost in the arrays' memory to the innermost.


class Rescaling(NamedTuple):
    """A maximum, the sums of `exp(x - maximum)` that follow it, and what rescales them."""

    maximum: str
    sums: tuple[str, ...]
    lowest: str
    old_base: str
    new_base: str
    factor: str
    last_factor: str


class Skip(NamedTuple):
    """A block is skipped if these tests are false for all its elements."""

    counts: str
    not_finite: tuple[Stage, ...]  # For each, where its elements lie.
    from_pass: int


class Online(NamedTuple):
    """The first passes take turns on each block of the row. See online_form.py."""

    axis: str
    passes: int
    rescaling: Rescaling | None
    skip: Skip | None = None


class Prefetch(NamedTuple):
    access: str
    dimension: str
    distance: int
    in_pass: int | None
    level: int


class Step(NamedTuple):
    """One step of a schedule."""

    name: str
    sentence: str  # Why it is taken.
    calls: tuple[str, ...]  # The transformations that take it, as Python.
    before: Nest


@dataclass(frozen=True, repr=False)
class Nest:
    """What a schedule takes and returns. Print it to see its loops."""

    axes: tuple[Axis, ...]  # From the outermost to the innermost.
    operations: tuple[Operation, ...]
    loads: tuple[Access, ...]
    passes: tuple[Pass, ...]  # Empty if nothing is reduced.
    last_stores: tuple[Access, ...]  # After the passes: one element for each of the kept indices.
    reduces_innermost: bool  # Whether neighbours in memory are in one row, as for `x.sum(-1)`.
    is_in_place: bool  # Whether a store may overwrite what a load reads.
    target: Target

    staged: tuple[Stage, ...] = ()
    cached: tuple[str, ...] = ()
    prefetched: tuple[Prefetch, ...] = ()
    streamed: tuple[Access, ...] = ()
    online: Online | None = None
    verbatim: str | None = None  # A student's own statements, which take the place of all else.

    numbers: Mapping[str, int] = field(default_factory=dict, hash=False)
    types: Mapping[str, TensorType] = field(default_factory=dict, hash=False)  # Of the arrays.
    last_step: Step | None = field(default=None, compare=False)

    named_axes: Mapping[str, Axis] = field(init=False, compare=False)
    roles: Mapping[Role, tuple[Axis, ...]] = field(init=False, compare=False)

    def __post_init__(self) -> None:
        roles: dict[Role, tuple[Axis, ...]] = {}
        for axis in self.axes:
            roles[axis.role] = (*roles.get(axis.role, ()), axis)
        vars(self).update(roles=roles, named_axes={axis.name: axis for axis in self.axes})

    def __repr__(self) -> str:
        from minifuser.loops.pseudocode import format_nest

        return format_nest(self)

    def changed(self, **changes: Any) -> Nest:
        """Like `dataclasses.replace`, but faster. Each new shape makes some dozens of nests."""
        nest = object.__new__(Nest)
        vars(nest).update(zip(_FIELDS, _values_of_fields(self), strict=True), **changes)
        if "axes" in changes:
            nest.__post_init__()
        return nest

    @cached_property
    def without_sizes(self) -> Nest:
        """All that a kernel's source may depend on."""
        return self.changed(numbers={}, types={}, last_step=None)

    @property
    def history(self) -> list[Nest]:
        """The nest after each step of its schedule, from the naive one to this."""
        nests = [self]
        while step := nests[-1].last_step:
            nests.append(step.before)
        return nests[::-1]

    # Axes.

    def of_kind(self, *kinds: Kind) -> list[str]:
        """The names of such dimensions, from the outermost."""
        return [a.name for a in self.axes if a.dimension.kind in kinds and a.is_innermost]

    @property
    def kept(self) -> list[str]:
        """The dimensions that are in every result."""
        return self.of_kind("kept")

    @property
    def reduced(self) -> list[str]:
        return self.of_kind("reduced", "ordered")

    @property
    def contracted(self) -> list[str]:
        return self.of_kind("contracted")

    @property
    def free(self) -> list[str]:
        return self.of_kind("free")

    def axis(self, name: str) -> Axis:
        return self.named_axes[name]

    def bound_to(self, role: Role) -> tuple[Axis, ...]:
        return self.roles.get(role, ())

    @cached_property
    def split_axis(self) -> Axis | None:
        """The reduced axis whose steps are tasks, if this is a *split reduction*."""
        return next((axis for axis in self.bound_to("task") if not axis.is_kept), None)

    @cached_property
    def outer_axes(self) -> tuple[Axis, ...]:
        """Those around all the passes. The first reduced axis ends them, unless it is a task."""
        if self.split_axis:
            return self.bound_to("task")
        return tuple(takewhile(lambda axis: not axis.is_reduced, self._uncontracted))

    @property
    def inner_axes(self) -> tuple[Axis, ...]:
        """Those that each pass runs again."""
        return self._uncontracted[len(self.outer_axes) :]

    @property
    def row_axes(self) -> tuple[Axis, ...]:
        """The inner axes that visit each element of the rows once."""
        return tuple(axis for axis in self.inner_axes if axis.dimension.kind != "free")

    @cached_property
    def _uncontracted(self) -> tuple[Axis, ...]:
        return tuple(axis for axis in self.axes if axis.dimension.kind != "contracted")

    def result_axes(self, along: Container[str]) -> tuple[Axis, ...]:
        """The inner axes that pick one result of a row: the kept, and the free ones of these."""
        kept = (axis for axis in self.inner_axes if axis.is_kept)
        return tuple(a for a in kept if a.dimension.kind == "kept" or a.dimension.name in along)

    def axes_of(self, reduction: Operation) -> tuple[Axis, ...]:
        """The loops that its accumulator stands outside of."""
        along = self.varies_along[reduction.name]
        axes = dropwhile(lambda axis: not reduction.combines(axis), self.axes)
        return tuple(
            axis
            for axis in (axes if reduction.contracts else self.inner_axes)
            if reduction.combines(axis) or axis.dimension.name in along
        )

    def axes_around(self, product: Operation) -> set[str]:
        """The loops that must be open where a product with contracted axes is computed."""
        along = self.varies_along[product.name].union(self.kept)
        axes = takewhile(lambda axis: not product.combines(axis), self.axes)
        return {axis.name for axis in axes if axis.dimension.name in along}

    def with_register_tile(self, product: Operation) -> Nest:
        tile = [
            a for a in self.axes_of(product) if a.role == "unrolled" and not product.combines(a)
        ]
        return self.changed(
            axes=linked(a._replace(in_tile=a.in_tile or a in tile) for a in self.axes)
        )

    def is_written_out(self, axis: Axis) -> bool:
        """After a product, its tile's rows are a loop, since 24 epilogues are slow to build."""
        is_of_vectors = any(axis.dimension == each.dimension for each in self.bound_to("lanes"))
        is_of_product = axis.in_tile or axis.dimension.kind == "contracted"
        return is_of_product or is_of_vectors or not self.tiled_products

    def in_pass(self, number: int | None) -> Nest:
        """With just the axes that this pass has. For None, with those that every pass has."""
        axes = [axis for axis in self.axes if axis.passes is None or number in axis.passes]
        return self if len(axes) == len(self.axes) else self.changed(axes=linked(axes))

    @property
    def turns(self) -> list[range]:
        """The numbers of the passes, with those together that take turns on each block."""
        first = self.online.passes if self.online else 0
        singles = [range(number, number + 1) for number in range(first, len(self.passes))]
        return [range(first)] * bool(first) + singles

    def joined(self, numbers: range) -> Pass:
        passes = [self.passes[number] for number in numbers]
        reductions = tuple(reduction for each in passes for reduction in each.reductions)
        return Pass(reductions, tuple(store for each in passes for store in each.stores))

    @property
    def workers(self) -> int:
        """How many work items each task has."""
        return math.prod(axis.most_steps or 1 for axis in self.bound_to("worker"))

    # Values.

    @cached_property
    def by_name(self) -> dict[str, Operation]:
        return {operation.name: operation for operation in self.operations}

    @cached_property
    def load_of(self) -> dict[str, Access]:
        """By the name of the value."""
        return {load.value: load for load in self.loads}

    @cached_property
    def reductions(self) -> tuple[Operation, ...]:
        return tuple(reduction for each in self.passes for reduction in each.reductions)

    @cached_property
    def scans(self) -> tuple[Operation, ...]:
        return tuple(each for each in self.operations if each.is_scan)

    @cached_property
    def stores(self) -> tuple[Access, ...]:
        return (*(store for each in self.passes for store in each.stores), *self.last_stores)

    @cached_property
    def varies_along(self) -> dict[str, frozenset[str]]:
        """For each value, the dimensions along which it changes."""
        merged = {part.name: axis.name for axis in self.axes for part in axis.dimension.parts}
        found = {
            load.value: frozenset(merged.get(name, name) for name in load.dimensions)
            for load in self.loads
        }
        for each in (each for each in self.operations if each.name not in found):
            along = frozenset().union(*map(found.__getitem__, each.inputs))
            if each.reduces_row:
                along = along.intersection(self.free).union(self.kept)
            elif each.is_scan:
                along = frozenset((*self.kept, *self.reduced))
            found[each.name] = along.difference(each.contracts)
        return found

    @cached_property
    def tiled_products(self) -> frozenset[Operation]:
        """Those that use each element many times, unlike `a @ vector`, which is a plain sum."""
        products = (each for each in self.operations if each.kind == "matmul")
        return frozenset(
            each
            for each in products
            if each.contracts or self.varies_along[each.name] & {*self.free}
        )

    def behind(self, value: str) -> list[Operation]:
        return backward_slice(self.operations, [value])

    def loads_behind(self, value: str) -> list[Access]:
        return [self.load_of[each.name] for each in self.behind(value) if each.name in self.load_of]

    def is_elementwise(self, value: str) -> bool:
        """Whether it follows from loads with no product, reduction or scan."""
        return not any(each.is_reduction or each.is_scan for each in self.behind(value))

    def lies_flat(self, access: Access) -> bool:
        """Whether the elements of neighbouring lanes are neighbours in memory."""
        expected = 1
        for axis in reversed(self.bound_to("lanes")):
            if access.stride(axis.name) != expected:
                return False
            expected *= axis.most_length or 1
        return True

    # Sizes. A schedule may look at these. Lowering may not, and gets a nest without them.

    def value(self, number: Number) -> int:
        return number if isinstance(number, int) else self.numbers[number]

    def size(self, *dimensions: str) -> int:
        """How many elements these dimensions have together."""
        try:
            return math.prod([self.numbers[f"size_{name}"] for name in dimensions])
        except KeyError:
            choices = ", ".join(map(repr, self.of_kind(*get_args(Kind))))
            call = f"nest.size({', '.join(map(repr, dimensions))})"
            raise ScheduleError(call, f"the dimensions are {choices}") from None

    @property
    def elements(self) -> int:
        """About how many times the innermost loops run."""
        contracted = sum(self.size(*each.contracts) for each in self.operations if each.contracts)
        return self.size(*self.kept, *self.reduced) * (contracted + self.size(*self.free))

    def stride(self, access: Access, dimension: str) -> int:
        """How many elements apart in memory two neighbours along a dimension are."""
        return self.value(access.stride(dimension))

    def lengths_inside(self, axis: Axis) -> set[int]:
        """How many elements a step of this axis may cover. For 37 by 16, that is 16 or 5."""
        step = self.value(axis.step)
        if axis.steps_back:
            return {step}
        wholes = (
            self.lengths_inside(axis.outer) if axis.outer else {self.value(axis.dimension.size)}
        )
        return {length for whole in wholes for length in (min(step, whole), whole % step or step)}

    @property
    def tasks(self) -> int:
        """How many work groups to launch."""
        if not self.size(*self.kept):
            return 0
        return math.prod(self.numbers[f"tasks_{axis.name}"] for axis in self.bound_to("task"))

    @property
    def launches(self) -> int:
        """Tasks cannot wait for one another. So a split reduction ends a launch after each pass."""
        return 1 + sum(bool(each.reductions and self.split_axis) for each in self.passes)


_FIELDS = [each.name for each in fields(Nest)]
_values_of_fields = attrgetter(*_FIELDS)
