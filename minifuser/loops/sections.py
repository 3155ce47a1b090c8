"""Split a fusion group into sections: the loops of its kernel.

Everything stored with one shape is computed in one loop, so most kernels have a single section.
The pieces of a concatenation may differ in shape, and then each shape has its own.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass

from minifuser.ir import Graph, Node, Value
from minifuser.ir.types import Shape
from minifuser.ops.record import Role
from minifuser.ops.table import is_gather, is_product, lookup
from minifuser.passes.spaces import Space, space_of


@dataclass(frozen=True)
class Store:
    """`value` goes into the array `output`, starting `offset` elements in."""

    value: Value
    output: Value
    offset: int


@dataclass(frozen=True)
class Section:
    shape: Shape  # What it loops over.
    reduced_axes: Shape
    reductions: tuple[Node, ...]  # And scans.
    loads: tuple[Value, ...]
    nodes: tuple[Node, ...]
    stores: tuple[Store, ...]
    space: Space | None = None  # With products, this takes the place of the shape and the axes.


def split_into_sections(
    group: Graph, leave_out: Container[Store] = (), pieces_apart: bool = False
) -> list[Section]:
    """With `pieces_apart`, the sections do not depend on which pieces happen to be of one size."""
    stores = [store for store in _stores(group) if store not in leave_out]
    if any(map(is_product, group.nodes)):
        space = space_of(group.nodes, group.outputs)
        return [Section((), (), space.reductions, *_needed_by(group, stores), (*stores,), space)]
    reductions = tuple(node for node in group.nodes if lookup(node.kind).combiner)
    if reductions:  # The fuser has made sure that they agree, and that every store fits.
        first = reductions[0]
        shape, axes = first.inputs[0].type.shape, first.attributes["axes"]
        return [Section(shape, axes, reductions, *_needed_by(group, stores), tuple(stores))]
    alike: dict[object, list[Store]] = defaultdict(list)
    for store in stores:
        is_apart = pieces_apart and store.value is not store.output
        alike[store if is_apart else store.value.type.shape].append(store)
    return [
        Section(each[0].value.type.shape, (), (), *_needed_by(group, each), tuple(each))
        for each in alike.values()
    ]


def _stores(group: Graph) -> Iterator[Store]:
    """A concatenation computes nothing: its pieces are stored side by side in its result."""
    pending = [Store(output, output, 0) for output in reversed(group.outputs)]
    while pending:
        store = pending.pop()
        node = group.producers.get(store.value)
        if node is None or lookup(node.kind).role is not Role.CONCAT:
            yield store
            continue
        axis, offset, pieces = node.attributes["axis"], store.offset, []
        for piece in node.inputs:
            pieces.append(Store(piece, store.output, offset))
            offset += piece.type.shape[axis] * store.output.type.strides[axis]
        pending += reversed(pieces)


def _needed_by(group: Graph, stores: list[Store]) -> tuple[tuple[Value, ...], tuple[Node, ...]]:
    needed, nodes = {store.value for store in stores}, []
    for node in reversed(group.nodes):
        if node.output in needed:
            # A gather reads its table by itself, so only its indices are loaded.
            needed.update(node.inputs[1:] if is_gather(node) else node.inputs)
            nodes.append(node)
    return tuple(value for value in group.inputs if value in needed), tuple(reversed(nodes))
