"""The naive nest of a section with products. passes/spaces.py has named its dimensions.

for i in range(512):                   kept: i, j, k ...     reduced: r, s ...
    for j in range(3072):              contracted: p, q      free: x, y, z
        matmul_2 = 0
        for p in range(768):
            matmul_2 += in_0[i, p] * in_1[p, j]
        out_0[i, j] = tanh(matmul_2)
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from minifuser.ir import Node, Value
from minifuser.loops.axes import Axis, Dimension, Kind, limit_for
from minifuser.loops.naive import Names, access_along, collapse, letters, operation_of
from minifuser.loops.nest import Nest
from minifuser.loops.operations import Access, Operation
from minifuser.loops.row_passes import in_passes
from minifuser.loops.sections import Section
from minifuser.passes.options import Target
from minifuser.passes.spaces import Dimensions, Labels, Space, dimensions

_LETTERS: dict[Kind, str] = {"kept": "ijklmn", "reduced": "rstu", "free": "xyz", "contracted": "pq"}


class _Operand(NamedTuple):
    """An array, as one op reads or writes it. In `a @ a`, one array is two operands."""

    value: Value
    labels: Labels

    def stride(self, dimension: int) -> int:
        return dict(zip(self.labels, self.value.type.strides, strict=True)).get(dimension, 0)


def naive_product_nest(section: Section, names: Names, target: Target, is_in_place: bool) -> Nest:
    space = section.space
    assert space is not None
    reads = {node: [*map(_Operand, node.inputs, space.operands[node])] for node in section.nodes}
    loads = [*dict.fromkeys(x for each in reads.values() for x in each if x.value in section.loads)]
    counters, stores = (
        [_Operand(value, space.results[value]) for value in values]
        for values in (
            [node.output for node in section.nodes if node.kind == "iota"],
            [store.output for store in section.stores],
        )
    )
    operands = [*loads, *counters, *stores]
    loops = _loops(space, operands, stores)

    numbers = {f"size_{loop.name}": loop.size for loop in loops}
    value_names = {each: names.values[each.value] for each in operands}
    accesses: list[Access] = []
    for at, each in enumerate(operands):
        array = "" if len(loads) <= at < len(loads) + len(counters) else names.arrays[each.value]
        earlier = sum(other.value is each.value for other in loads[:at]) * (at < len(loads))
        suffix = f"_{earlier + 1}" * bool(earlier)
        value_names[each] += suffix
        steps = {loop.name: loop.strides[at] for loop in loops}
        access, named = access_along(
            (array or value_names[each]) + suffix, value_names[each], steps
        )
        accesses.append(access._replace(array=array))
        numbers |= named

    def operation(node: Node) -> Operation:
        inputs = tuple(value_names.get(each) or names.values[each.value] for each in reads[node])
        own = (loop.name for loop in loops if loop.of == ("contracted", space.sources.get(node)))
        return operation_of(node, names)._replace(inputs=inputs, contracts=tuple(own))

    operations = (
        *(Operation(value_names[each], "load", each.value.type.dtype) for each in loads),
        *map(operation, section.nodes),
    )
    stored = dict(zip(stores, accesses[-len(stores) :], strict=True))
    elements = [stored[each] for each in stores if dimensions(each.labels) & space.reduced]
    wide = [n for n in space.reductions if dimensions(space.results[n.output]) & space.free]
    apart = [names.values[node.output] for node in wide]
    return Nest(
        tuple(Axis(x.name, _dimension(x)) for x in loops),
        operations,
        tuple(accesses[: -len(stores)]),
        in_passes(operations, elements, apart) if space.reductions else (),
        tuple(each for each in stored.values() if each not in elements),
        _reduces_innermost(space, loads),
        is_in_place,
        target,
        numbers=numbers,
        types={name: value.type for value, name in names.arrays.items()},
    )


class _Loop(NamedTuple):
    name: str
    of: tuple[Kind, Dimensions]  # The dimensions that go together, and what they are for.
    size: int
    strides: tuple[int, ...]


def _dimension(loop: _Loop) -> Dimension:
    """A free dimension has an accumulator for each index, so even the naive nest needs a limit."""
    most = limit_for(loop.size) if loop.of[0] == "free" else None
    return Dimension(loop.name, loop.of[0], f"size_{loop.name}", most)


def _loops(space: Space, operands: Sequence[_Operand], stores: Sequence[_Operand]) -> list[_Loop]:
    """Only dimensions that every op has or lacks together may collapse into one loop."""
    families: list[tuple[Kind, Dimensions]] = [("kept", space.kept)]
    families += [("reduced", space.reduced)] * bool(space.reductions)
    families += [("free", frozenset([each])) for each in sorted(space.free)]
    families += [("contracted", each) for each in dict.fromkeys(space.sources.values())]
    loops: list[_Loop] = []
    for kind, family in families:
        voters = stores[:1] if kind == "kept" else operands
        order = sorted(family, key=lambda at: (-sum(abs(x.stride(at)) for x in voters), at))
        steps = [(space.sizes[at], tuple(each.stride(at) for each in operands)) for at in order]
        for size, strides in collapse(steps) or [(1, (0,) * len(operands))]:
            name = letters(_LETTERS[kind], 1 + sum(loop.of[0] == kind for loop in loops))[-1]
            loops.append(_Loop(name, (kind, family), size, strides))
    return loops


def _reduces_innermost(space: Space, loads: Sequence[_Operand]) -> bool:
    """The largest array that lies along the rows decides."""
    along_rows = [each for each in loads if dimensions(each.labels) & space.reduced]
    if not along_rows or not space.kept:
        return bool(space.reductions)
    largest = max(along_rows, key=lambda each: each.value.type.nbytes)
    moving = [at for at in dimensions(largest.labels) if largest.stride(at)]
    # In a window, two axes have one stride. The longer fills more lanes.
    moving.sort(key=lambda at: (abs(largest.stride(at)), -space.sizes[at], at))
    return bool(moving) and moving[0] in space.reduced
