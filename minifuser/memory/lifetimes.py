"""Until when is an array needed? A value is only a name, and several may show one array's memory:

%a = exp(%x)
%t = transpose(%a)     the last use of the value %a
%y = matmul(%t, %w)    the last use of its memory
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from minifuser.ir import Graph, Node, Value
from minifuser.ops.library import KEEP_THEIR_SIZES
from minifuser.ops.record import Role
from minifuser.ops.table import base_of, role_of


def memory_shown(graph: Graph) -> dict[Value, set[Value]]:
    """For each value, the arrays whose memory it may show. A library call may return a view."""
    shows = {value: {value} for value in graph.inputs}
    for node in graph.nodes:
        is_view = role_of(node) is Role.VIEW
        operands = node.inputs if is_view else _may_be_viewed(node)
        for value in node.outputs:
            shows[value] = set().union(
                () if is_view else {value}, *map(shows.__getitem__, operands)
            )
    return shows


def _may_be_viewed(node: Node) -> tuple[Value, ...]:
    gives_new_arrays = node.kind in KEEP_THEIR_SIZES or node.kind == "numpy::setitem"
    if gives_new_arrays or node.kind.namespace in ("", "python"):
        return ()
    return node.inputs[:1] if node.kind == "numpy::getitem" else node.inputs


def last_readers(nodes: Iterable[Node], shows: Mapping[Value, set[Value]]) -> dict[Value, Node]:
    """For each array, the last of these nodes that may read its memory."""
    return {array: node for node in nodes for value in node.inputs for array in shows[value]}


def dead_after(graph: Graph, overwriters: Mapping[Value, Node]) -> dict[Node, list[Value]]:
    """The values that a plan can drop once each node has run. An array's views go with it.

    An array in `overwriters` is kept until that node has written its output there.
    """
    bases = {value: base_of(value, graph.producers) for value in (*graph.inputs, *graph.producers)}
    last = {bases[value]: node for node, values in graph.last_uses.items() for value in values}
    last |= overwriters
    for value in graph.outputs:
        last.pop(bases[value], None)
    dead: dict[Node, list[Value]] = {node: [] for node in graph.nodes}
    for value, base in bases.items():
        if base in last:
            dead[last[base]].append(value)
    return dead
