"""The record of what each pass did. compile.py runs the passes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from minifuser.errors import LintError, MinifuserError
from minifuser.ir import Graph
from minifuser.ir.symbol import FUSION_GROUP
from minifuser.ops.lint import lint
from minifuser.passes.costs import graph_bytes, kernel_count
from minifuser.passes.decisions import Decision
from minifuser.passes.rewriter import with_own_results

PURPOSES = {
    "trace": "Record each operation of the program as a node.",
    "differentiate": "Write each gradient out as ops, from the last node back to the first.",
    "fold_constants": "Work out now what does not depend on the arguments.",
    "simplify": "Drop work that changes nothing, bit for bit.",
    "keep_axes": "Move the squeeze after a reduction out of the way.",
    "common_subexpressions": "Compute each thing once.",
    "dead_code": "Remove what no result needs.",
    "split_concatenations": "Work on the pieces of a concatenation, and join them last.",
    "lift_views": "Move views up to the inputs, where they are only strides.",
    "fuse": "Gather ops into kernels, so that values stay in registers.",
    "one_kernel_per_op": "Give each op a kernel of its own, since fusion is skipped.",
}


@dataclass(frozen=True, eq=False)
class Step:
    """The graph as one pass left it."""

    name: str
    graph: Graph
    decisions: tuple[Decision, ...] = ()
    replacement: str = ""  # The name of the function that ran in its place, if one did.

    @property
    def purpose(self) -> str:
        if self.replacement:
            return f"The function {self.replacement} runs in place of this pass."
        return PURPOSES[self.name]

    @cached_property
    def node_count(self) -> int:
        return sum(1 for _ in self.graph.flat_nodes())

    @cached_property
    def kernel_count(self) -> int:
        """Until the fuser has run, each op counts as a kernel."""
        if self.name in ("fuse", "one_kernel_per_op"):
            return sum(node.kind is FUSION_GROUP for node in self.graph.nodes)
        return kernel_count(self.graph)

    @cached_property
    def bytes_moved(self) -> int:
        return graph_bytes(self.graph)


def checked_replacement(name: str, before: Graph, after: object) -> Graph:
    """Catch a broken replacement here, and not in whichever later pass would trip over it."""

    def signature(graph: Graph) -> list[list[str]]:
        return [[value.type.brief() for value in side] for side in (graph.inputs, graph.outputs)]

    culprit = f"the replacement for the pass '{name}'"
    if not isinstance(after, Graph):
        raise MinifuserError(f"{culprit} returned {type(after).__name__}, not a Graph")
    try:
        lint(after)
    except LintError as error:
        raise LintError(f"{culprit} returned a broken graph: {error}") from None
    if signature(after) != signature(before):
        raise LintError(f"{culprit} changed the types of the graph's inputs or results")
    return with_own_results(before, after)
