"""A compilation as a slide show: each step, and within the fuser each decision."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from minifuser.compile import Compilation
from minifuser.display.changes import Changes, changes_between
from minifuser.display.links import Repeats, repeats_by_step
from minifuser.display.products import in_blas, not_fused
from minifuser.ir import Node
from minifuser.ir.symbol import FUSION_GROUP
from minifuser.ops.table import is_literal
from minifuser.passes.decisions import Decision, Verdict
from minifuser.passes.steps import Step

KERNELS = "kernels"  # The name of the last stage, which no pass has.


class Block(NamedTuple):
    """Nodes that run together. Only a finished group has the number of a kernel."""

    nodes: tuple[Node, ...]
    kernel: int | None = None


@dataclass(frozen=True, eq=False)
class Stage:
    name: str
    step: Step
    purpose: str
    changes: Changes
    repeats: Repeats
    node_count: int
    kernel_count: int
    bytes_moved: int
    decided: int | None = None  # Within the fuser: how many of its decisions have been taken.
    # Where each node is in its group, and the merge that joins it to the one before.
    _places: dict[str, tuple[int, int]] = field(default_factory=dict)

    @property
    def is_idle(self) -> bool:
        return self.name not in ("trace", KERNELS) and self.decided is None and not self.changes

    @property
    def decision(self) -> Decision | None:
        return self.step.decisions[self.decided - 1] if self.decided else None

    @property
    def taken(self) -> tuple[Decision, ...]:
        """The fuser's decisions so far."""
        is_fused = self.name == KERNELS or self.decided is not None
        return self.step.decisions[: self.decided] if is_fused else ()

    @property
    def refusals(self) -> list[Decision]:
        return not_fused(self.taken)

    def blocks(self) -> list[Block]:
        """The step's graph in order, with its groups as far as they have grown."""
        found, kernel = [], 0
        for node in self.step.graph.nodes:
            if node.kind is not FUSION_GROUP:
                found.append(Block((node,)))
                continue
            members = [each for each in node.subgraph.flat_nodes() if not is_literal(each)]
            members.sort(key=lambda each: self._places.get(each.name, (0, 0)))
            found += [Block((*members,), kernel)] if self.decided is None else self._cut(members)
            kernel += 1
        return found

    def _cut(self, members: list[Node]) -> list[Block]:
        runs: list[list[Node]] = []
        for node in members:
            if not runs or self._places.get(node.name, (0, 0))[1] > (self.decided or 0):
                runs.append([])
            runs[-1].append(node)
        return [Block(tuple(run)) for run in runs]


def stages_of(compilation: Compilation) -> list[Stage]:
    *earlier, last = compilation.steps
    nothing = Changes()
    stages, repeats = [], repeats_by_step(compilation)
    for before, step in zip((None, *earlier), earlier, strict=False):
        changes = changes_between(before.graph, step.graph) if before else nothing
        counts = step.node_count, step.kernel_count, step.bytes_moved
        stages.append(Stage(step.name, step, step.purpose, changes, repeats[step], *counts))

    places, start = _merge_order(last.decisions), earlier[-1]
    saved = (each.bytes * (each.verdict is Verdict.MERGED) for each in last.decisions)
    # A merge leaves one kernel fewer, and so does a product that goes to BLAS.
    gone = (each.verdict is Verdict.MERGED or bool(in_blas([each])) for each in last.decisions)
    progress = zip(accumulate(gone, initial=0), accumulate(saved, initial=0), strict=True)
    for decided, (fewer, bytes_saved) in enumerate(progress):
        counts = start.node_count, start.kernel_count - fewer, start.bytes_moved - bytes_saved
        stage = Stage(
            last.name, last, last.purpose, nothing, repeats[last], *counts, decided, places
        )
        stages.append(stage)

    counts = last.node_count, last.kernel_count, last.bytes_moved
    purpose = "Write each group as OpenCL. NumPy runs whatever is outside a box."
    return [*stages, Stage(KERNELS, last, purpose, nothing, repeats[last], *counts, None, places)]


def _merge_order(decisions: tuple[Decision, ...]) -> dict[str, tuple[int, int]]:
    """A merge lays its second group after its first. In that order, groups grow and none moves."""
    runs: dict[str, list[str]] = {}
    joined_by: dict[str, int] = {}
    for number, decision in enumerate(decisions, 1):
        if decision.verdict is Verdict.MERGED:
            first, second = (runs.setdefault(name, [name]) for name in decision.nodes)
            joined_by[second[0]] = number
            first += second
            runs.update(dict.fromkeys(second, first))
    finished = {id(run): run for run in runs.values()}.values()
    return {name: (at, joined_by.get(name, 0)) for run in finished for at, name in enumerate(run)}
