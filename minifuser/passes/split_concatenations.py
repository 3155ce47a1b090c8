"""Do elementwise work on the pieces of a concatenation, and join the results instead.

    %c = concatenate(%a, %b)              %y.1 = add(%a, slice(%x))
    %y = add(%c, %x)              ->      %y.2 = add(%b, slice(%x))
                                          %y = concatenate(%y.1, %y.2)

A concatenation is only stores, so nothing can follow it in a kernel. Moved to the end, it lets
`np.roll(x, 1) + x` be one kernel, and the rolled array never exists.
"""

from __future__ import annotations

import math
from itertools import pairwise

from minifuser.ir import Graph, Node, Value
from minifuser.ir.types import Shape
from minifuser.ops.record import Role
from minifuser.ops.table import role_of
from minifuser.ops.views import slicing
from minifuser.passes.dead_code import remove_dead_code
from minifuser.passes.decisions import PassResult
from minifuser.passes.rewriter import Rewriter, rewrite
from minifuser.passes.view_chains import through_elementwise

# Each part gets a copy of the op. Rolling both ways along two axes makes 9 parts.
MAX_PARTS = 12

Box = tuple[range, ...]  # A part of an array: for each axis, the indices that it covers.


def split_concatenations(graph: Graph) -> PassResult:
    splittable = _splittable_ops(graph)

    def can_vanish(value: Value) -> bool:
        return all(
            user in splittable and user.output.type.shape == value.type.shape
            for user in graph.users[value]
        )

    def rule(rewriter: Rewriter, node: Node, inputs: list[Value]) -> Value | None:
        if node not in splittable:
            return None
        joined = [
            new
            for old, new in zip(node.inputs, inputs, strict=True)
            if _concatenation(rewriter, new) and can_vanish(old)
        ]
        cuts = _cuts(rewriter, joined, node.output.type.shape)
        parts = math.prod(len(each) - 1 for each in cuts)
        if not 1 < parts <= MAX_PARTS:
            return None
        sentence = f"{node.output} is computed in {parts} parts, before they are joined."
        rewriter.report(node, "split", sentence)
        return _by_parts(rewriter, node, inputs, joined, cuts, ())

    split, decisions = rewrite(graph, rule)
    return PassResult(remove_dead_code(split).graph if decisions else split, decisions)


def _splittable_ops(graph: Graph) -> set[Node]:
    """In `exp(concatenate(...)).sum()` the `exp` stays whole, to share the sum's kernel."""
    reduced: set[Value] = set()
    splittable = set()
    for node in reversed(graph.nodes):
        role = role_of(node)
        if role is Role.REDUCTION or (role is Role.ELEMENTWISE and node.output in reduced):
            reduced.update(node.inputs)
        elif role is Role.ELEMENTWISE and node.output.type.size:
            splittable.add(node)
    return splittable


def _concatenation(rewriter: Rewriter, value: Value) -> Node | None:
    node = rewriter.producers.get(value)
    return node if node and role_of(node) is Role.CONCAT else None


def _cuts(rewriter: Rewriter, joined: list[Value], shape: Shape) -> list[list[int]]:
    """For each axis, every index at which a piece starts or ends."""
    cuts = [{0, size} for size in shape]
    pending = [(value, (0,) * len(shape)) for value in joined]
    while pending and sum(map(len, cuts)) <= 2 * len(shape) + MAX_PARTS:
        value, start = pending.pop()
        if node := _concatenation(rewriter, value):
            axis = node.attributes["axis"]
            for piece in node.inputs:
                cuts[axis].add(start[axis])
                pending.append((piece, start))
                start = (*start[:axis], start[axis] + piece.type.shape[axis], *start[axis + 1 :])
    return [sorted(each) for each in cuts]


def _by_parts(
    rewriter: Rewriter,
    node: Node,
    inputs: list[Value],
    joined: list[Value],
    cuts: list[list[int]],
    box: Box,
) -> Value:
    """The op's result in a box, of which only the first axes are chosen so far."""
    axis, whole = len(box), node.output.type
    if axis == whole.rank:
        operands = [
            _inside_piece(rewriter, each, box)
            if each in joined
            else _part(rewriter, node, each, box)
            for each in inputs
        ]
        return rewriter.emit(node.kind, *operands, name=node.name, **node.attributes.as_dict())
    parts = [
        _by_parts(rewriter, node, inputs, joined, cuts, (*box, range(*ends)))
        for ends in pairwise(cuts[axis])
    ]
    if len(parts) == 1:
        return parts[0]
    is_outermost = tuple(map(len, box)) == whole.shape[:axis]
    return rewriter.emit("concatenate", *parts, axis=axis, type=whole if is_outermost else None)


def _inside_piece(rewriter: Rewriter, value: Value, box: Box) -> Value:
    """The box crosses no cut, so it lies within one piece."""
    while node := _concatenation(rewriter, value):
        axis = node.attributes["axis"]
        start = box[axis].start
        for value in node.inputs:
            if start < value.type.shape[axis]:
                break
            start -= value.type.shape[axis]
        box = (*box[:axis], range(start, start + len(box[axis])), *box[axis + 1 :])
    return rewriter.slice(value, *_as_slice(box))


def _part(rewriter: Rewriter, node: Node, operand: Value, box: Box) -> Value:
    for view in through_elementwise((slicing(*_as_slice(box)),), node.output.type, operand.type):
        operand = rewriter.view(operand, view)
    return operand


def _as_slice(box: Box) -> tuple[Shape, Shape, Shape]:
    return tuple(each.start for each in box), tuple(map(len, box)), (1,) * len(box)
