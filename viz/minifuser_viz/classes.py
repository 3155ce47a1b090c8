"""The CSS classes that alone link the panes of the report.

    line-N      whatever comes from one line of source
    root-N      whatever descends from one node of the traced graph
    refusal-N   one refusal, in a list and as an edge
    kernel-N    a box that is in kernel N, or is that kernel

Numbers stand for names and lines, so that no text of the user's gets into a class.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from minifuser import Compilation
from minifuser.display.links import Link, link_of, nodes_by_name, repeats_by_step
from minifuser.ir import Node
from minifuser.ops.table import is_literal
from minifuser.passes.decisions import Decision
from minifuser_viz.panel import Panel
from minifuser_viz.scene import Box


class Classes:
    def __init__(self, compilation: Compilation) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._repeats = repeats_by_step(compilation)
        self._last = compilation.steps[-1]
        self._nodes = nodes_by_name(compilation)

    def of(self, link: Link) -> str:
        return " ".join([*self._named("root", link.roots), *self._named("line", link.origins)])

    def of_box(self, box: Box, panel: Panel) -> str:
        if box.node is None or panel.step is None:
            return self.of(Link((box.name,)))
        arrows = panel.scene.arrows if is_literal(box.node) else ()
        readers = [each.target.node for each in arrows if each.source is box and each.target.node]
        boxes = (box, *box.repeats)
        link = link_of((x.node for x in boxes if x.node), self._repeats[panel.step], readers)
        return self._in_kernels(link, [each.kernel for each in boxes])

    def of_node(self, node: Node, kernel: int | None) -> str:
        """For a node of the last graph."""
        return self._in_kernels(link_of([node], self._repeats[self._last]), [kernel])

    def _in_kernels(self, link: Link, kernels: Sequence[int | None]) -> str:
        return self.of(link) + "".join(f" kernel-{each}" for each in kernels if each is not None)

    def of_refusals(self, refusals: Sequence[Decision]) -> str:
        names = (name for refusal in refusals for name in refusal.nodes)
        nodes = [self._nodes[name] for name in names if name in self._nodes]
        link = link_of(nodes, self._repeats[self._last])
        return " ".join([*self._named("refusal", refusals), self.of(link)])

    def _named(self, kind: str, things: Sequence[Hashable]) -> list[str]:
        numbers = self._numbers
        return [f"{kind}-{numbers.setdefault((kind, each), len(numbers))}" for each in things]
