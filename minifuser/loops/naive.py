"""From a section of a fusion group to its naive nest: plain loops, one element at a time.

It has as few loops as possible. Three contiguous arrays of shape [128,128,32] need one loop of
524,288 steps, not three loops. If all are transposed in the same way, they still need one. That is
why one kernel serves many shapes.

A *row* is all the elements that make one result of a reduction, along whichever axes they lie.
Softmax needs a row's maximum before it can sum the exponentials, and that sum before it can divide.
So it makes three passes over the row. Only the first waits for memory: the others find it cached.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np

from minifuser.ir import Graph, Node, Value
from minifuser.ir.symbol import CONSTANT
from minifuser.ir.types import Shape, padded
from minifuser.loops.axes import Axis, Dimension, Kind, Number
from minifuser.loops.nest import Nest
from minifuser.loops.operations import Access, Operation, Pass
from minifuser.loops.row_passes import in_passes
from minifuser.loops.sections import Section, Store
from minifuser.ops.reductions import row_shape
from minifuser.ops.splicing import with_item
from minifuser.ops.table import is_gather, must_keep_order
from minifuser.parts import part
from minifuser.passes.options import Target

Operand = Value | Store  # A value is loaded, or only counts, as an `iota` does.
Loop = tuple[int, Shape]  # Its size, and each operand's stride along it.


class Names(NamedTuple):
    """What a kernel calls things. None of the user's own names may get into it."""

    arrays: dict[Value, str]
    values: dict[Value, str]

    @staticmethod
    def of(group: Graph) -> Names:
        arrays = {value: f"in_{number}" for number, value in enumerate(group.inputs)}
        arrays |= {value: f"out_{number}" for number, value in enumerate(group.outputs)}
        ops = dict.fromkeys(group.inputs, "load") | {n.output: n.kind.lower() for n in group.nodes}
        return Names(arrays, {value: f"{op}_{at}" for at, (value, op) in enumerate(ops.items())})


def naive_nest(section: Section, names: Names, target: Target, is_in_place: bool) -> Nest:
    strides = _operand_strides(section)
    order = _memory_order(section.shape, list(strides.values()))
    kept, reduced = _loops(section, strides, order, target.is_general)
    loops = dict(zip(letters("ijklmn", len(kept)), kept, strict=True))
    loops |= dict(zip(letters("rstu", len(reduced)), reduced, strict=True))
    row_kind: Kind = "ordered" if any(map(must_keep_order, section.reductions)) else "reduced"
    axes = (
        Axis(name, Dimension(name, "kept" if at < len(kept) else row_kind, f"size_{name}"))
        for at, name in enumerate(loops)
    )

    numbers = {f"size_{name}": size for name, (size, _) in loops.items()}
    accesses: dict[Operand, Access] = {}
    for at, operand in enumerate(strides):
        steps = {name: each[at] for name, (_, each) in loops.items()}
        # Strides of 0 and 1 are normally written into the source. A general kernel gets them at run
        # time, so that it serves broadcast and dense inputs alike. But a value that stays the same
        # along a row, such as the row's result, must be known to do so.
        general: list[str] = []
        if target.is_general and (isinstance(operand, Store) or operand.type.rank):
            moves_along_row = any(each[at] for _, each in reduced)
            general = list(loops)[: None if moves_along_row else len(kept)]
        accesses[operand], named = _access(section, names, operand, steps, general)
        numbers |= named

    computed = [Operation(names.values[v], "load", v.type.dtype) for v in section.loads]
    for node in section.nodes:
        computed += (
            _gather(node, names, numbers) if is_gather(node) else [operation_of(node, names)]
        )
    passes, last_stores = _passes(section, computed, accesses)
    innermost = [len(section.shape) - 1] if target.is_general else order[-1:]
    return Nest(
        tuple(axes),
        tuple(computed),
        tuple(access for operand, access in accesses.items() if isinstance(operand, Value)),
        passes,
        last_stores,
        bool(section.reductions) and set(innermost) <= set(section.reduced_axes),
        is_in_place,
        target,
        numbers=numbers,
        types={name: value.type for value, name in names.arrays.items()},
    )


def _operand_strides(section: Section) -> dict[Operand, Shape]:
    """Strides along the section's own axes: 0 wherever an operand is broadcast."""
    rank = len(section.shape)
    counters = [node.output for node in section.nodes if node.kind == "iota"]
    strides: dict[Operand, Shape] = {
        value: padded(value.type.strides, rank, fill=0) for value in (*section.loads, *counters)
    }
    for node in filter(is_gather, section.nodes):
        others = with_item(node.inputs[0].type.strides, node.attributes["axis"], 0)
        strides[node.output] = padded(others, rank, fill=0)
    for store in section.stores:
        axes = zip(store.value.type.shape, store.output.type.strides, strict=True)
        strides[store] = tuple(0 if size == 1 else step for size, step in axes)
    return strides


def _loops(
    section: Section, strides: dict[Operand, Shape], order: list[int], is_general: bool
) -> tuple[list[Loop], list[Loop]]:
    """The kept loops and the reduced ones, each from the outermost in memory."""
    loops = {axis: (section.shape[axis], (*(s[axis] for s in strides.values()),)) for axis in order}
    kept = collapse([loops[axis] for axis in order if axis not in section.reduced_axes])
    reduced = collapse([loops[axis] for axis in order if axis in section.reduced_axes])
    if not kept and not section.reductions:
        # A single element is a contiguous run of one, and can use the kernel that longer runs use.
        scalars = [value for value in section.loads if not value.type.rank]
        kept = [(1, tuple(int(operand not in scalars) for operand in strides))]

    # Loops of one step fill any gap. A general kernel has a loop for each axis, at any size.
    counts = len(section.shape) - len(section.reduced_axes), len(section.reduced_axes)
    least_kept, least_reduced = counts if is_general else (0, 0)
    idle = [(1, (0,) * len(strides))]
    return (
        idle * (max(least_kept, 1) - len(kept)) + kept,
        idle * (max(least_reduced, bool(section.reductions)) - len(reduced)) + reduced,
    )


def _memory_order(shape: Shape, operands: Sequence[Shape]) -> list[int]:
    """The axes worth a loop, in the order that most of the operands have them in memory."""
    axes = [axis for axis, size in enumerate(shape) if size != 1]
    unbroadcast = [strides for strides in operands if all(strides[axis] for axis in axes)]
    votes = dict.fromkeys(axes, 0)
    for strides in unbroadcast:
        for place, axis in enumerate(sorted(axes, key=lambda axis: -abs(strides[axis]))):
            votes[axis] += place
    return sorted(axes, key=votes.__getitem__)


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


def letters(alphabet: str, count: int) -> list[str]:
    """i, j, k and so on, and after those ii, jj, kk."""
    return [alphabet[at % len(alphabet)] * (1 + at // len(alphabet)) for at in range(count)]


def _access(
    section: Section, names: Names, operand: Operand, steps: dict[str, int], general: list[str]
) -> tuple[Access, dict[str, int]]:
    """Also returns the numbers that it holds by name."""
    numbers: dict[str, int] = {}
    start: Number = 0
    if isinstance(operand, Value):
        is_place = any(is_gather(node) and node.output is operand for node in section.nodes)
        value = names.values[operand] + "_place" * is_place
        array = names.arrays[operand] if operand in section.loads else ""
        name = array or value
    else:
        value = names.values[operand.value]
        array = name = names.arrays[operand.output]
        if operand.value is not operand.output:
            name = f"piece_{section.stores.index(operand)}"
            start = f"{name}_start"
            numbers[start] = operand.offset

    access, strides = access_along(name, value, steps, general)
    return access._replace(array=array, start=start), numbers | strides


def access_along(
    name: str, value: str, steps: dict[str, int], general: Container[str] = ()
) -> tuple[Access, dict[str, int]]:
    numbers: dict[str, int] = {}
    strides: dict[str, Number] = {}
    for dimension, step in steps.items():
        if dimension in general or step not in (0, 1):
            strides[dimension] = stride = f"{name}_stride_{dimension}"
            numbers[stride] = step
        elif step:
            strides[dimension] = step
    return Access(name, name, value, 0, tuple(strides.items())), numbers


def operation_of(node: Node, names: Names) -> Operation:
    dtype, inputs = node.output.type.dtype, tuple(names.values[value] for value in node.inputs)
    number = np.asarray(node.attributes["value"], dtype).tobytes() if node.kind is CONSTANT else b""
    return Operation(names.values[node.output], node.kind, dtype, inputs, number)


def _gather(node: Node, names: Names, numbers: dict[str, int]) -> list[Operation]:
    """Its place and itself. It adds the size and the stride of its axis to the numbers."""
    (table, indices), axis, name = node.inputs, node.attributes["axis"], names.values[node.output]
    numbers |= {f"{name}_size": table.type.shape[axis], f"{name}_step": table.type.strides[axis]}
    place = Operation(f"{name}_place", "iota", np.dtype(np.int64))
    inputs = (names.values[indices], place.name)
    return [place, Operation(name, node.kind, table.type.dtype, inputs, table=names.arrays[table])]


def _passes(
    section: Section, operations: list[Operation], accesses: dict[Operand, Access]
) -> tuple[tuple[Pass, ...], tuple[Access, ...]]:
    """The passes over a row, and the stores that come after them."""
    if not section.reductions:
        return (), tuple(accesses[store] for store in section.stores)
    rows = row_shape(section.reductions[0])
    of_rows = [accesses[store] for store in section.stores if store.value.type.shape == rows]
    of_elements = [accesses[store] for store in section.stores if accesses[store] not in of_rows]
    return in_passes(operations, of_elements), tuple(of_rows)
