"""Compute each thing once.

%a = exp(%x)
%b = exp(%x)        ->    %a = exp(%x)
%c = add(%a, %b)          %c = add(%a, %a)
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from minifuser.ir import Graph, Node, Value
from minifuser.ops.table import is_literal
from minifuser.passes.decisions import PassResult
from minifuser.passes.rewriter import Rewriter


def merge_common_subexpressions(graph: Graph) -> PassResult:
    rewriter = Rewriter(graph)
    first_seen: dict[Hashable, Node] = {}
    for node in graph.nodes:
        rewriter.start(node)
        inputs = [rewriter.new[value] for value in node.inputs]
        twin = first_seen.setdefault(_computation(node, inputs), node)
        if twin is node:
            rewriter.keep(node, inputs)
            continue
        for repeat, original in zip(node.outputs, twin.outputs, strict=True):
            rewriter.new[repeat] = rewriter.new[original]
        noun = "constant" if is_literal(node) else "computation"
        rewriter.report(node, "repeated", f"%{node.name} is the same {noun} as %{twin.name}.")
    return rewriter.finish()


def _computation(node: Node, inputs: list[Value]) -> Hashable:
    if node.kind == "count":
        return node  # Two sizes that happen to be equal would otherwise make a different kernel.
    attributes = frozenset((key, _exactly(node.attributes[key])) for key in node.attributes)
    return node.kind, tuple(inputs), attributes, tuple(value.type for value in node.outputs)


def _exactly(attribute: Any) -> Hashable:
    """Python finds 1 == 1.0 and 0.0 == -0.0, but they are different constants."""
    if isinstance(attribute, np.ndarray):
        return attribute.dtype, attribute.shape, attribute.tobytes()
    return id(attribute) if callable(attribute) else repr(attribute)
