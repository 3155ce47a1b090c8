"""The memory that a nest needs besides its arrays: accumulators, cached values and tiles."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from minifuser.ir.types import DType
from minifuser.loops.axes import LANES, Axis, ceiling_divide, round_up
from minifuser.loops.nest import Nest, Stage
from minifuser.loops.operations import Operation

# One worker has private memory, a task's workers share local memory, and all tasks share scratch.
Space = Literal["private", "local", "scratch"]

# To add this many floats one after another loses no more than NumPy's pairwise sum does.
MOST_PLAIN_TERMS = 32
# BLAS is less careful: it adds blocks of some hundred terms plainly, and then those blocks too.
MOST_PLAIN_PRODUCTS = 512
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
    """A block of a value's elements in local memory."""

    name: str
    value: Operation
    ranges: tuple[Axis, ...]  # For each dimension, an axis that runs over the tile by ones.
    strides: tuple[int, ...]
    elements: int
    is_packed: bool  # Whether it lies as the lanes read it. If not, it lies as its array does.
    transposed_from: Axis | None  # Where a packed tile's array has its neighbours, if elsewhere.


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
    slots = tuple(axis for axis in axes if axis.is_sequential and not reduction.combines(axis))
    return Buffer(reduction.name + (suffix or "_all" * bool(slots)), reduction.dtype, slots)


def total_of(nest: Nest, reduction: Operation) -> Buffer:
    """It has its reduction's own name only if nothing else will ever need a variable so called."""
    is_read_later = reduction.contracts or nest.online or reduction.is_scan
    return accumulator(reduction, nest.axes_of(reduction), "_all" if is_read_later else "")


def summation(nest: Nest, reduction: Operation | None) -> tuple[int, bool]:
    """How many of a sum's axes go from block to block, and whether that needs compensation.

    The terms of a block are added plainly. Its axes are the innermost, as far as they are sure to
    give only a few terms. A product's block also ends with its tile, so that it fits in registers.
    """
    if reduction is None:
        return 0, False
    axes, is_product = nest.axes_of(reduction), reduction.kind == "matmul"
    most = MOST_PLAIN_PRODUCTS if is_product else MOST_PLAIN_TERMS
    summed = [at for at, a in enumerate(axes) if a.is_sequential and reduction.combines(a)]

    def are_few(places: list[int]) -> bool:
        return math.prod(axes[at].most_steps or most + 1 for at in places) <= most

    def is_block(cut: int) -> bool:
        leaves_tile = any(a.role == "serial" and not reduction.combines(a) for a in axes[cut:])
        return are_few([at for at in summed if at >= cut]) and not (is_product and leaves_tile)

    cut = next(at for at in (0, *summed, len(axes)) if is_block(at))
    return cut, cut > 0 and not (is_product and are_few([at for at in summed if at < cut]))


def cache_for(nest: Nest, value: str) -> Buffer:
    dimensions, shared = nest.varies_along[value], nest.in_pass(None).inner_axes
    shared = shared[1:] if nest.online else shared  # Then it lasts for one block.
    axes = (a for a in shared if a.is_sequential and a.dimension.name in dimensions)
    buffer = Buffer(f"{value}_cached", nest.by_name[value].dtype, tuple(axes))
    is_large = buffer.slots * slot_bytes(nest, buffer) > LARGEST_PRIVATE_CACHE
    return buffer._replace(space="local") if is_large and nest.workers == 1 else buffer


def tile_for(nest: Nest, stage: Stage, may_pack: bool = True) -> Tile:
    """It holds all that the axes inside `stage.inside` read."""
    names = [axis.name for axis in nest.axes]
    inside = nest.in_pass(None).axes[names.index(stage.inside) + 1 :]
    first_inside = {axis.dimension.name: axis for axis in reversed(inside)}
    ranges = [
        Axis(name, first_inside[name].dimension, outer=first_inside[name].outer)
        for name in stage.dimensions
        if name in first_inside
    ]
    lanes = [axis.name for axis in nest.bound_to("lanes")]
    is_packed = may_pack and bool(nest.tiled_products) and any(a.name in lanes for a in ranges)
    source = ranges[-1] if is_packed and ranges[-1].name not in lanes else None
    ranges.sort(key=lambda axis: is_packed and axis.name in lanes)
    is_contiguous = source and any(
        x.stride(source.name) == 1 for x in nest.loads_behind(stage.value)
    )
    # Squares of 16 by 16 are transposed whole, so both of the tile's sides need room for one.
    has_room = source and min(axis.most_length or 0 for axis in (source, ranges[-1])) >= LANES
    source = source if is_contiguous and has_room else None

    lengths = [axis.most_length or 1 for axis in ranges]
    if source:
        lengths[ranges.index(source)] = round_up(source.most_length or 1, LANES)
    if lengths:
        # With a row of 32, a column's elements would all fall in one bank of a GPU's local memory,
        # or in few sets of a CPU's cache. So a row is an odd number of elements, or of vectors.
        unit = LANES if lanes else 1
        lengths[-1] = (ceiling_divide(lengths[-1], unit) | (not is_packed)) * unit
    strides = tuple(math.prod(lengths[at + 1 :]) for at in range(len(lengths)))
    elements = math.prod(lengths) + LANES * is_packed  # It is read in whole vectors, with no mask.
    value = nest.by_name[stage.value]
    return Tile(_tile_name(nest, stage), value, (*ranges,), strides, elements, is_packed, source)


def _tile_name(nest: Nest, stage: Stage) -> str:
    """A tile inside a product's own loop ends with that product, so the next can reuse it."""
    sources = [each for each in nest.operations if each.contracts]
    sides = {at for each in sources for at, name in enumerate(each.inputs) if name == stage.value}
    is_brief = nest.axis(stage.inside).dimension.kind == "contracted"
    if is_brief and len(sides) == 1 and nest.by_name[stage.value].dtype == sources[0].dtype:
        return ("left_tile", "right_tile")[sides.pop()]
    load = nest.load_of.get(stage.value)
    return f"{load.name if load else stage.value}_tile"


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
        size += round_up(bytes, SCRATCH_ALIGNMENT)
    return offsets, size


def arrays_of(nest: Nest) -> Iterator[tuple[str, Space, tuple[Axis, ...], int]]:
    """The name, the space, the axes and the bytes for one task of each buffer and tile."""
    buffers = [cache_for(nest, value) for value in nest.cached]
    for each in (each for each in nest.operations if each.is_reduction):
        # A float sum has up to three accumulators. A product's blocks are small.
        count = 1 + summation(nest, each)[1] if each in nest.tiled_products else 3
        buffers += [total_of(nest, each)] * (count if each.is_float_sum else 1)
    for buffer in (each for each in buffers if each.axes):
        bytes = buffer.slots * slot_bytes(nest, buffer) * nest.workers
        yield buffer.name, buffer.space, buffer.axes, bytes
    for tile in (tile_for(nest, stage) for stage in nest.staged):
        yield tile.name, "local", tile.ranges, tile.elements * register_bytes(tile.value.dtype)
