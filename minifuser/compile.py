"""The record of one compilation, from the traced graph to the kernels."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from minifuser.codegen.given_kernels import KERNEL_PARTS
from minifuser.codegen.kernel import Kernel, generate_kernel
from minifuser.codegen.overwrites import InPlace
from minifuser.display.text import format_report
from minifuser.errors import MinifuserError
from minifuser.frontend.trace import Fallback
from minifuser.ir import Graph, Node, Origin
from minifuser.memory.in_place import plan_in_place
from minifuser.memory.planner import WorkingMemory, plan_memory
from minifuser.ops.record import KERNEL_ROLES, Role
from minifuser.ops.table import OPS, role_of
from minifuser.parts import PARTS, Replacements, replaced
from minifuser.passes.decisions import Decision
from minifuser.passes.options import Options, Target
from minifuser.passes.steps import PASS_NAMES, Step, run_passes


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

    A call that cannot be compiled has a `fallback`, which says where and why, and no steps.
    """

    name: str
    steps: tuple[Step, ...] = ()
    kernels: tuple[Kernel, ...] = ()
    schedule: str = ""
    fallback: Fallback | None = None
    path: Path | None = None  # Only for a static runtime.
    _replacements: Replacements = field(default_factory=dict)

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

    def __repr__(self) -> str:
        return format_report(self)


def check_options(options: Options) -> None:
    for name in options.skip:
        if name not in PASS_NAMES:
            raise MinifuserError(f"there is no pass '{name}'; they are {', '.join(PASS_NAMES)}")
    known = (*PASS_NAMES, *PARTS, *KERNEL_PARTS)
    for name in options.replace:
        if name not in known and name not in OPS:
            raise MinifuserError(f"there is no pass '{name}', part or op. Try {', '.join(known)}")


def compile_graph(
    name: str, graph: Graph, target: Target, options: Options, updates: Mapping[int, int]
) -> Compilation:
    with replaced(options.replace):
        steps = run_passes(graph, target, options)
        groups = plan_in_place(steps[-1].graph, updates).items()
        if target.is_general:  # Which stores are needless would depend on the sizes.
            groups = {group: InPlace() for group, _ in groups}.items()
        kernels = tuple(generate_kernel(group, target, in_place) for group, in_place in groups)
    return Compilation(name, steps, kernels, target.schedule, _replacements=options.replace)
