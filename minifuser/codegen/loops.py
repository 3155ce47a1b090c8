"""Turn a section's shape and its operands' strides into as few loops as possible.

Three contiguous arrays of shape [128,128,32] need one loop of 524,288 steps, not three loops. If
all are transposed in the same way, they still do. That is why one kernel serves many shapes.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from minifuser.ir import Value
from minifuser.ir.types import DType, Shape, padded
from minifuser.loops.sections import Section, Store
from minifuser.parts import part

Operand = Value | Store  # A value is loaded, or is an `iota`, which only counts.


def dtype_of(operand: Operand) -> DType:
    return (operand.value if isinstance(operand, Store) else operand).type.dtype


@dataclass(frozen=True, eq=False)
class Loop:
    size: int
    strides: dict[Operand, int]  # How far each operand moves, in elements, at each step.
    open: frozenset[Operand] = frozenset()  # For these, even a stride of 0 or 1 is an argument.

    def moves(self, operand: Operand) -> bool:
        return bool(self.strides[operand]) or operand in self.open


@dataclass(frozen=True)
class LoopNest:
    """Both lists run from the outermost in memory to the innermost."""

    kept: tuple[Loop, ...]  # Never empty.
    reduced: tuple[Loop, ...]  # Never empty in a section that reduces.
    reduces_innermost: bool  # Whether neighbours in memory are in the same row.

    @property
    def kept_size(self) -> int:
        return math.prod(loop.size for loop in self.kept)

    @property
    def row_size(self) -> int:
        return math.prod(loop.size for loop in self.reduced)


def loop_nest(section: Section) -> LoopNest:
    strides = _operand_strides(section)
    order = _memory_order(section.shape, list(strides.values()))

    def collapsed(axes: list[int]) -> tuple[Loop, ...]:
        loops = [(section.shape[axis], (*(s[axis] for s in strides.values()),)) for axis in axes]
        return tuple(
            Loop(size, dict(zip(strides, steps, strict=True))) for size, steps in collapse(loops)
        )

    kept = collapsed([axis for axis in order if axis not in section.reduced_axes])
    reduced = collapsed([axis for axis in order if axis in section.reduced_axes])
    if not section.reductions:
        # A single element is a contiguous run of one, and can use the kernel that longer runs use.
        scalar = [operand for operand in section.loads if not operand.type.rank]
        one = Loop(1, {operand: int(operand not in scalar) for operand in strides})
        return LoopNest(kept or (one,), (), False)
    one = Loop(1, dict.fromkeys(strides, 0))
    return LoopNest(
        kept or (one,), reduced or (one,), not order or order[-1] in section.reduced_axes
    )


@part("collapse_dimensions")
def collapse(loops: list[tuple[int, Shape]]) -> list[tuple[int, Shape]]:
    """As few loops as make the same visits. Each is its size, and every operand's stride."""
    merged: list[tuple[int, Shape]] = []
    for size, strides in loops:
        # For every operand, one step of the outer loop must be just the inner loop running on.
        if merged and merged[-1][1] == tuple(size * stride for stride in strides):
            size *= merged.pop()[0]
        merged.append((size, strides))
    return merged


def general_nest(section: Section) -> LoopNest:
    """The same loops, in a form that depends only on the ranks, and on what stays put along a row.

    Loops of one step make up for those that collapsed or had size 1.
    """
    nest, rank = loop_nest(section), len(section.shape)
    operands = nest.kept[0].strides.keys()
    arrays = frozenset(each for each in operands if isinstance(each, Store) or each.type.rank)
    along_row = frozenset(
        each for each in arrays if any(loop.strides[each] for loop in nest.reduced)
    )

    def filled(loops: tuple[Loop, ...], count: int, open: frozenset[Operand]) -> tuple[Loop, ...]:
        idle = (Loop(1, dict.fromkeys(operands, 0), open) for _ in range(count - len(loops)))
        return (*idle, *(replace(loop, open=open) for loop in loops))

    reduced = len(section.reduced_axes)
    return LoopNest(
        filled(nest.kept, rank - reduced, arrays),
        filled(nest.reduced, reduced, along_row),
        reduces_innermost=rank - 1 in section.reduced_axes,
    )


def _operand_strides(section: Section) -> dict[Operand, Shape]:
    """Strides along the section's own axes: 0 wherever an operand is broadcast."""
    rank = len(section.shape)
    counters = [node.output for node in section.nodes if node.kind == "iota"]
    strides: dict[Operand, Shape] = {
        value: padded(value.type.strides, rank, fill=0) for value in (*section.loads, *counters)
    }
    for store in section.stores:
        axes = zip(store.value.type.shape, store.output.type.strides, strict=True)
        strides[store] = tuple(0 if size == 1 else step for size, step in axes)
    return strides


def _memory_order(shape: Shape, operands: Sequence[Shape]) -> list[int]:
    """The axes worth a loop, in the order that most of the operands have them in memory."""
    axes = [axis for axis, size in enumerate(shape) if size != 1]
    unbroadcast = [strides for strides in operands if all(strides[axis] for axis in axes)]
    votes = dict.fromkeys(axes, 0)
    for strides in unbroadcast:
        for place, axis in enumerate(sorted(axes, key=lambda axis: -abs(strides[axis]))):
            votes[axis] += place
    return sorted(axes, key=votes.__getitem__)
