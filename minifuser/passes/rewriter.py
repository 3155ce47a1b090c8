"""The loop that the simple passes share: copy a graph, and replace some nodes on the way."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from minifuser.ir import Graph, Node, TensorType, Value
from minifuser.ir.symbol import CONSTANT
from minifuser.ops.emitter import Emitter, Names
from minifuser.ops.layouts import reshaped_type
from minifuser.ops.record import Role
from minifuser.ops.table import base_of, lookup
from minifuser.ops.views import View
from minifuser.passes.decisions import Decision, PassResult, Verdict


class Rewriter(Emitter):
    def __init__(self, graph: Graph) -> None:
        super().__init__(value.name for value in (*graph.inputs, *graph.producers))
        self.old = graph
        self.new: dict[Value, Value] = {value: value for value in graph.inputs}
        self.decisions: list[Decision] = []

    def start(self, node: Node) -> None:
        """Whatever is emitted next descends from this node."""
        self.continue_from(node, node.ancestor or node.name)

    def report(self, node: Node, reason: str, sentence: str) -> None:
        self.decisions.append(Decision(Verdict.REWRITTEN, reason, (node.name,), sentence))

    def keep(self, node: Node, inputs: Sequence[Value]) -> None:
        """Copy a node over, reading these inputs. Only their strides may differ from before."""
        kept = node
        if tuple(inputs) != node.inputs:
            kept = replace(node, inputs=tuple(inputs))
            if lookup(node.kind).role is Role.VIEW:
                kept = self._retyped_view(kept)
        self.new.update(zip(node.outputs, self.add(kept).outputs, strict=True))

    def take_name(self, value: Value, name: str) -> Value:
        """Rename the value that was just emitted, so that it shows as a node rewritten."""
        node = self.producers.pop(value)
        self.nodes.pop()
        return self.add(replace(node, outputs=(Value(name, value.type),))).output

    def finish(self) -> PassResult:
        """`x * 1` may become `x`, but a result that was a new array has to stay one."""
        claimed: set[Value] = set()
        results: dict[Value, Value] = {}
        for old in dict.fromkeys(self.old.outputs):
            results[old] = self.new[old]
            base = base_of(old, self.old.producers)
            node = self.old.producers.get(base)
            was_new = node is not None and node.kind is not CONSTANT
            if was_new and old.type.is_dense and old.type.size == base.type.size:
                self.start(self.old.producers[old])
                results[old] = self.owned(results[old], old.type, claimed)
        graph = self.graph(self.old.inputs, [results[old] for old in self.old.outputs])
        # If nothing changed, the old graph has its producers and users worked out already.
        is_unchanged = (graph.nodes, graph.outputs) == (self.old.nodes, self.old.outputs)
        return PassResult(self.old if is_unchanged else graph, tuple(self.decisions))

    def _retyped_view(self, node: Node) -> Node:
        (source,) = node.inputs
        if node.kind == "reshape" and not reshaped_type(source.type, node.output.type.shape):
            source = self.copy(source, TensorType.make(source.type.dtype, source.type.shape))
        result = Value(node.name, view_of(node).type_from(source.type))
        return replace(node, inputs=(source,), outputs=(result,))


# A rule sees an old node with its new inputs. It gives the value to use instead, or None.
Rule = Callable[[Rewriter, Node, list[Value]], Value | None]


def rewrite(graph: Graph, rule: Rule) -> PassResult:
    rewriter = Rewriter(graph)
    for node in graph.nodes:
        rewriter.start(node)
        inputs = [rewriter.new[value] for value in node.inputs]
        emitted = len(rewriter.nodes)
        result = rule(rewriter, node, inputs)
        if result is None:
            rewriter.keep(node, inputs)
        elif len(rewriter.nodes) > emitted and rewriter.nodes[-1].outputs == (result,):
            rewriter.new[node.output] = rewriter.take_name(result, node.name)
        else:
            rewriter.new[node.output] = result
    return rewriter.finish()


def with_own_results(before: Graph, after: Graph) -> Graph:
    """What `Rewriter.finish` does, for a pass that was written without one."""
    rewriter = Rewriter(before)
    rewriter.names = Names(value.name for value in (*after.inputs, *after.producers))
    for node in after.nodes:
        rewriter.add(node)
    rewriter.new = dict(zip(before.outputs, after.outputs, strict=True))
    return replace(rewriter.finish().graph, inputs=after.inputs)


def view_of(node: Node) -> View:
    return View(node.kind, node.attributes.as_dict())
