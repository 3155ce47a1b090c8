"""Remove what no result needs.

    %unused = exp(%x)
    %y = tanh(%x)        ->    %y = tanh(%x)
    return (%y)                return (%y)

A node that can fail stays even if unused: NumPy would have raised its error.
"""

from __future__ import annotations

from minifuser.ir import Graph
from minifuser.ops.table import may_raise
from minifuser.passes.decisions import Decision, PassResult, Verdict


def remove_dead_code(graph: Graph) -> PassResult:
    needed = set(graph.outputs)
    live, decisions = [], []
    for node in reversed(graph.nodes):
        if may_raise(node) or not needed.isdisjoint(node.outputs):
            needed.update(node.inputs)
            live.append(node)
        else:
            sentence = f"No result needs %{node.name}."
            decisions.append(Decision(Verdict.REWRITTEN, "unused", (node.name,), sentence))
    if decisions:
        graph = Graph(graph.inputs, tuple(live[::-1]), graph.outputs)
    return PassResult(graph, tuple(decisions[::-1]))
