"""The passes in order, and the record of what each did."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

from minifuser.autodiff.backward import has_gradients
from minifuser.autodiff.differentiate import differentiate
from minifuser.errors import LintError, MinifuserError
from minifuser.ir import Graph
from minifuser.ops.lint import lint
from minifuser.passes.common_subexpressions import merge_common_subexpressions
from minifuser.passes.costs import graph_bytes, kernel_count
from minifuser.passes.dead_code import remove_dead_code
from minifuser.passes.decisions import Decision, PassResult
from minifuser.passes.fold_constants import fold_constants
from minifuser.passes.fuse import fuse, one_kernel_per_op
from minifuser.passes.keep_axes import keep_axes
from minifuser.passes.lift_views import lift_views
from minifuser.passes.options import Options, Target
from minifuser.passes.rewriter import with_own_results
from minifuser.passes.simplify import simplify
from minifuser.passes.split_concatenations import split_concatenations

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

_BEFORE_FUSION: dict[str, Callable[[Graph], PassResult]] = {
    "differentiate": differentiate,
    "fold_constants": fold_constants,
    "simplify": simplify,
    "keep_axes": keep_axes,
    "common_subexpressions": merge_common_subexpressions,
    "dead_code": remove_dead_code,
    "split_concatenations": split_concatenations,
    "lift_views": lift_views,
}
PASS_NAMES = (*_BEFORE_FUSION, "fuse")
OPTIONAL_PASSES = PASS_NAMES[1:]  # Without the first, NumPy computes the gradients, op by op.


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
        return kernel_count(self.graph)

    @cached_property
    def bytes_moved(self) -> int:
        return graph_bytes(self.graph)


def run_passes(graph: Graph, target: Target, options: Options) -> tuple[Step, ...]:
    """Every step from the traced graph, which comes first, to the graph of fusion groups."""
    passes = _BEFORE_FUSION | {"fuse": partial(fuse, target=target, options=options)}
    passes = {name: run for name, run in passes.items() if name not in options.skip}
    if not has_gradients(graph):
        passes.pop("differentiate", None)
    if "fuse" not in passes:
        passes["one_kernel_per_op"] = partial(one_kernel_per_op, target=target)

    steps = [Step("trace", graph)]
    for name, run in passes.items():
        if replacement := options.replace.get(name):
            graph = _checked(name, graph, replacement(graph))
            steps.append(Step(name, graph, (), getattr(replacement, "__name__", "given")))
        else:
            graph, decisions = run(graph)
            steps.append(Step(name, graph, tuple(replace(each, step=name) for each in decisions)))
    return tuple(steps)


def _checked(name: str, before: Graph, after: object) -> Graph:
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
