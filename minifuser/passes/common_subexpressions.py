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
from minifuser.ops.record import Role
from minifuser.ops.table import is_literal, role_of
from minifuser.passes.costs import NEGLIGIBLE_MEMORY, CallCounts, count_calls_before
from minifuser.passes.decisions import Decision, PassResult, Verdict
from minifuser.passes.rewriter import Rewriter


def merge_common_subexpressions(graph: Graph) -> PassResult:
    rewriter = Rewriter(graph)
    first_seen: dict[Hashable, Node] = {}
    calls_before = count_calls_before(graph)
    for node in graph.nodes:
        rewriter.start(node)
        inputs = [rewriter.new[value] for value in node.inputs]
        computation = _computation(node, [_operand(rewriter, value) for value in inputs])
        twin = first_seen.get(computation)
        if (
            twin is None
            or _is_recomputed(twin, node)
            or _would_hold_memory(graph, twin, node, calls_before)
        ):
            first_seen[computation] = node
            rewriter.keep(node, inputs)
            continue
        for repeat, original in zip(node.outputs, twin.outputs, strict=True):
            rewriter.new[repeat] = rewriter.new[original]
        noun = "constant" if is_literal(node) else "computation"
        sentence = f"%{node.name} is the same {noun} as %{twin.name}."
        names = twin.name, node.name
        rewriter.decisions.append(Decision(Verdict.REWRITTEN, "repeated", names, sentence))
    return rewriter.finish()


def _is_recomputed(twin: Node, node: Node) -> bool:
    """`differentiate` repeats a forward node to spare storing it. A merge would undo that."""
    is_large = node.outputs[0].type.nbytes > NEGLIGIBLE_MEMORY and role_of(node) is not Role.VIEW
    return is_large and node.is_backward and not twin.is_backward


def _would_hold_memory(graph: Graph, twin: Node, node: Node, calls_before: CallCounts) -> bool:
    """Whether a large array, which NumPy frees, would have to wait through a library call."""
    return role_of(node) is not Role.VIEW and any(
        value.type.nbytes > NEGLIGIBLE_MEMORY
        and value not in graph.outputs
        and all(calls_before[user] < calls_before[node] for user in graph.users[value])
        for value in twin.outputs
    )


def _operand(rewriter: Rewriter, value: Value) -> Hashable:
    """`count` nodes are never merged, so compare them by value: `x.mean()` twice is one mean."""
    node = rewriter.producers.get(value)
    return repr(node.attributes) if node and node.kind == "count" else value


def _computation(node: Node, inputs: list[Hashable]) -> Hashable:
    if node.kind == "count":
        # For a square `x`, `x.mean(0)` and `x.mean(1)` divide by the same number. Merged, the two
        # would be one operand, and a square array would get another kernel than other shapes do.
        return node
    attributes = frozenset((key, _exactly(node.attributes[key])) for key in node.attributes)
    return node.kind, tuple(inputs), attributes, tuple(value.type for value in node.outputs)


def _exactly(attribute: Any) -> Hashable:
    """Python finds 1 == 1.0 and 0.0 == -0.0, but they are different constants."""
    if isinstance(attribute, np.ndarray):
        return attribute.dtype, attribute.shape, attribute.tobytes()
    return id(attribute) if callable(attribute) else repr(attribute)
