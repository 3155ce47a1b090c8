"""The algebra behind view lifting: what a chain of views asks of each operand of an op."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from minifuser.ir import Graph, TensorType, Value
from minifuser.ir.types import Shape, padded
from minifuser.ops.record import Role
from minifuser.ops.table import role_of
from minifuser.ops.views import (
    View,
    broadcasting,
    follow_unit_reshape,
    only_unit_axes_differ,
    reshaping,
    slicing,
)
from minifuser.passes.rewriter import view_of

Chain = tuple[View, ...]


class Footprint(NamedTuple):
    """Which elements of an array a chain shows. Chains with equal footprints are the same view."""

    offset: int
    type: TensorType


def footprint(source: TensorType, chain: Chain) -> Footprint:
    """Raises ValueError if the chain holds a reshape that the strides cannot express."""
    offset = 0
    for view in chain:
        if view.kind == "slice":
            offset += sum(
                a * b for a, b in zip(view.attributes["start"], source.strides, strict=True)
            )
        source = view.type_from(source)
    return Footprint(offset, source)


def chain_to(graph: Graph, value: Value) -> tuple[Value, Chain]:
    """The array whose memory a value shows, and the views that lead from there to the value."""
    views = []
    while (node := graph.producers.get(value)) and role_of(node) is Role.VIEW:
        views.append(view_of(node))
        value = node.inputs[0]
    return value, tuple(reversed(views))


def joined(first: Chain, second: Chain) -> Chain:
    """One chain after the other, with neighbours of one kind merged."""
    chain = list(first)
    for view in second:
        both = chain[-1].then(view) if chain else None
        if both:
            chain.pop()
        chain.append(both or view)
    return tuple(chain)


def through_elementwise(chain: Chain, result: TensorType, operand: TensorType) -> Chain:
    """The chain on an operand, which may be smaller than the result and broadcast to it."""
    if operand.rank == 0 and result.rank > 0:
        return ()
    pushed: list[View] = []
    shapes = TensorType.make(result.dtype, result.shape)  # Its strides do not matter here.
    for view in chain:
        for step in _for_smaller_operand(view, shapes.shape, operand.shape):
            pushed.append(step)
            operand = step.type_from(operand)
        shapes = TensorType.make(result.dtype, view.type_from(shapes).shape)
    return joined((), tuple(pushed))


def _for_smaller_operand(view: View, full: Shape, own: Shape) -> list[View]:
    if own == full or view.kind == "broadcast":
        return [view]
    if view.kind == "transpose":
        return [view] if len(own) == len(full) else [reshaping(padded(own, len(full))), view]
    if view.kind == "slice":
        # An axis along which the operand is broadcast is not sliced.
        start, shape, step = (view.attributes[key] for key in ("start", "shape", "step"))
        axes = [
            (start[axis], shape[axis], step[axis]) if own[axis] == full[axis] else (0, 1, 1)
            for axis in range(-len(own), 0)
        ]
        return [slicing(*zip(*axes, strict=True))] if axes else []
    if only_unit_axes_differ(full, view.attributes["shape"]):
        return [reshaping(follow_unit_reshape(own, full, view.attributes["shape"]))]
    return [broadcasting(full), view]


def through_concatenation(
    view: View, axis: int, pieces: Sequence[Value]
) -> Iterator[tuple[Value, View]]:
    """The pieces that a forward slice touches, each with the slice of it that is wanted."""
    start, shape, step = (view.attributes[key] for key in ("start", "shape", "step"))
    wanted = range(start[axis], start[axis] + shape[axis] * step[axis], step[axis])
    begin = 0
    for piece in pieces:
        end = begin + piece.type.shape[axis]
        if inside := wanted[bisect_left(wanted, begin) : bisect_left(wanted, end)]:
            first = (*start[:axis], inside[0] - begin, *start[axis + 1 :])
            yield piece, slicing(first, (*shape[:axis], len(inside), *shape[axis + 1 :]), step)
        begin = end
