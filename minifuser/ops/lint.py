"""Check that a graph makes sense, and say where it does not."""

from __future__ import annotations

from itertools import compress

from minifuser.errors import LintError, MinifuserError
from minifuser.ir import AttributeKind, Attributes, Graph, Node, Value
from minifuser.ir.parser import parse_unchecked
from minifuser.ir.symbol import CALL_FUNCTION, CONSTANT, FUSED_CONCAT, FUSION_GROUP, GRADIENT
from minifuser.ir.types import DTYPE_NAMES
from minifuser.ops.library import read_arguments
from minifuser.ops.promotion import promotion_kind
from minifuser.ops.record import Op, Role
from minifuser.ops.table import lookup


def parse(text: str) -> Graph:
    """Read IR text, as `str(graph)` writes it, and lint it."""
    graph = parse_unchecked(text)
    lint(graph)
    return graph


def lint(graph: Graph) -> None:
    """Check definition before use, unique names, arity, attributes, types and subgraphs."""
    defined: dict[str, Value] = {}
    _define(graph.inputs, defined)
    for node in graph.nodes:
        try:
            _check_defined(node.inputs, defined)
            _define(node.outputs, defined)
            _check_node(node)
        except (MinifuserError, ValueError, TypeError, OverflowError) as problem:
            raise node_error(node, problem) from None
    _check_defined(graph.outputs, defined, verb="returned")


def node_error(node: Node, problem: object) -> LintError:
    place = f"{node.origin}: " if node.origin else ""
    return LintError(f"{place}{problem}\n  in {node!r}")


def check_signature(op: Op, operand_count: int, attributes: Attributes) -> None:
    usage = "".join(f"; it has {key}=..." for key in op.attributes)
    if op.arity not in (None, operand_count):
        raise LintError(f"{op.name} takes {op.arity} operand(s), not {operand_count}{usage}")
    for key in attributes:
        if key not in op.attributes:
            raise LintError(f"{op.name} has no attribute '{key}'{usage}")
    for name, kind in op.attributes.items():
        if name not in attributes and name not in op.optional:
            raise LintError(f"{op.name} needs the attribute '{name}'")
        if name in attributes and kind:
            attributes.read(name, kind)


def _define(values: tuple[Value, ...], defined: dict[str, Value]) -> None:
    for value in values:
        if value.name in defined:
            raise LintError(f"{value} is defined twice")
        defined[value.name] = value


def _check_defined(
    values: tuple[Value, ...], defined: dict[str, Value], verb: str = "used"
) -> None:
    for value in values:
        if defined.get(value.name) is not value:
            raise LintError(f"{value} is {verb} before it is defined in this graph")


def _check_node(node: Node) -> None:
    op = lookup(node.kind)
    check_signature(op, len(node.inputs), node.attributes)
    if node.kind is FUSION_GROUP:
        _check_group(node)
    elif node.kind is GRADIENT:
        _check_gradient(node)
    elif node.kind is CALL_FUNCTION:
        pass  # Only running it gives its results their types.
    elif op.infer is None:
        read_arguments(node.attributes["arguments"], node.inputs)
        if not node.outputs or not all(value.known_type for value in node.outputs):
            raise LintError("a library call must declare the type of each result")
    elif len(node.outputs) != 1:
        raise LintError(f"{op.name} has 1 result, not {len(node.outputs)}")
    else:
        if node.kind is CONSTANT:
            _check_constant(node.attributes)
        if all(value.known_type for value in (*node.inputs, node.output)):
            _check_type(node, op)


def _check_constant(attributes: Attributes) -> None:
    if attributes.kind_of("value") not in (AttributeKind.INT, AttributeKind.FLOAT):
        dtype = attributes.read("value", AttributeKind.ARRAY).dtype
        if dtype not in DTYPE_NAMES:
            raise LintError(f"a constant cannot have the dtype {dtype}")


def _check_type(node: Node, op: Op) -> None:
    assert op.infer is not None
    types, declared = [value.type for value in node.inputs], node.output.type
    expected = op.infer(*types, **node.attributes.as_dict())
    if op.promote and any(each.weak for each in types):
        expected = expected.packed(op.promote(*map(promotion_kind, node.inputs))[-1])
    if declared.brief() != expected.brief():
        raise LintError(f"the result is {expected.brief()}, but is declared {declared.brief()}")
    # A view's strides follow from its operand's. A new array may put its axes in any order.
    if op.role is Role.VIEW and declared != expected:
        raise LintError(f"this view is {expected}, but is declared {declared}")
    if op.role is not Role.VIEW and not declared.is_dense:
        raise LintError(f"a new array has no gaps, so it cannot be {declared}")


def _check_gradient(node: Node) -> None:
    forward, marks = node.subgraph, node.attributes["requires_grad"]
    lint(forward)
    if len(marks) != len(forward.inputs):
        raise LintError("requires_grad needs a 0 or a 1 for each input of the subgraph")
    if not all(value.known_type for value in forward.producers) or any(
        each.kind in (FUSION_GROUP, FUSED_CONCAT, CALL_FUNCTION) for each in forward.nodes
    ):
        raise LintError("the subgraph must have all its types, and not be fused")
    wanted = list(compress(forward.inputs, marks))
    if any(value.type.dtype.kind != "f" or value.type.weak for value in wanted):
        raise LintError("only arrays of floats have gradients")
    for outer, inner in ((node.inputs, forward.inputs + forward.outputs), (node.outputs, wanted)):
        found, expected = ([value.type.brief() for value in side] for side in (outer, inner))
        if found != expected:
            raise LintError(f"its subgraph asks for {expected}, not {found}")
    if not all(value.type.is_dense for value in node.outputs):
        raise LintError("a gradient is a new array, and has no gaps")


def _check_group(node: Node) -> None:
    subgraph = node.subgraph
    lint(subgraph)
    sides = (("inputs", node.inputs, subgraph.inputs), ("results", node.outputs, subgraph.outputs))
    for side, outer, inner in sides:
        if len(outer) != len(inner):
            raise LintError(f"the group has {len(outer)} {side}, but its subgraph {len(inner)}")
        for outside, inside in zip(outer, inner, strict=True):
            if outside.known_type and inside.known_type and outside.type != inside.type:
                raise LintError(f"{outside} is {outside.type}, but {inside.type} in the subgraph")
