"""The table of all ops, and the questions that the rest of the compiler asks of it."""

from __future__ import annotations

import difflib
from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from minifuser.errors import LintError
from minifuser.ir import AttributeKind, Graph, Node, TensorType, Value
from minifuser.ir.symbol import CALL_FUNCTION, CONSTANT, FUSED_CONCAT, FUSION_GROUP, GRADIENT
from minifuser.ir.types import DTYPES, DType
from minifuser.ops.elementwise import ELEMENTWISE
from minifuser.ops.gathers import GATHERS
from minifuser.ops.layouts import concatenation_type
from minifuser.ops.library import library_op
from minifuser.ops.products import PRODUCT
from minifuser.ops.record import KERNEL_ROLES, Op, Role
from minifuser.ops.reductions import REDUCTIONS, SCANS
from minifuser.ops.views import VIEWS
from minifuser.parts import replacement_for


def _concatenate_type(*pieces: TensorType, axis: int) -> TensorType:
    rests = {(piece.rank, piece.shape[:axis], piece.shape[axis + 1 :]) for piece in pieces}
    if len(rests) != 1 or not 0 <= axis < pieces[0].rank:
        shapes = " and ".join(str(piece.shape) for piece in pieces) or "nothing"
        raise ValueError(f"cannot concatenate {shapes} along axis {axis}")
    _, before, after = rests.pop()
    shape = (*before, sum(piece.shape[axis] for piece in pieces), *after)
    return concatenation_type(np.result_type(*(piece.dtype for piece in pieces)), shape, pieces)


def _concatenate(*pieces: Any, axis: int) -> Any:
    return np.concatenate(pieces, axis)


def _scalar_type(*operands: TensorType, dtype: str, **_: Any) -> TensorType:
    if dtype not in DTYPES or not all(operand.weak for operand in operands):
        raise TypeError(f"expected a Python number and one of the dtypes {', '.join(DTYPES)}")
    return TensorType.make(DTYPES[dtype], ())


def _scalar(value: Any, dtype: str) -> Any:
    return np.array(value, DTYPES[dtype])


_AXIS = {"axis": AttributeKind.INT}
_DTYPE = {"dtype": AttributeKind.STRING}

# fmt: off
_OTHERS = (
    Op("concatenate", Role.CONCAT, None, _concatenate_type, _concatenate, _AXIS),
    # What the fuser calls a concatenation once it is inside a group.
    Op(FUSED_CONCAT, Role.CONCAT, None, _concatenate_type, _concatenate, _AXIS),
    # These two hold a graph, which the interpreter runs.
    Op(FUSION_GROUP, Role.GROUP, None, None, NotImplementedError,
       {"subgraph": AttributeKind.GRAPH}),
    Op(GRADIENT, Role.LIBRARY, None, None, NotImplementedError,
       {"subgraph": AttributeKind.GRAPH, "requires_grad": AttributeKind.INTS}),
    Op(CONSTANT, Role.CONSTANT, 0, lambda value: TensorType.of(value), lambda value: value,
       {"value": None}),
    Op(CALL_FUNCTION, Role.LIBRARY, None, None, lambda *args, function: function(*args),
       {"function": AttributeKind.FUNCTION}),
    # Gives a Python number the dtype of the array that it is about to meet.
    Op("from_python", Role.HOST, 1, _scalar_type, _scalar, _DTYPE),
    # How many elements a mean divides by. A constant would be written into the kernel's source,
    # and then each new size would need a new kernel.
    Op("count", Role.HOST, 0, _scalar_type, _scalar, {"value": AttributeKind.FLOAT, **_DTYPE}),
)
# fmt: on

OPS = {
    op.name: op for op in (*ELEMENTWISE, *REDUCTIONS, *SCANS, *GATHERS, PRODUCT, *VIEWS, *_OTHERS)
}
# A scan along a longer axis than this has a kernel only if there are this many rows.
_LONGEST_LONE_SCAN, _FEWEST_SCAN_ROWS = 4096, 16
_VIEW_KINDS = {op.name for op in VIEWS}
_roles: WeakKeyDictionary[Node, Role] = WeakKeyDictionary()  # Every pass asks, many times.


def lookup(kind: str) -> Op:
    given = replacement_for(kind) if kind in OPS else None
    op: Op | None = given() if given else OPS.get(kind) or library_op(kind)
    if op is None:
        nearest = difflib.get_close_matches(kind, OPS, n=1)
        raise LintError(f"there is no op '{kind}'" + "".join(f"; try '{n}'" for n in nearest))
    return op


def role_of(node: Node) -> Role:
    """The op's role, except that an op with no OpenCL for these dtypes is a library call."""
    role = _roles.get(node)
    if role is None:
        role = _roles[node] = _find_role(node)
    return role


def _find_role(node: Node) -> Role:
    op = lookup(node.kind)
    if op.role not in KERNEL_ROLES:
        return op.role
    dtype = working_dtype(node)
    if op.role is Role.PRODUCT:  # The tracer casts first, but IR text may not have.
        is_uniform = all(value.type.dtype == dtype for value in (*node.inputs, node.output))
        has_kernel = is_uniform and (dtype.kind in "iu" or dtype in (np.float32, np.float64))
        return op.role if has_kernel else Role.LIBRARY
    if op.role is Role.SCAN and not _scan_has_kernel(node):
        return Role.LIBRARY
    is_complex = any(value.type.dtype.kind == "c" for value in (*node.inputs, *node.outputs))
    no_expression = op.role is Role.ELEMENTWISE and op.expression(dtype) is None
    # Kernels compute float16 in float32, whose neighbours are not float16's.
    needs_real_half = node.kind == "nextafter" and dtype == np.float16
    return Role.LIBRARY if is_complex or no_expression or needs_real_half else op.role


def _scan_has_kernel(node: Node) -> bool:
    """A row is scanned in order, so a few long rows would leave most lanes and cores idle.

    And NumPy rounds a float16 total at each step, where a kernel would keep it in float32.
    """
    type = node.output.type
    length = type.shape[node.attributes["axes"][0]]
    is_shared_out = length <= _LONGEST_LONE_SCAN or type.size >= _FEWEST_SCAN_ROWS * length
    return length > 1 and type.size > 0 and is_shared_out and type.dtype != np.float16


def has_role(graph: Graph, role: Role) -> bool:
    return any(role_of(node) is role for node in graph.nodes)


def has_gradients(graph: Graph) -> bool:
    return any(node.kind is GRADIENT for node in graph.nodes)


def working_dtype(node: Node) -> DType:
    """The dtype that a node computes in. For a comparison, that is not the result's."""
    operands = node.inputs[1:] if node.kind == "where" else node.inputs
    return (operands or node.outputs)[0].type.dtype


def must_keep_order(node: Node) -> bool:
    """In another order, the product of 1e30, 1e-30, 1e30, 1e-30 is inf * 0, so NaN."""
    is_float_product = node.kind == "prod" and node.output.type.dtype.kind == "f"
    return is_float_product or lookup(node.kind).role is Role.SCAN


def may_raise(node: Node) -> bool:
    """Whether running it can fail, or change type, depending on the data."""
    if node.kind == "pow":
        return node.output.type.dtype.kind == "i"
    return bool(node.kind.namespace) or node.kind in ("from_python", "check_index")


def called_function(graph: Graph) -> Any:
    """The script whose untyped graph this is, or None for any other graph."""
    is_one_call = len(graph.nodes) == 1 and graph.nodes[0].kind is CALL_FUNCTION
    return graph.nodes[0].attributes["function"] if is_one_call else None


def is_product(node: Node) -> bool:
    return node.kind == PRODUCT.name


def is_view_at_offsets(node: Node) -> bool:
    """`x[i]` or `x[i : i + 8]`, where `i` is known only when the plan runs."""
    return node.kind == "numpy::getitem" and not any(value.type.rank for value in node.inputs[1:])


def is_gather(node: Node) -> bool:
    return node.kind == "gather"


def is_literal(node: Node | None) -> bool:
    """Whether it is a single number that is known when compiling."""
    return node is not None and node.kind is CONSTANT and node.output.type.rank == 0


def base_of(value: Value, producers: Mapping[Value, Node]) -> Value:
    """The value whose memory this one shows: itself, unless it is a view."""
    while (node := producers.get(value)) and node.kind in _VIEW_KINDS:
        value = node.inputs[0]
    return value
