"""The memory that a nest needs besides its arrays: accumulators, cached values and tiles."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from minifuser.ir.types import DType
from minifuser.loops.nest import LANES, Access, Axis, Nest, Operation, Stage, ceiling_divide

# One worker has private memory, a task's workers share local memory, and all tasks share scratch.
Space = Literal["private", "local", "scratch"]

# To add this many floats one after another loses no more than NumPy's pairwise sum does.
MOST_PLAIN_TERMS = 32
# A CPU keeps private memory on its stack. So a cached row that is larger goes to local memory.
LARGEST_PRIVATE_CACHE = 16 << 10
SCRATCH_ALIGNMENT = 128  # Bytes, which suits the widest vector.


class Buffer(NamedTuple):
    """A variable, or an array with a slot for each step of some axes. A slot holds a vector."""

    name: str
    dtype: DType
    axes: tuple[Axis, ...] = ()
    space: Space = "private"

    @property
    def slots(self) -> int:
        """Those of one task."""
        return math.prod(axis.most_steps or 1 for axis in self.axes if axis.role != "task")


class Tile(NamedTuple):
    """A block of an array in local memory, with its dimensions in the array's own order."""

    load: Access
    ranges: tuple[Axis, ...]  # For each dimension, an axis that runs over the tile by ones.
    strides: tuple[int, ...]
    elements: int

    @property
    def name(self) -> str:
        return f"{self.load.name}_tile"


def slot_bytes(nest: Nest, buffer: Buffer) -> int:
    return register_bytes(buffer.dtype) * (LANES if nest.bound_to("lanes") else 1)


def register_bytes(dtype: DType) -> int:
    """Kernels compute float16 as float32."""
    return 4 if dtype == np.float16 else dtype.itemsize


def accumulator(reduction: Operation, axes: Iterable[Axis], suffix: str = "") -> Buffer:
    """One that stands outside these axes. It needs a slot for each result that they work on.

    With a column loop inside the row loop, `x.sum(0)` works on all those columns at once. Lanes and
    workers need no slots, since each has a variable of its own.
    """
    slots = tuple(axis for axis in axes if axis.is_kept and axis.is_sequential)
    return Buffer(reduction.name + (suffix or "_all" * bool(slots)), reduction.dtype, slots)


def compensated_axes(nest: Nest) -> int:
    """How many of the inner axes a float sum is compensated over. It adds the rest plainly.

    Those are the innermost, as far as they are sure to give only a few terms.
    """
    plain_from, terms = len(nest.inner_axes), 1
    for at, axis in reversed(list(enumerate(nest.inner_axes))):
        if axis.is_sequential and not axis.is_kept:
            terms *= axis.most_steps or MOST_PLAIN_TERMS + 1
            if terms > MOST_PLAIN_TERMS:
                return plain_from
            plain_from = at
    return 0


def cache_for(nest: Nest, value: str) -> Buffer:
    dimensions, shared = nest.varies_along[value], nest.in_pass(None).inner_axes
    axes = (a for a in shared if a.is_sequential and a.dimension.name in dimensions)
    buffer = Buffer(f"{value}_cached", nest.by_name[value].dtype, tuple(axes))
    is_large = buffer.slots * slot_bytes(nest, buffer) > LARGEST_PRIVATE_CACHE
    return buffer._replace(space="local") if is_large and nest.workers == 1 else buffer


def tile_for(nest: Nest, stage: Stage) -> Tile:
    """It holds all that the axes inside `stage.inside` read."""
    names = [axis.name for axis in nest.axes]
    inside = nest.axes[names.index(stage.inside) + 1 :]
    first_inside = {axis.dimension.name: axis for axis in reversed(inside)}
    ranges = tuple(
        Axis(name, first_inside[name].dimension, outer=first_inside[name].outer)
        for name in stage.dimensions
        if name in first_inside
    )
    lengths = [axis.most_length or 1 for axis in ranges]
    if lengths:
        # With a row of 32, a column's elements would all fall in one bank of a GPU's local memory,
        # or in few sets of a CPU's cache. So a row is an odd number of elements, or of vectors.
        unit = LANES if nest.bound_to("lanes") else 1
        lengths[-1] = (ceiling_divide(lengths[-1], unit) | 1) * unit
    strides = tuple(math.prod(lengths[at + 1 :]) for at in range(len(lengths)))
    return Tile(nest.load_of[stage.load], ranges, strides, math.prod(lengths))


def partial_results(nest: Nest, reduction: Operation) -> Buffer:
    """Where each task of a split reduction leaves its result for the next launch."""
    owners = (axis for axis in nest.inner_axes if axis.is_kept and axis.role != "lanes")
    axes = (*nest.outer_axes, *owners)
    return Buffer(f"{reduction.name}_parts", reduction.dtype, axes, "scratch")


def scratch_layout(nest: Nest) -> tuple[dict[str, int], int]:
    """For a split reduction: the offset of each buffer in scratch memory, and the bytes of all."""
    offsets, size = {}, 0
    for reduction in nest.reductions:
        buffer = partial_results(nest, reduction)
        offsets[f"{buffer.name}_offset"] = size
        bytes = nest.tasks * buffer.slots * slot_bytes(nest, buffer)
        size += ceiling_divide(bytes, SCRATCH_ALIGNMENT) * SCRATCH_ALIGNMENT
    return offsets, size


def arrays_of(nest: Nest) -> Iterator[tuple[str, Space, tuple[Axis, ...], int]]:
    """The name, the space, the axes and the bytes for one task of each buffer and tile."""
    buffers = [cache_for(nest, value) for value in nest.cached]
    for reduction in nest.reductions:  # A float sum has up to three accumulators.
        buffers += [accumulator(reduction, nest.inner_axes)] * (3 if reduction.is_float_sum else 1)
    for buffer in (each for each in buffers if each.axes):
        bytes = buffer.slots * slot_bytes(nest, buffer) * nest.workers
        yield buffer.name, buffer.space, buffer.axes, bytes
    for tile in (tile_for(nest, stage) for stage in nest.staged):
        itemsize = nest.by_name[tile.load.value].dtype.itemsize
        yield tile.name, "local", tile.ranges, tile.elements * itemsize
