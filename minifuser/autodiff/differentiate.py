"""Write out the gradients, and decide how the backward nodes get the forward values they need.

backward.py does the calculus. What is left is a question of memory. A forward value can be
*saved* until the backward nodes read it, or *recomputed* there from others that are saved anyway:

    %t = tanh(%x)                         %t = tanh(%x)
    ... matrix products ...       ->      ... matrix products ...
    %d = mul(%g, %t)                      %t.1 = tanh(%x)
                                          %d = mul(%g, %t.1)

With no library call between the two, the fuser will likely keep the value in a register.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from minifuser.autodiff.backward import expand_gradients
from minifuser.ir import Graph, Node, Value
from minifuser.ir.types import Shape
from minifuser.ops.emitter import Names
from minifuser.ops.record import KERNEL_ROLES, Role
from minifuser.ops.table import base_of, lookup, role_of
from minifuser.passes.costs import (
    FREE_ADDITIONS,
    NEGLIGIBLE_MEMORY,
    count_calls_before,
    worth_recomputing,
)
from minifuser.passes.decisions import Decision, PassResult, Verdict, format_bytes

LONGEST_RECIPE = 32  # Nodes to recompute one value. It keeps the search short.


def differentiate(graph: Graph) -> PassResult:
    graph = expand_gradients(graph)
    planner = _Planner(graph)
    decisions = tuple(
        planner.decide(value) for value in graph.producers if value in planner.readers
    )
    return PassResult(_with_recipes(graph, planner.recipes), decisions)


class _Recipe(NamedTuple):
    nodes: list[Node]  # The last to run comes first.
    readers: list[Node]  # Those that read what it makes, in place of the forward value.


class _Planner:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.calls_before = graph, count_calls_before(graph)
        self.saved: set[Value] = set()
        self.recipes: dict[Value, _Recipe] = {}
        self.readers: dict[Value, list[Node]] = defaultdict(list)  # Backward, of forward values.
        for node in (node for node in graph.nodes if node.is_backward):
            for base in (base_of(value, graph.producers) for value in node.inputs):
                if _is_computed_forward(graph, base):
                    self.readers[base].append(node)
        self.forward_axes: dict[Shape, set[Shape]] = defaultdict(set)
        for node in graph.nodes:
            if role_of(node) is Role.REDUCTION and not node.is_backward:
                self.forward_axes[node.inputs[0].type.shape].add(node.attributes["axes"])

    def decide(self, value: Value) -> Decision:
        size, reason = format_bytes(value.type.nbytes), "recomputed"
        if not (why := self._why_saved(value)):
            sentence = (
                f"{value} is recomputed, which spares holding {size} through a product or a call."
            )
        elif self._is_recomputed_across(value):
            sentence = f"{value} is recomputed for a sum along other axes, to spare storing {size}."
        else:
            self.saved.add(value)
            reason, sentence = "saved", f"{value} ({size}) is saved: {why}."
        return Decision(Verdict.REWRITTEN, reason, (value.name,), sentence, value.type.nbytes)

    def _why_saved(self, value: Value) -> str | None:
        """None if it is better recomputed. Its recipe is then in `self.recipes`."""
        graph, readers, type = self.graph, self.readers[value], value.type
        forward_users = [node for node in graph.users[value] if not node.is_backward]
        forward = (graph.producers[value], *forward_users)
        if max(self.calls_before[node] for node in forward) >= self.calls_before[readers[0]]:
            return "no product or library call comes between, so a register may be enough"
        if value in graph.outputs:
            return "it is a result anyway"
        if type.nbytes <= NEGLIGIBLE_MEMORY:
            return "it is small"
        is_by_call = any(role_of(node) in (Role.LIBRARY, Role.PRODUCT) for node in readers)
        if is_by_call or any(role_of(n) is Role.VIEW or value not in n.inputs for n in readers):
            return "a product, a library call or a view needs it in memory"
        nodes, _ = self._behind(value, self.saved)
        if not nodes:
            return "it does not follow, element by element, from what is held already"
        if not _is_cheap(nodes):
            return "computing it again would take longer than storing it"
        self.recipes[value] = _Recipe(nodes, readers)
        return None

    def _is_recomputed_across(self, value: Value) -> bool:
        """A layer norm works along rows, but its gain's gradient is a sum down the columns.

        Those cannot be one kernel. Without a copy of its own, the sum would need its terms stored.
        """
        forward_axes = self.forward_axes[value.type.shape]

        def is_summed_across(node: Node) -> bool:
            users = self.graph.users[node.outputs[0]]
            is_summed = node.kind == "mul" and [user.kind for user in users] == ["sum"]
            return is_summed and bool(forward_axes - {users[0].attributes["axes"]})

        readers = [n for n in self.readers[value] if value in n.inputs and is_summed_across(n)]
        nodes, large_arrays = self._behind(value, saved=set())
        is_large = value.type.nbytes > NEGLIGIBLE_MEMORY
        if readers and nodes and is_large and len(large_arrays) == 1 and _is_cheap(nodes):
            self.recipes[value] = _Recipe(nodes, readers)
        return value in self.recipes

    def _behind(self, value: Value, saved: set[Value]) -> tuple[list[Node], set[Value]]:
        """The nodes, if any, that make it from what is held anyway, and the large arrays read."""
        producers, pending = self.graph.producers, [value]
        nodes: list[Node] = []
        large_arrays: set[Value] = set()
        while pending:
            node = producers[pending.pop()]
            if role_of(node) is not Role.ELEMENTWISE or len(nodes) == LONGEST_RECIPE:
                return [], set()
            nodes.append(node)
            for operand in node.inputs:
                base = base_of(operand, producers)
                if base.type.nbytes <= NEGLIGIBLE_MEMORY:
                    continue
                if base in saved or base not in producers:
                    large_arrays.add(base)
                else:
                    pending.append(operand)
        return nodes, large_arrays


def _is_cheap(nodes: list[Node]) -> bool:
    type = nodes[0].output.type
    work = sum(lookup(node.kind).cost for node in set(nodes)) - FREE_ADDITIONS
    return worth_recomputing(work * type.size, bytes_saved=2 * type.nbytes)


def _is_computed_forward(graph: Graph, value: Value) -> bool:
    """The copy of an argument does not count, since `simplify` removes it."""
    node = graph.producers.get(value)
    if node is None or node.is_backward or role_of(node) not in (*KERNEL_ROLES, Role.LIBRARY):
        return False
    return node.kind != "copy" or node.inputs[0] in graph.producers


def _with_recipes(graph: Graph, recipes: dict[Value, _Recipe]) -> Graph:
    """Each value is computed again just before the first backward node that reads it."""
    names = Names(value.name for value in (*graph.inputs, *graph.producers))
    again: dict[Value, Value] = {}
    nodes = []
    for node in graph.nodes:
        needed = [
            value for value in node.inputs if value in recipes and node in recipes[value].readers
        ]
        for step in (step for value in needed for step in reversed(recipes[value].nodes)):
            if step.output not in again:
                inputs = tuple(again.get(value, value) for value in step.inputs)
                twin = again[step.output] = Value(names.fresh(step.name), step.output.type)
                repeat = replace(step, inputs=inputs, outputs=(twin,), ancestor=step.name)
                nodes.append(replace(repeat, is_backward=True))
        inputs = tuple(again[value] if value in needed else value for value in node.inputs)
        nodes.append(replace(node, inputs=inputs) if needed else node)
    return Graph(graph.inputs, tuple(nodes), graph.outputs)
