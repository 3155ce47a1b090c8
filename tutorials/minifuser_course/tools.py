"""What the exercises provide, so that each is about one idea."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minifuser.codegen import spelling
from minifuser.codegen.template import CodeTemplate
from minifuser.ir import Attributes, Graph, Node, Symbol, Value
from minifuser.ir.types import Shape, padded
from minifuser.ops.interpreter import run_node
from minifuser.ops.promotion import apply_elementwise
from minifuser.ops.record import Role
from minifuser.ops.table import is_literal, lookup, role_of
from minifuser.passes.rewriter import Rewriter, rewrite


def literal(graph: Graph, value: Value) -> Any:
    """The number that a value is, as an array with no axes, or None if it is no such constant."""
    node = graph.producers.get(value)
    return node.attributes["value"] if node and is_literal(node) else None


def evaluate(node: Node, operands: Sequence[Any]) -> Any:
    """The result of a node on these arrays, by NumPy."""
    return run_node(node, operands)[0]


def as_constant(node: Node, array: Any) -> Node:
    """A `Constant` node that defines the same value as this node does."""
    attributes = Attributes({"value": np.asarray(array)})
    return Node(
        Symbol("Constant"), (), node.outputs, attributes, node.origin, is_backward=node.is_backward
    )


def is_reduction(node: Node) -> bool:
    """Whether it is a `sum`, `prod`, `max` or `min`."""
    return role_of(node) is Role.REDUCTION


def rewritten(graph: Graph, rule: Callable[..., Value | None]) -> Graph:
    """The graph, with what `rule(op, kind, *operands)` gives for each elementwise op on floats.

    `op(kind, *operands)` adds a node, and returns its value. An operand is a value or a number.
    If the rule returns None, the node stays.
    """

    def apply(rewriter: Rewriter, node: Node, inputs: list[Value]) -> Value | None:
        if role_of(node) is not Role.ELEMENTWISE or node.output.type.dtype.kind != "f":
            return None
        return rule(lambda kind, *xs: apply_elementwise(rewriter, kind, xs), node.kind, *inputs)

    return rewrite(graph, apply).graph


def expression(node: Node, operands: Sequence[str]) -> str:
    """OpenCL for a float32 constant or elementwise op, given the C names of its operands."""
    if is_literal(node):
        return spelling.literal(node.attributes["value"], np.dtype(np.float32))
    template = CodeTemplate(lookup(node.kind).expression(np.dtype(np.float32)) or "")
    holes = dict(zip("abc", operands, strict=False))
    return template.format(spelling.type_names("float", 1), **holes)


def position(value: Value, shape: Shape, element: str) -> str:
    """OpenCL for a place in a value's array, whatever its strides, and if it is broadcast.

    `element` is C for the number of an element of `shape`, counted row by row.
    """
    strides = padded(value.type.strides, len(shape), fill=0)
    terms = [
        f"({element}) / {math.prod(shape[axis + 1 :])} % {shape[axis]} * {stride}"
        for axis, stride in enumerate(strides)
        if stride
    ]
    return " + ".join(terms) or "0"
