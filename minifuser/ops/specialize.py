"""Give a hand-written graph the types of one call's arguments."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from minifuser.errors import LintError, MinifuserError
from minifuser.ir import Graph, Node, TensorType, Value
from minifuser.ir.symbol import CONSTANT, FUSED_CONCAT, FUSION_GROUP
from minifuser.ir.types import DTYPE_NAMES, PLAIN_ARRAYS, PYTHON_SCALARS
from minifuser.ops.contractions import emit_product
from minifuser.ops.emitter import Emitter, renamed
from minifuser.ops.lint import node_error
from minifuser.ops.products import letters_of, read_letters
from minifuser.ops.promotion import Operand, apply_elementwise, convert, promotion_kind
from minifuser.ops.record import Role
from minifuser.ops.table import lookup


def argument_types(graph: Graph, args: Sequence[Any]) -> list[TensorType]:
    """The types of `args`, which must have any dtypes and shapes that the graph declares."""
    if len(args) != len(graph.inputs):
        names = ", ".join(map(str, graph.inputs))
        raise MinifuserError(f"the graph takes {len(graph.inputs)} ({names}), but got {len(args)}")
    types = []
    for value, arg in zip(graph.inputs, args, strict=True):
        is_array = isinstance(arg, np.ndarray | np.generic) and arg.dtype in DTYPE_NAMES
        if not is_array and type(arg) not in PYTHON_SCALARS.values():
            found = getattr(arg, "dtype", type(arg).__name__)
            raise MinifuserError(f"{value} must be a number or an array of numbers, not {found}")
        if isinstance(arg, np.ndarray) and (type(arg) not in PLAIN_ARRAYS or not arg.flags.aligned):
            raise MinifuserError(f"{value} must be a plain, aligned array; pass np.array(x)")
        types.append(TensorType.of(arg))
        if value.known_type and value.type.brief() != types[-1].brief():
            raise MinifuserError(f"{value} must be {value.type.brief()}, not {types[-1].brief()}")
    return types


def specialize(graph: Graph, types: Sequence[TensorType]) -> Graph:
    """Replay the graph on inputs of these types. Fusion groups are opened up on the way."""
    emitter = Emitter()
    inputs = [emitter.value(v.name, type) for v, type in zip(graph.inputs, types, strict=True)]
    names: dict[Value, str] = {}
    outputs = [as_value(emitter, each) for each in _replay(emitter, graph, inputs, names)]
    return renamed(emitter.graph(inputs, outputs), names)


def emit_typed(
    emitter: Emitter, kind: str, operands: Sequence[Operand], attributes: Mapping[str, Any]
) -> Value:
    """Emit one op on typed operands, with any casts and copies that it needs first."""
    op = lookup(kind)
    if op.promote:
        return apply_elementwise(emitter, kind, operands)
    if op.role is Role.HOST:
        return emitter.emit(kind, *(as_value(emitter, each) for each in operands), **attributes)
    values = [convert(emitter, each, np.dtype(promotion_kind(each))) for each in operands]
    if op.role is Role.CONCAT and values:
        dtype = np.result_type(*(value.type.dtype for value in values))
        return emitter.concatenate([emitter.cast(v, dtype) for v in values], **attributes)
    if kind == "reshape":
        return emitter.reshape(values[0], tuple(attributes["shape"]))
    if kind == "matmul":
        a, b = values
        assert op.infer is not None
        layout = op.infer(a.type, b.type, **attributes)
        letters = read_letters(a.type.rank, b.type.rank, **attributes)
        return emit_product(emitter, a, b, letters, layout)
    return emitter.emit(kind, *values, **attributes)


def _replay(
    emitter: Emitter, graph: Graph, inputs: Sequence[Operand], names: dict[Value, str]
) -> list[Operand]:
    new: dict[Value, Operand] = dict(zip(graph.inputs, inputs, strict=True))
    for node in graph.nodes:
        operands = [new[value] for value in node.inputs]
        if node.kind is FUSION_GROUP:
            results = _replay(emitter, node.subgraph, operands, names)
        else:
            emitter.continue_from(node)
            try:
                results = replay_node(emitter, node, operands)
            except (LintError, ValueError, TypeError, OverflowError) as problem:
                raise node_error(node, problem) from None
        for old, result in zip(node.outputs, results, strict=True):
            new[old] = result
            if result in emitter.producers:
                names[result] = old.name
    return [new[value] for value in graph.outputs]


def replay_node(emitter: Emitter, node: Node, operands: list[Operand]) -> list[Operand]:
    if node.kind is CONSTANT and not isinstance(node.attributes["value"], np.ndarray):
        return [node.attributes["value"]]
    if lookup(node.kind).infer is None:  # A library call keeps the types that it declares.
        inputs = [as_value(emitter, operand) for operand in operands]
        outputs = [emitter.value(value.name, value.type) for value in node.outputs]
        return [*emitter.emit_node(node.kind, inputs, outputs, node.attributes).outputs]
    if node.kind == "copy" and (layout := node.output.known_type):  # It may only change layout.
        source = as_value(emitter, operands[0])
        if source.type.brief() == layout.brief():
            return [emitter.copy(source, layout)]
    if node.kind == "matmul" and (layout := node.output.known_type):  # Keep einsum's layout.
        a, b = (as_value(emitter, each) for each in operands)
        if (a.type, b.type) == tuple(value.known_type for value in node.inputs):
            return [emit_product(emitter, a, b, letters_of(node), layout)]
    kind = "concatenate" if node.kind is FUSED_CONCAT else node.kind
    return [emit_typed(emitter, kind, operands, node.attributes.as_dict())]


def as_value(emitter: Emitter, operand: Operand) -> Value:
    """A Python number stays weak, until the array that it meets has a dtype."""
    if isinstance(operand, Value):
        return operand
    return emitter.emit(CONSTANT, name="const", value=operand)
