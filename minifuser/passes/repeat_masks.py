"""Give each reader its own copy of what follows from indices alone, such as a causal mask.

    %seen = greater_equal(%rows, %columns)            %seen = greater_equal(%rows, %columns)
    %a = where(%seen, %scores, %low)          ->      %a = where(%seen, %scores, %low)
    %b = where(%seen, %later_scores, %low)            %seen.1 = greater_equal(%rows, %columns)
                                                      %b = where(%seen.1, %later_scores, %low)

A value that two kernels need must be stored. For the layers of a model, that would be an array the
size of the scores, which a comparison in each kernel spares. The fuser does this before it starts.
"""

from __future__ import annotations

from minifuser.ir import Graph, Node, Value
from minifuser.ir.symbol import CONSTANT
from minifuser.ops.record import Role
from minifuser.ops.table import lookup, role_of
from minifuser.passes.dead_code import remove_dead_code
from minifuser.passes.decisions import PassResult
from minifuser.passes.rewriter import Rewriter, rewrite

MOST_WORK = 16  # Additions for each element. A product beside it does a hundred or so.


def repeat_masks(graph: Graph) -> PassResult:
    recipes, taken = _recipes(graph), set[Node]()

    def own_copy(rewriter: Rewriter, value: Value) -> Value:
        if taken.isdisjoint(recipes[value]):
            taken.update(recipes[value])
            return rewriter.new[value]
        copies, readers_origin = dict[Value, Value](), rewriter.origin
        for node in recipes[value]:
            rewriter.origin = node.origin  # A copy comes from the same line as the first.
            inputs = (copies.get(each) or rewriter.new[each] for each in node.inputs)
            attributes, type = node.attributes.as_dict(), node.output.type
            copies[node.output] = rewriter.emit(
                node.kind, *inputs, name=node.name, type=type, **attributes
            )
        rewriter.origin = readers_origin
        sentence = f"{value} follows from indices alone, so it is computed again and not stored."
        rewriter.report(graph.producers[value], "repeated", sentence)
        return copies[value]

    def rule(rewriter: Rewriter, node: Node, inputs: list[Value]) -> Value | None:
        if role_of(node) is not Role.ELEMENTWISE or node.output in recipes:
            return None
        pairs = zip(node.inputs, inputs, strict=True)
        own = [own_copy(rewriter, old) if old in recipes else new for old, new in pairs]
        if own == inputs:
            return None
        return rewriter.emit(node.kind, *own, type=node.output.type, **node.attributes.as_dict())

    repeated, decisions = rewrite(graph, rule) if recipes else (graph, ())
    return PassResult(remove_dead_code(repeated).graph if decisions else graph, decisions)


def _recipes(graph: Graph) -> dict[Value, list[Node]]:
    """For each array that cheap ops make from constants, ranges and numbers: those ops."""
    recipes: dict[Value, list[Node]] = {}

    def is_at_hand(value: Value) -> bool:
        is_constant = value in graph.producers and graph.producers[value].kind is CONSTANT
        return value in recipes or is_constant or not value.type.rank

    for node in graph.nodes:
        is_array = role_of(node) is Role.ELEMENTWISE and node.output.type.rank
        if is_array and all(map(is_at_hand, node.inputs)):
            before = dict.fromkeys(step for each in node.inputs for step in recipes.get(each, ()))
            if sum(lookup(step.kind).cost for step in (*before, node)) <= MOST_WORK:
                recipes[node.output] = [*before, node]
    return recipes
