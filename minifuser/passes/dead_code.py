"""Remove what no result needs.

    %unused = exp(%x)
    %y = tanh(%x)        ->    %y = tanh(%x)
    return (%y)                return (%y)

A node that can fail stays even if unused: NumPy would have raised its error.
"""

from __future__ import annotations

from minifuser.ir import Graph
from minifuser.ir.dataflow import backward_slice
from minifuser.ops.table import may_raise
from minifuser.passes.decisions import Decision, PassResult, Verdict


def remove_dead_code(graph: Graph) -> PassResult:
    live = dict.fromkeys(backward_slice(graph.nodes, graph.outputs, keep=may_raise))
    decisions = tuple(
        Decision(Verdict.REWRITTEN, "unused", (node.name,), f"No result needs %{node.name}.")
        for node in graph.nodes
        if node not in live
    )
    if decisions:
        graph = Graph(graph.inputs, tuple(live), graph.outputs)
    return PassResult(graph, decisions)
