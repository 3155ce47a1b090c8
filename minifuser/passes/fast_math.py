"""A pass that is WRONG on purpose, for watching the checks catch it. Nothing uses it by default.

Each rewrite is one that fast-math compilers and approximate hardware really make. Each looks
harmless, and each changes the answer.
"""

from __future__ import annotations

import numpy as np

from minifuser.ir import Graph, Node, Value
from minifuser.ops.promotion import apply_elementwise
from minifuser.ops.record import Role
from minifuser.ops.table import role_of
from minifuser.passes.rewriter import Rewriter, rewrite
from minifuser.passes.simplify import simplify


def fast_math(graph: Graph) -> Graph:
    """It stands in for `simplify`, through `Options.replace`."""
    return rewrite(simplify(graph).graph, _cut_corners).graph


def _cut_corners(rewriter: Rewriter, node: Node, inputs: list[Value]) -> Value | None:
    if role_of(node) is not Role.ELEMENTWISE or node.output.type.dtype.kind != "f":
        return None

    def op(kind: str, *operands: Value | float) -> Value:
        return apply_elementwise(rewriter, kind, operands)

    match node.kind, inputs:
        case "exp", [x]:  # e^x is 2^(x log2 e), but log2 e is 1.442695...
            return op("exp2", op("mul", x, 1.44))
        case "tanh", [x]:  # A Padé approximation, good to 2%.
            square = op("mul", x, x)
            ratio = op("div", op("add", square, 27), op("add", op("mul", square, 9), 27))
            return op("clip", op("mul", x, ratio), -1, 1)
        case "div", [a, b]:  # Hardware has a quick reciprocal, with about 11 good bits.
            return op("mul", a, rewriter.cast(op("div", 1, b), np.dtype(np.float16)))
        case "add", [left, c] if (inner := rewriter.producers.get(left)) and inner.kind == "add":
            a, b = inner.inputs  # (a + b) + c and a + (b + c) round at different places.
            return op("add", a, op("add", b, c))
    return None
