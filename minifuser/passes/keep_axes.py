"""Keep the axes of a reduction for as long as possible, so that `keepdims` makes no difference.

    %s : f32[8,1] = sum[axes=[1]](%x)            %s : f32[8,1] = sum[axes=[1]](%x)
    %t : f32[8] = reshape[shape=[8]](%s)    ->   %l : f32[8,1] = log(%s)
    %y : f32[8] = log(%t)                        %y : f32[8] = reshape[shape=[8]](%l)

A view between two ops keeps them in different kernels. Here the squeeze moves to the end, where it
costs nothing, or meets a `[:, None]` and cancels.
"""

from __future__ import annotations

from minifuser.ir import Graph, Node, Value
from minifuser.ir.types import Shape, padded
from minifuser.ops.record import Role
from minifuser.ops.table import role_of
from minifuser.ops.views import follow_unit_reshape, only_unit_axes_differ
from minifuser.passes.decisions import PassResult
from minifuser.passes.rewriter import Rewriter, rewrite


def keep_axes(graph: Graph) -> PassResult:
    reduced = _reduced_values(graph)

    def rule(rewriter: Rewriter, node: Node, inputs: list[Value]) -> Value | None:
        sources = [
            _before_squeeze(rewriter, new) if old in reduced else new
            for old, new in zip(node.inputs, inputs, strict=True)
        ]
        if sources == inputs:
            return None
        if node.kind == "reshape":
            rewriter.report(node, "merged_views", f"{node.output} takes in the squeeze before it.")
            return rewriter.reshape(sources[0], node.output.type.shape)
        if role_of(node) is not Role.ELEMENTWISE:
            return None
        for squeezed, source in zip(inputs, sources, strict=True):
            if source is not squeezed and squeezed.type.shape == node.output.type.shape:
                return _compute_then_squeeze(rewriter, node, inputs, source.type.shape)
        return _broadcast_unsqueezed(rewriter, node, inputs, sources)

    return rewrite(graph, rule)


def _reduced_values(graph: Graph) -> set[Value]:
    """The values with one element for each row of some reduction."""
    reduced: set[Value] = set()
    for node in graph.nodes:
        role, shape = role_of(node), node.outputs[0].type.shape
        passes_rows_on = (role is Role.ELEMENTWISE or node.kind == "reshape") and any(
            value in reduced and only_unit_axes_differ(value.type.shape, shape)
            for value in node.inputs
        )
        if role is Role.REDUCTION or passes_rows_on:
            reduced.add(node.output)
    return reduced


def _before_squeeze(rewriter: Rewriter, value: Value) -> Value:
    node = rewriter.producers.get(value)
    if node is None or node.kind != "reshape":
        return value
    (source,) = node.inputs
    return source if only_unit_axes_differ(source.type.shape, value.type.shape) else value


def _compute_then_squeeze(
    rewriter: Rewriter, node: Node, inputs: list[Value], kept: Shape
) -> Value:
    shape = node.output.type.shape
    operands = []
    for operand in inputs:
        source = _before_squeeze(rewriter, operand)
        wanted = follow_unit_reshape(operand.type.shape, shape, kept)
        is_scalar = source.type.rank == 0 and operand.type.rank == 0
        operands.append(source if is_scalar else rewriter.reshape(source, wanted))
    rewriter.report(node, "kept_axes", f"{node.output} is computed before the squeeze, not after.")
    return rewriter.reshape(rewriter.emit(node.kind, *operands, **node.attributes.as_dict()), shape)


def _broadcast_unsqueezed(
    rewriter: Rewriter, node: Node, inputs: list[Value], sources: list[Value]
) -> Value | None:
    """`x - x.mean(axis=0)` squeezes an axis that broadcasting then puts back."""
    rank = node.output.type.rank
    operands = [
        _moved_to(rewriter, source, padded(value.type.shape, rank))
        if source is not value and source.type.rank == rank
        else value
        for value, source in zip(inputs, sources, strict=True)
    ]
    if operands == inputs:
        return None
    rewriter.report(node, "kept_axes", f"{node.output} reads a reduction without its squeeze.")
    return rewriter.emit(node.kind, *operands, type=node.output.type, **node.attributes.as_dict())


def _moved_to(rewriter: Rewriter, value: Value, shape: Shape) -> Value:
    """Move unit axes by a transpose, as in `x.T - x.max(axis=1)`: that can be lifted later."""
    units = (axis for axis, size in enumerate(value.type.shape) if size == 1)
    others = (axis for axis, size in enumerate(value.type.shape) if size != 1)
    return rewriter.transpose(value, [next(units if size == 1 else others) for size in shape])
