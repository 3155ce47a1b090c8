"""The derivatives of gathers, and of library calls that only pick or place elements.

Indexing, `take` and their kin need no rule each. Run the same call on an array of positions, and
it says where each element of its result came from. The gradient goes back there:

    y = x[[2, 0, 2]]      places = arange(x.size)[[2, 0, 2]]      d_x = bincount(places, weights=g)
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from minifuser.autodiff.derivatives import DERIVATIVES, matmul_rule
from minifuser.ir import Attributes, Node, TensorType
from minifuser.ops.builder import Var
from minifuser.ops.contractions import dot_letters
from minifuser.ops.library import read_arguments, write_arguments

Pairs = list[tuple[Var, Var]]  # An operand, and a gradient for it.

# For each function, the positions of the arguments whose elements it moves.
_MOVERS = {"numpy::setitem": (0, 2)} | {
    f"numpy::{name}": (0,)
    for name in (
        *("getitem", "take", "take_along_axis", "repeat", "tile", "diagonal", "delete", "rot90"),
        "lib.stride_tricks.sliding_window_view",
    )
}


def library_gradients(node: Node, g: Var, y: Var, operands: Sequence[Var]) -> Pairs:
    """An operand that is left out has no rule."""
    args, kwargs = read_arguments(node.attributes["arguments"], operands)
    match node.kind, args:
        case "numpy::dot", [Var() as a, Var() as b]:  # Only a graph from an old file has this.
            subscripts = str(dot_letters(a.ndim, b.ndim))
            return list(zip(args, matmul_rule(g, y, a, b, subscripts), strict=True))
        case "numpy::bincount", [places, *rest] if weights := (rest or [kwargs.get("weights")])[0]:
            picked = _call(g, "numpy::take", [g, places], {}, g.dtype, weights.shape)
            return [(weights, picked)] if isinstance(weights, Var) else []
        case kind, _ if kind in _MOVERS and len(args) > _MOVERS[kind][-1]:
            return _moved_back(node, g, args, kwargs)
    return []


def gather_rule(g: Var, y: Var, table: Var, indices: Var, axis: int) -> tuple[Var, None]:
    places = g.builder.append("iota", shape=table.shape).gather(indices, axis=axis)
    return _added_up(g, places, table.size).reshape(shape=table.shape), None


DERIVATIVES["gather"] = gather_rule


def _added_up(g: Var, places: Var, count: int) -> Var:
    in_a_row = [each.reshape(shape=(g.size,)) for each in (places, g)]
    return _call(g, "numpy::bincount", in_a_row, {"minlength": count}, np.float64, (count,))


def _moved_back(node: Node, g: Var, args: list[Any], kwargs: dict[str, Any]) -> Pairs:
    """Number the sources' elements from 1, and move the numbers as the call moved the elements.

    For `x[[2, 2, 0]]` that gives [3, 3, 1]. `bincount` then adds each gradient to the element with
    its number. A literal source is numbered 0, and what it collects is dropped.
    """
    sources, count = [], 1
    for position in _MOVERS[node.kind]:
        source, args[position] = args[position], 0
        if isinstance(source, Var):
            args[position] = g.builder.append("iota", shape=source.shape) + count
            sources.append((source, count))
            count += source.size
    sums = _added_up(g, _call(g, node.kind, args, kwargs, np.int64, g.shape), count)
    return [
        (
            source,
            sums.slice(start=(at,), shape=(source.size,), step=(1,)).reshape(shape=source.shape),
        )
        for source, at in sources
    ]


def _call(
    g: Var, kind: str, args: list[Any], kwargs: dict[str, Any], dtype: Any, shape: Sequence[int]
) -> Var:
    operands: list[Var] = []

    def number_of(operand: Var) -> int:
        operands.append(operand)
        return len(operands) - 1

    attributes = Attributes({"arguments": write_arguments(args, kwargs, number_of)})
    emitter = g.builder._emitter
    result = emitter.value(kind.rpartition(":")[2], TensorType.make(dtype, shape))
    emitter.emit_node(kind, [operand.value for operand in operands], [result], attributes)
    return Var(g.builder, result)
