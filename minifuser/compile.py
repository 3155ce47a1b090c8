"""The whole compiler, from a traced graph to kernels, and the record that it leaves.

    graph -> passes -> fusion groups -> which outputs reuse an input's memory
          -> for each group: naive loop nests -> their schedules -> statements -> OpenCL C

Nothing here needs a device: a `Target` describes one as plain data.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from minifuser.autodiff.differentiate import differentiate
from minifuser.codegen.kernel import Kernel
from minifuser.errors import MinifuserError
from minifuser.frontend.fallbacks import Fallback
from minifuser.ir import Graph, Node, Origin
from minifuser.loops.naive import Names, naive_nest
from minifuser.loops.naive_products import naive_product_nest
from minifuser.loops.sections import split_into_sections
from minifuser.memory.in_place import InPlace, plan_in_place
from minifuser.memory.planner import WorkingMemory, plan_memory
from minifuser.ops.record import KERNEL_ROLES, Role
from minifuser.ops.table import OPS, has_gradients, has_role, role_of
from minifuser.parts import PARTS, Replacements, current_replacements, replaced
from minifuser.passes.common_subexpressions import merge_common_subexpressions
from minifuser.passes.dead_code import remove_dead_code
from minifuser.passes.decisions import Decision, PassResult
from minifuser.passes.fold_constants import fold_constants
from minifuser.passes.fuse import fuse, one_kernel_per_op
from minifuser.passes.keep_axes import keep_axes
from minifuser.passes.lift_views import lift_views
from minifuser.passes.options import Options, Target
from minifuser.passes.simplify import simplify
from minifuser.passes.split_concatenations import split_concatenations
from minifuser.passes.steps import Step, checked_replacement
from minifuser.schedules.choice import choose_schedule
from minifuser.schedules.given import KERNEL_PARTS, SCHEDULE_PART, given_kernel, kernel_part_for
from minifuser.schedules.nest_kinds import NEST_PARTS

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
# Each of these passes is about one kind of op, and has nothing to do in a graph with none.
_ONLY_FOR = {
    "keep_axes": Role.REDUCTION,
    "split_concatenations": Role.CONCAT,
    "lift_views": Role.VIEW,
}
PASS_NAMES = (*_BEFORE_FUSION, "fuse")
OPTIONAL_PASSES = PASS_NAMES[1:]  # Without the first, NumPy computes the gradients, op by op.


def compile_graph(
    name: str, graph: Graph, target: Target, options: Options, updates: Mapping[int, int]
) -> Compilation:
    with replaced(options.replace):
        steps = run_passes(graph, target, options)
        groups = plan_in_place(steps[-1].graph, updates).items()
        kernels = tuple(kernel_for(group, target, in_place) for group, in_place in groups)
    if options.replace:  # A source is written when first read. A wrong part should fail here.
        for kernel in kernels:
            assert kernel.source
    return Compilation(name, steps, kernels, target.schedule, _replacements=options.replace)


def run_passes(graph: Graph, target: Target, options: Options) -> tuple[Step, ...]:
    """Every step from the traced graph, which comes first, to the graph of fusion groups."""
    products_fuse = target.products != "blas" and not target.is_general
    passes = _BEFORE_FUSION | {
        "lift_views": partial(lift_views, products_fuse=products_fuse),
        "fuse": partial(fuse, target=target, options=options),
    }
    passes = {name: run for name, run in passes.items() if name not in options.skip}
    if not has_gradients(graph):
        passes.pop("differentiate", None)
    if "fuse" not in passes:
        passes["one_kernel_per_op"] = partial(one_kernel_per_op, target=target)

    steps = [Step("trace", graph)]
    for name, run in passes.items():
        if replacement := options.replace.get(name):
            graph = checked_replacement(name, graph, replacement(graph))
            steps.append(Step(name, graph, (), getattr(replacement, "__name__", "given")))
        elif name in _ONLY_FOR and not has_role(graph, _ONLY_FOR[name]):
            steps.append(Step(name, graph))
        else:
            graph, decisions = run(graph)
            steps.append(Step(name, graph, tuple(replace(each, step=name) for each in decisions)))
    return tuple(steps)


def kernel_for(group: Node, target: Target, in_place: InPlace | None = None) -> Kernel:
    graph, names, replacements = group.subgraph, Names.of(group.subgraph), current_replacements()
    part = kernel_part_for(graph) if replacements else None
    # To write over an input is safe only if each element is loaded before it is stored, and a
    # user's own kernel may not do so. A general kernel serves every size, but which of its stores
    # are needless would depend on the sizes.
    if in_place is None or part or target.is_general:
        in_place = InPlace()
    sections = split_into_sections(graph, in_place.needless, pieces_apart=target.is_general)
    share = replace(target, local_memory_bytes=target.local_memory_bytes // len(sections))
    nest_of = naive_product_nest if sections[0].space else naive_nest
    naive = [nest_of(each, names, share, bool(in_place.overwrites)) for each in sections]
    chosen = [given_kernel(part, graph, nest) if part else choose_schedule(nest) for nest in naive]

    nests = tuple(nest for nest, _ in chosen)
    variants = tuple({variant.name: variant for _, variant in chosen}.values())
    return Kernel(group, nests, variants, in_place.overwrites, names, replacements)


def check_options(options: Options) -> None:
    for name in options.skip:
        if name not in PASS_NAMES:
            raise MinifuserError(f"there is no pass '{name}'; they are {', '.join(PASS_NAMES)}")
    known = (*PASS_NAMES, SCHEDULE_PART, *NEST_PARTS, *PARTS, *KERNEL_PARTS)
    for name in options.replace:
        if name not in known and name not in OPS:
            raise MinifuserError(f"there is no pass '{name}', part or op. Try {', '.join(known)}")


@dataclass(frozen=True)
class Path:
    """Which way a static runtime goes for a call, and why."""

    is_fused: bool
    reason: str

    def __str__(self) -> str:
        return f"{'fused' if self.is_fused else 'fallback graph'}: {self.reason}"


@dataclass(frozen=True, eq=False, repr=False)
class Compilation:
    """What `explain` returns. Print it for a report.

    name:          the function's name.
    steps:         the graph as traced, and after each pass. A call with a `fallback` has steps only
                   if that was a choice for speed. They show the whole function as one graph.
    decisions:     every rewrite, merge and refusal, in order.
    kernels:       one for each fusion group. A split function has those of all its regions.
    library_calls: the nodes that NumPy runs between kernels.
    schedule:      "cpu" or "gpu": the kind of device that the kernels were scheduled for.
    fallback:      if the call is not compiled whole, where and why. Otherwise None.
    path:          for a static module, whether the call runs fused, and why.
    regions:       a split function's compiled parts. Each is a `Compilation`, with its `lines`.
    breaks:        the parts that Python runs. Each has its `lines` and its `fallback`.
    lines:         the source lines of a region or a break.
    """

    name: str
    steps: Sequence[Step] = ()
    kernels: tuple[Kernel, ...] = ()
    schedule: str = ""
    fallback: Fallback | None = None
    path: Path | None = None  # Only for a static runtime.
    _replacements: Replacements = field(default_factory=dict)
    regions: tuple[Compilation, ...] = ()
    breaks: tuple[Compilation, ...] = ()
    lines: tuple[Origin, ...] = ()
    _unsplit: Callable[[], Compilation] | None = None  # If it is split only for speed.

    @property
    def _unfused(self) -> Step:
        """The program as it would run with no compiler: as traced, with its gradients."""
        return next((step for step in self.steps if step.name == "differentiate"), self.steps[0])

    @cached_property
    def decisions(self) -> tuple[Decision, ...]:
        """Every rewrite, merge and refusal, in order."""
        return tuple(decision for step in self.steps for decision in step.decisions)

    @cached_property
    def library_calls(self) -> tuple[Node, ...]:
        """The nodes that NumPy runs between kernels."""
        nodes = self.steps[-1].graph.nodes if self.steps else ()
        return tuple(node for node in nodes if role_of(node) in (Role.LIBRARY, *KERNEL_ROLES))

    @cached_property
    def _memory(self) -> WorkingMemory:
        with replaced(self._replacements):
            return plan_memory(self.steps[-1].graph, self.kernels)

    @cached_property
    def _origins(self) -> dict[str, Origin | None]:
        nodes = (node for step in self.steps for node in step.graph.flat_nodes())
        return {value.name: node.origin for node in nodes for value in node.outputs}
