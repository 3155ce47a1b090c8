"""The scalar plumbing, which a picture writes into the ops that read it.

In `m / (1 - 0.9**step)`, Python works out a `pow`, a `sub` and a `from_python` before the kernel
starts. They teach nothing about fusion, so the `div` just says `(·, f(%step))`.
"""

from __future__ import annotations

import numpy as np

from minifuser.ir import Graph, Node, Value
from minifuser.ir.printer import format_number
from minifuser.ops.record import Role
from minifuser.ops.table import is_literal, lookup, role_of


def plumbing(graph: Graph, with_literals: bool = False) -> dict[Value, str]:
    """The text that stands for each such value. A result of the graph is never plumbing."""
    results = {value for each in (graph, *_subgraphs(graph)) for value in each.outputs}
    numbers = [x for x in graph.inputs if x.known_type and x.type.weak and x not in results]
    texts = {value: str(value) for value in numbers}
    arguments = {value: {str(value): None} for value in numbers}  # Those that each depends on.
    for node in graph.flat_nodes():
        value = node.outputs[0]
        if value in results or len(node.outputs) > 1:
            continue
        if is_literal(node) and with_literals:
            texts[value] = format_number(np.asarray(node.attributes["value"])[()])
        elif node.kind == "count":
            texts[value] = f"{node.attributes['value']:g}"
        elif role_name(node) == Role.HOST.value and all(x in arguments for x in node.inputs):
            arguments[value] = {name: None for x in node.inputs for name in arguments[x]}
            is_the_same = node.kind == "from_python"
            texts[value] = (
                texts[node.inputs[0]] if is_the_same else f"f({', '.join(arguments[value])})"
            )
    return texts


def role_name(node: Node) -> str:
    """Until a call gives a graph its types, no op is known to lack a kernel."""
    is_typed = all(value.known_type for value in (*node.inputs, *node.outputs))
    return (role_of(node) if is_typed else lookup(node.kind).role).value


def _subgraphs(graph: Graph) -> list[Graph]:
    return [node.subgraph for node in graph.nodes if "subgraph" in node.attributes]
