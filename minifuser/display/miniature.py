"""A kernel's schedule again, on arrays small enough to draw.

Small arrays alone would get the plain schedule, or one tile that covers them. So the tuning shrinks
with them: 4,096 by 4,096 in tiles of 128 becomes 32 by 32 in tiles of 16.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from minifuser.codegen.kernel import Kernel
from minifuser.errors import MinifuserError
from minifuser.ir import TensorType
from minifuser.ir.memory import copy_in_layout
from minifuser.ir.types import Array
from minifuser.loops.axes import LANES
from minifuser.loops.nest import Nest
from minifuser.loops.operations import Access
from minifuser.parts import replaced
from minifuser.passes.options import Target
from minifuser.schedules.choice import choose_schedule
from minifuser.tuning import Tuning

SMALL_TUNING = Tuning(
    large_elements=0,
    plain_task_elements=128,
    task_elements=128,
    enough_tasks=1,
    shortest_part=16,
    shortest_column_part=8,
    tile_sides=(16,),
    short_row=15,
    column_block_bytes=128,
    panel_row_bytes=64,
    fewest_panel_rows=4,
    most_tile_rows=4,
    online_block=16,
    fewest_vector_results=16,
    warp=8,
    workers=16,
    enough_groups=1,
    shortest_worker_part=1,
    worker_tile=2,
    shared_depth=8,
)
MOST_ELEMENTS = 128 * 128  # For a user's schedule, whose blocks keep their size.


class Operand(NamedTuple):
    array: str  # The kernel's name for it. Each access to it gets a small array of its own.
    dimensions: tuple[str, ...]  # From the outermost in memory.
    strides: tuple[int, ...]  # Those of the real array.


class Miniature(NamedTuple):
    kernel: Kernel  # It has one nest, and can be interpreted but not launched.
    operands: dict[str, Operand]  # By the names of the small arrays.


def miniature_of(kernel: Kernel) -> Miniature:
    """Of a concatenation, it is that of the largest section."""
    real = max(kernel.nests, key=lambda nest: nest.elements)
    if real.verbatim is not None:
        raise MinifuserError("this kernel was given as OpenCL text, so it has no loops to follow")
    if not real.elements:
        raise MinifuserError("this kernel's arrays are empty")
    variants = {variant.name for variant in kernel.variants}
    naive, operands = _resized(real.history[0], _small_sizes(real, variants))
    target = real.target if "given" in variants else _small_target(real, variants != {"plain"})
    with replaced(kernel._replacements):
        nest, variant = choose_schedule(naive.changed(target=target))
    return Miniature(replace(kernel, nests=(nest,), variants=(variant,)), operands)


def _small_target(real: Nest, is_tuned: bool) -> Target:
    """It is the same on every machine, and so is the picture."""
    tuning = SMALL_TUNING
    if real.split_axis:  # Its rows are split among tasks, so the miniature's should be too.
        tasks = 4 * min(real.size(*real.kept), LANES)
        tuning = replace(tuning, enough_tasks=tasks, enough_groups=tasks)
    return Target(real.target.schedule, is_tuned=is_tuned, cores=1, tuning=tuning)


def _small_sizes(real: Nest, variants: set[str]) -> dict[str, int]:
    """Two dimensions get room for a few blocks each. The others only repeat that picture."""
    naive = real.history[0]
    accesses = [each for each in (*naive.loads, *naive.stores) if each.array and each.strides]

    def interest(name: str) -> tuple[bool, int]:
        """A batch says least: no array is contiguous along it, and none is used again."""
        strides = {abs(naive.stride(each, name)) for each in accesses}
        return naive.size(name) >= LANES and bool(strides & {0, 1}), naive.size(name)

    ranked = sorted([*naive.kept, *naive.reduced], key=interest)[::-1]
    long = [name for name in ranked[:2] if naive.size(name) >= LANES]
    sizes = {name: naive.size(name) if naive.size(name) <= 3 else 1 for name in ranked}
    sizes |= {name: min(naive.size(name), LANES) for name in ranked[:2]}
    sizes |= {name: min(naive.size(name), _side(naive, name, long)) for name in long}
    terms = 4 if naive.passes else LANES // max(len(naive.contracted), 1)
    for name in (*naive.contracted, *naive.free):
        sizes[name] = min(naive.size(name), 2 if naive.free else max(terms, 2))
    if "short rows" in variants:  # They must stay short beside the small warp, too.
        sizes |= {name: min(sizes[name], SMALL_TUNING.warp - 2) for name in naive.reduced}
    if "given" in variants:  # Room for two of its blocks.
        for axis in (axis for axis in real.axes if axis.dimension.name in sizes):
            name = axis.dimension.name
            wanted = {**sizes, name: min(2 * real.value(axis.step), naive.size(name))}
            if wanted[name] > sizes[name] and math.prod(wanted.values()) <= MOST_ELEMENTS:
                sizes = wanted
    # Many short dimensions could still make too much.
    for name in ranked[:1:-1]:
        if math.prod(sizes[each] for each in ranked) > 4 * LANES * LANES:
            sizes[name] = 1
    return sizes


def _side(naive: Nest, name: str, long: list[str]) -> int:
    is_gpu = naive.target.schedule == "gpu"
    if len(long) == 1:  # It is folded into rows, unless the arrays have rows of their own.
        longest = 8 * LANES if is_gpu else 32 * LANES
        return longest if naive.size(name) == naive.elements else 4 * LANES
    if naive.free:  # Three blocks each way show the triangle of a mask.
        return 2 * LANES if is_gpu else 3 * LANES
    if naive.contracted and name != max(long, key=[*naive.kept, *naive.reduced].index):
        return LANES if is_gpu else 12  # The rows of a product, each of which costs a whole sum.
    return LANES if is_gpu and name in naive.kept else 2 * LANES


def _resized(naive: Nest, sizes: dict[str, int]) -> tuple[Nest, dict[str, Operand]]:
    """Each array keeps its order in memory, and loses the gaps between its rows."""
    numbers = {**naive.numbers, **{f"size_{name}": size for name, size in sizes.items()}}
    types: dict[str, TensorType] = {}
    operands: dict[str, Operand] = {}
    gathers = {each.inputs[1]: each for each in naive.operations if each.table}

    def packed(access: Access) -> Access:
        gather = gathers.get(access.value)
        if not access.array and not gather:
            return access  # An `iota` counts on as before.
        strides, lengths = dict(access.strides), dict(sizes)
        if gather:  # This access is the place in the table, which has one more axis.
            strides[gather.name], size = f"{gather.name}_step", f"{gather.name}_size"
            lengths[gather.name] = numbers[size] = min(numbers[size], 2 * LANES)
        strides = {name: stride for name, stride in strides.items() if naive.value(stride)}
        order = sorted(strides, key=lambda name: -abs(naive.value(strides[name])))
        # The gaps within a row stay, as in `x[::2]`, since they waste part of each cache line.
        step = min(abs(naive.value(strides[order[-1]])), LANES) if order else 1
        steps: list[int] = []
        for name in reversed(order):
            if isinstance(stride := strides[name], str):
                numbers[stride] = step
            steps.insert(0, stride if isinstance(stride, int) else step)
            step *= lengths[name]
        array, small = (gather.table, gather.table) if gather else (access.array, access.name)
        shape = tuple(lengths[name] for name in order)
        types[small] = replace(naive.types[array], shape=shape, strides=tuple(steps))
        operands[small] = Operand(
            array, tuple(order), tuple(naive.value(strides[x]) for x in order)
        )
        return access if gather else access._replace(array=small, start=0)

    loads = tuple(map(packed, naive.loads))
    passes = tuple(each._replace(stores=tuple(map(packed, each.stores))) for each in naive.passes)
    last_stores = tuple(map(packed, naive.last_stores))
    changes = {"loads": loads, "passes": passes, "last_stores": last_stores}
    return naive.changed(**changes, numbers=numbers, types=types), operands


def small_arrays(miniature: Miniature, constants: Mapping[str, Array]) -> dict[str, Array]:
    """A constant keeps its first corner, since a mask decides which blocks are skipped.

    The rest are ones, which hide nothing. But an index picks its table's rows at random.
    """
    nest, random = miniature.kernel.nests[0], np.random.default_rng(0)
    rows = min((nest.value(f"{x.name}_size") for x in nest.operations if x.table), default=0)
    arrays = {}
    for name, (array, _, strides) in miniature.operands.items():
        type, data = nest.types[name], np.ones(())
        if (real := constants.get(array)) is not None:
            data = as_strided(real, type.shape, [each * real.itemsize for each in strides])
        elif rows and type.dtype.kind in "iu":
            data = np.asarray(random.integers(rows, size=type.shape))
        arrays[name] = copy_in_layout(data, type)
    return arrays
