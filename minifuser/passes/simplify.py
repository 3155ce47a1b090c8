"""Drop work that changes nothing, bit for bit.

    %t = transpose[axes=[1,0]](%x)
    %u = transpose[axes=[1,0]](%t)    ->    %y = tanh(%x)
    %v = mul(%u, %one)
    %y = tanh(%v)

Much of school algebra is false in floating point, and is not here: `x * 0` is NaN for an infinite
x, `x - x` likewise, and `x + 0.0` turns -0.0 into 0.0.
"""

from __future__ import annotations

import numpy as np

from minifuser.ir import Graph, Node, Value
from minifuser.ir.types import padded
from minifuser.ops.layouts import broadcast_shape
from minifuser.ops.record import Role
from minifuser.ops.table import is_literal, lookup, role_of
from minifuser.passes.decisions import PassResult
from minifuser.passes.patches import read_patches_in_place
from minifuser.passes.rewriter import Rewriter, rewrite, view_of

# For each op: the constant that changes nothing, and which operands it may be.
_NEUTRAL = {"add": (-0.0, (0, 1)), "sub": (0.0, (1,)), "mul": (1, (0, 1)), "div": (1, (1,))}
_SEEN_THROUGH = ("copy", "broadcast")
# A look-up moves above its table's ops if the table has this many times the elements that it picks.
_FEW_OF_TABLE = 8
_LOOK_UP_DEPTH = 3  # It moves above at most this many, since each of their operands gets a look-up.


def simplify(graph: Graph) -> PassResult:
    return rewrite(graph, _simplify)


def _simplify(rewriter: Rewriter, node: Node, inputs: list[Value]) -> Value | None:
    for rule in _RULES.get(lookup(node.kind).role, ()):
        if result := rule(rewriter, node, inputs):
            return result
    return None


def _neutral_operand(rewriter: Rewriter, node: Node, inputs: list[Value]) -> Value | None:
    dtype = node.output.type.dtype
    if node.kind not in _NEUTRAL or dtype.kind not in "iuf":
        return None
    neutral, positions = _NEUTRAL[node.kind]
    for position in positions:
        source, other = rewriter.producers.get(inputs[position]), inputs[1 - position]
        if source and is_literal(source):
            constant = source.attributes["value"]
            if constant.tobytes() == np.array(neutral, dtype).tobytes():  # 0.0 == -0.0, so bits.
                sentence = f"{node.output} is {other}: {node.kind} with {constant} changes nothing."
                rewriter.report(node, "neutral_operand", sentence)
                return other
    return None


def _undone(rewriter: Rewriter, node: Node, inputs: list[Value]) -> Value | None:
    """`-(-x)` is `x`, and so is `~~x`."""
    source = rewriter.producers.get(inputs[0]) if node.kind in ("neg", "invert") else None
    if source is None or source.kind != node.kind:
        return None
    rewriter.report(node, "undone", f"{node.output} undoes {source.output}.")
    return source.inputs[0]


def _needless_copy(rewriter: Rewriter, node: Node, inputs: list[Value]) -> Value | None:
    if node.kind != "copy" or inputs[0].type != node.output.type:
        return None
    if node.output in rewriter.old.outputs:
        return None
    sentence = f"{node.output} is {inputs[0]}: values never change, so nothing needs a copy."
    rewriter.report(node, "needless_copy", sentence)
    return inputs[0]


def _spent_mark(rewriter: Rewriter, node: Node, inputs: list[Value]) -> Value | None:
    """`detach(x)` is `x`. It and `with_slope` only guide `differentiate`, which has run by now."""
    is_mark = node.kind in ("detach", "with_slope")
    if not is_mark or inputs[0].type.brief() != node.output.type.brief():
        return None
    sentence = f"{node.output} is {inputs[0]}: {node.kind} matters only to gradients."
    rewriter.report(node, "spent_mark", sentence)
    return inputs[0]


def _read_sources(rewriter: Rewriter, node: Node, inputs: list[Value]) -> Value | None:
    """An elementwise op broadcasts by itself and reads any layout, so `x + zeros(n)` is `x + 0`."""
    sources = list(inputs)
    for position in range(len(sources)):
        while (maker := rewriter.producers.get(sources[position])) and maker.kind in _SEEN_THROUGH:
            trial = [*sources[:position], maker.inputs[0], *sources[position + 1 :]]
            if broadcast_shape(*(value.type.shape for value in trial)) != node.output.type.shape:
                break
            sources = trial
    if sources == inputs:
        return None
    rewriter.report(node, "read_source", f"{node.output} reads past a copy or a broadcast.")
    return rewriter.emit(node.kind, *sources, type=node.output.type, **node.attributes.as_dict())


def _merged_views(rewriter: Rewriter, node: Node, inputs: list[Value]) -> Value | None:
    source = rewriter.producers.get(inputs[0])
    if source is None or source.kind != node.kind:
        return None
    both = view_of(source).then(view_of(node))
    assert both is not None
    result = rewriter.view(source.inputs[0], both)
    outcome = "cancel out" if result is source.inputs[0] else f"make one {node.kind}"
    rewriter.report(node, "merged_views", f"{source.output} and {node.output} {outcome}.")
    return result


def _reshaped_iota(rewriter: Rewriter, node: Node, inputs: list[Value]) -> Value | None:
    source = rewriter.producers.get(inputs[0])
    if node.kind != "reshape" or source is None or source.kind != "iota":
        return None
    rewriter.report(node, "reshaped_iota", f"{node.output} counts in its own shape.")
    return rewriter.emit("iota", shape=node.output.type.shape)


def _fewer_pieces(rewriter: Rewriter, node: Node, inputs: list[Value]) -> Value | None:
    pieces = [piece for piece in inputs if piece.type.size] or inputs
    if len(pieces) == 1:
        rewriter.report(node, "single_piece", f"{node.output} is its only piece, {pieces[0]}.")
        return pieces[0]
    if len(pieces) == len(inputs):
        return None
    rewriter.report(node, "empty_piece", f"{node.output} loses its empty pieces.")
    return rewriter.emit(node.kind, *pieces, type=node.output.type, **node.attributes.as_dict())


def _look_up_first(rewriter: Rewriter, node: Node, inputs: list[Value]) -> Value | None:
    """`(x - m)[i]` is `x[i] - m[i]`. For a few `i`, that spares storing the table."""
    (table, indices), axis = inputs, node.attributes["axis"]

    def looked_up(value: Value, depth: int) -> Value:
        shape = padded(value.type.shape, table.type.rank)
        if shape[axis] == 1:
            return value
        if depth and _is_computed(rewriter, value):
            maker = rewriter.producers[value]
            operands = [looked_up(each, depth - 1) for each in maker.inputs]
            return rewriter.emit(maker.kind, *operands, **maker.attributes.as_dict())
        return rewriter.emit("gather", rewriter.reshape(value, shape), indices, axis=axis)

    is_few = node.output.type.size * _FEW_OF_TABLE <= table.type.size
    if not (is_few and table.type.shape[axis] > 1 and _is_computed(rewriter, table)):
        return None
    rewriter.report(
        node, "look_up_first", f"{node.output} is computed, and not taken from {table}."
    )
    result = looked_up(table, _LOOK_UP_DEPTH)
    return result if result.type == node.output.type else rewriter.copy(result, node.output.type)


def _is_computed(rewriter: Rewriter, value: Value) -> bool:
    maker = rewriter.producers.get(value)
    return maker is not None and role_of(maker) is Role.ELEMENTWISE and bool(maker.inputs)


_RULES = {
    Role.ELEMENTWISE: (_neutral_operand, _undone, _needless_copy, _spent_mark, _read_sources),
    Role.VIEW: (_merged_views, _reshaped_iota),
    Role.CONCAT: (_fewer_pieces,),
    Role.GATHER: (_look_up_first,),
    Role.PRODUCT: (read_patches_in_place,),
}
