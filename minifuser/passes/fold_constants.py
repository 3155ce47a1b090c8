"""Work out now what does not depend on the arguments.

%two = Constant[value=f32{2.0}]()
%root = sqrt(%two)                    ->    %root = Constant[value=f32{1.4142135}]()
"""

from __future__ import annotations

from minifuser.ir import Graph, Node, Value
from minifuser.ir.symbol import CONSTANT
from minifuser.ops.interpreter import run_node
from minifuser.ops.table import may_raise
from minifuser.passes.decisions import PassResult
from minifuser.passes.rewriter import Rewriter, rewrite


def fold_constants(graph: Graph) -> PassResult:
    return rewrite(graph, _fold)


def _fold(rewriter: Rewriter, node: Node, inputs: list[Value]) -> Value | None:
    sources = [rewriter.producers.get(value) for value in inputs]
    constants = [
        source.attributes["value"] for source in sources if source and source.kind is CONSTANT
    ]
    if not inputs or len(constants) < len(inputs) or may_raise(node):
        return None
    # `np.zeros(n)` is one number broadcast. Folded, it would be n numbers to keep and to read.
    if node.output.type.size > sum(value.type.size for value in inputs):
        return None
    (result,) = run_node(node, constants)
    rewriter.report(node, "folded", f"{node.output} needs only constants, so it becomes one.")
    return rewriter.constant(result)
