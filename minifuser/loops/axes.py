"""The loops of a nest.

A *dimension* is a range of indices, such as the 4,096 rows of a matrix. An *axis* is one loop. At
first each dimension has one axis. Splitting gives it more, each running inside the one before:

    for i1 in range(0, 4096, 64):                  the axis i1, with a step of 64
        for i in range(i1, min(i1 + 64, 4096)):    the axis i, whose `outer` is i1

The innermost axis has the dimension's name, since its index is the element's.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, NamedTuple

from minifuser.tuning import LANES as LANES

# An int is written into the source. A str is the name of a number that comes with each launch.
Number = int | str

# A kept dimension is in the result. An ordered one is reduced, strictly from first to last.
# Products bring two more: one sums over a contracted dimension by itself, and another gives each
# row a result for each index of a free one. passes/spaces.py explains them.
Kind = Literal["kept", "reduced", "ordered", "contracted", "free"]
# Who runs the steps of an axis. `bind` in transformations.py explains each.
Role = Literal["serial", "task", "worker", "lanes", "unrolled"]


def ceiling_divide(count: int, size: int) -> int:
    return -(-count // size)


def round_up(count: int, unit: int) -> int:
    return ceiling_divide(count, unit) * unit


def limit_for(size: int) -> int:
    """A buffer needs a limit on a size. A round one lets nearby sizes share the kernel."""
    return max(size, 1) if size < LANES else 1 << (size - 1).bit_length()


class Dimension(NamedTuple):
    name: str
    kind: Kind
    size: Number
    most: int | None = None  # A limit on the size, which the source may rely on.
    parts: tuple[Dimension, ...] = ()  # The dimensions that were merged into this one, if any.


class Axis(NamedTuple):
    name: str
    dimension: Dimension
    step: Number = 1
    most_step: int | None = 1
    role: Role = "serial"
    # A last step that would be cut short starts earlier instead, and so repeats some elements:
    # for 37 elements, steps of 16 start at 0, 16 and 21.
    steps_back: bool = False
    passes: tuple[int, ...] | None = None  # Those that have this axis, unless all of them do.
    outer: Axis | None = None  # The axis of the same dimension that this one runs inside.
    may_be_short: bool = False  # It steps back only if there is room. Lowering sets it, for copies.
    in_tile: bool = False  # Lowering sets it: the steps pick registers, as in a product's tile.

    @property
    def is_kept(self) -> bool:
        return self.dimension.kind in ("kept", "free")

    @property
    def is_reduced(self) -> bool:
        return self.dimension.kind in ("reduced", "ordered")

    @property
    def repeats(self) -> bool:
        """A tile at an edge has spare steps. To repeat a real one is cheaper than an `if`."""
        return self.in_tile and self.outer is not None and self.fixed_length is None

    @property
    def is_innermost(self) -> bool:
        """Of its dimension."""
        return self.name == self.dimension.name

    @property
    def is_sequential(self) -> bool:
        """Whether its steps run one after another."""
        return self.role in ("serial", "unrolled")

    @property
    def fixed_length(self) -> int | None:
        """How many elements it runs over, if the source knows, and it is the same every time."""
        outer = self.outer
        if outer is None:
            return self.dimension.size if isinstance(self.dimension.size, int) else None
        if isinstance(outer.step, str):
            return None
        # An axis of only some passes takes whole steps of the next, so it cuts none of them short.
        whole = (outer.outer if outer.outer and outer.outer.passes else outer).fixed_length
        steps_back = outer.steps_back and not outer.may_be_short
        is_never_cut = steps_back or (whole is not None and whole % outer.step == 0)
        return outer.step if is_never_cut else None

    @property
    def most_length(self) -> int | None:
        """The most elements that it runs over, if the source knows a limit."""
        if self.outer is None:
            return self.dimension.most
        limits = (self.outer.most_step, self.outer.most_length)
        return min((limit for limit in limits if limit is not None), default=None)

    @property
    def most_steps(self) -> int | None:
        most = self.most_length
        if most is None or isinstance(self.step, str):
            return None
        return max(ceiling_divide(most, self.step), 1)


def linked(axes: Iterable[Axis]) -> tuple[Axis, ...]:
    """The same axes, with each one's `outer` set from their order."""
    last: dict[str, Axis] = {}
    result = []
    for axis in axes:
        outer = last.get(axis.dimension.name)
        last[axis.dimension.name] = axis if axis.outer is outer else axis._replace(outer=outer)
        result.append(last[axis.dimension.name])
    return tuple(result)
