"""A stage's graph as rows: one for each op, with a box around each group."""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from minifuser.display.folding import times
from minifuser.display.labels import arguments_of, settings_of
from minifuser.display.links import Link, link_of
from minifuser.display.names import functions_of, kernel_title
from minifuser.display.products import in_blas
from minifuser.display.stages import Block, Stage
from minifuser.display.words import counted
from minifuser.ir import Graph, Node, Value
from minifuser.ir.printer import format_number
from minifuser.ir.symbol import FUSION_GROUP
from minifuser.ops.record import Role
from minifuser.ops.table import is_literal, role_of
from minifuser.passes.decisions import Decision
from minifuser_tui.explorer.folds import Fold, fold_blocks
from minifuser_tui.explorer.wires import Wiring


class Row(NamedTuple):
    key: str  # What it is about, in this stage and in others: mostly a value's name.
    text: str
    link: Link = Link()
    wiring: Wiring = Wiring()
    value: Value | None = None
    node: Node | None = None
    block: Block | None = None  # The group whose box it is part of.
    part: str = ""  # Of that box: "top", "side", "bottom", or "closed" for all of it.
    # A row that stands for the layers that are folded away has no box, and its part is "fold".
    mark: str = " "  # "+" added, "~" rewritten, "*" in the current decision, "!" a refusal.
    refusals: tuple[Decision, ...] = ()


# The fuser's many stages all show one graph, so its rows are put into words only once.
_described: WeakKeyDictionary[Graph, dict[Node, tuple[str, Link, Wiring]]] = WeakKeyDictionary()


def box_key(block: Block) -> str:
    return f"box {block.nodes[0].name}"


def graph_rows(
    stage: Stage,
    closed: Container[str],
    verdicts: Mapping[int, str],
    is_folded: bool = False,
    wanted: str | None = None,
) -> list[Row]:
    """`closed` has the keys of collapsed boxes, and `verdicts` a mark for each kernel.

    If layers that repeat are folded, the row whose key is `wanted` is shown all the same.
    """
    maker = _RowMaker(stage, closed, verdicts)
    return list(maker.rows(maker.folded(wanted) if is_folded else stage.blocks()))


class _RowMaker:
    def __init__(self, stage: Stage, closed: Container[str], verdicts: Mapping[int, str]) -> None:
        self.stage, self.graph = stage, stage.step.graph
        self.closed, self.verdicts = closed, verdicts
        self.literals = {node.name: node for node in self.graph.flat_nodes() if is_literal(node)}
        self.marks = {node.name: "+" for node in stage.changes.added}
        self.marks |= {node.name: "~" for _, node in stage.changes.rewritten}
        self.marks |= dict.fromkeys(stage.decision.nodes if stage.decision else (), "*")
        self.known = _described.setdefault(self.graph, {})
        self.in_blas = in_blas(stage.taken)
        self.calls = {
            value.name
            for node in (self.graph.nodes if stage.taken else ())
            if node.kind is not FUSION_GROUP
            for value in node.outputs
        }
        self.counts: Mapping[Node, int] = {}  # By a block's first node: how many it stands for.
        self.refused: dict[str, list[Decision]] = {}
        for decision in stage.refusals:
            self.refused.setdefault(decision.nodes[-1], []).append(decision)

    def folded(self, wanted: str | None) -> Sequence[Block | Fold]:
        def changes(block: Block) -> Hashable:
            marks = frozenset(self.marks.get(node.name) for node in block.nodes)
            is_wrong = block.kernel is not None and self.verdicts.get(block.kernel) == "✗"
            return block if is_wrong else marks - {"*", None}

        def is_wanted(block: Block) -> bool:
            names = [node.name for node in block.nodes]
            return wanted in (box_key(block), *names) or "*" in map(self.marks.get, names)

        parts, self.counts = fold_blocks(self.stage.blocks(), changes, is_wanted)
        return parts

    def rows(self, parts: Sequence[Block | Fold]) -> Iterator[Row]:
        # An input comes just before its first reader, so that its wire is short.
        waiting = {value.name: value for value in self.graph.inputs}
        folded_away: set[str] = set()
        for part in parts:
            operands = [value.name for node in part.nodes for value in node.inputs]
            if isinstance(part, Fold):
                folded_away.update(operands)
                yield self.fold(part)
            else:
                yield from (self.input(waiting.pop(name)) for name in operands if name in waiting)
                yield from self.block(part)
        yield from (self.input(x) for name, x in waiting.items() if name not in folded_away)
        names = [value.name for value in self.graph.outputs]
        yield Row(
            "return", f"return {', '.join(self.operands(self.graph.outputs))}", wiring=Wiring(names)
        )

    def input(self, value: Value) -> Row:
        text = f"{value} = input  {value.type.brief()}"
        return Row(value.name, text, Link((value.name,)), Wiring((), [value.name]), value)

    def fold(self, fold: Fold) -> Row:
        wiring = self.outer_wiring([self.node(node) for node in fold.nodes if not is_literal(node)])
        link = link_of(fold.nodes, self.stage.repeats)
        return Row(f"fold {fold.nodes[0].name}", fold.text, link, wiring, part="fold")

    def block(self, block: Block) -> Iterator[Row]:
        first = block.nodes[0]
        if len(block.nodes) == 1 and block.kernel is None:
            # A literal is written into its readers, and has a row only if it is marked.
            if first.name not in self.literals or first.name in self.marks:
                yield from self.with_refusals(self.node(first))
            return
        inside = [self.node(node, block) for node in block.nodes]
        if block.kernel is None:
            name = functions_of(block.nodes) or "group"
        else:
            name = kernel_title(block.kernel, block.nodes)
        name += times(self.counts.get(first, 1))
        verdict = "" if block.kernel is None else self.verdicts.get(block.kernel, "")
        title = f"{name}: {counted(len(inside), 'op')} {verdict}".rstrip()
        top = Row(
            box_key(block), title, link_of(block.nodes, self.stage.repeats), block=block, part="top"
        )
        if top.key in self.closed:
            refusals = tuple(each for row in inside for each in row.refusals)
            yield top._replace(part="closed", wiring=self.outer_wiring(inside), refusals=refusals)
        else:
            yield top
            yield from (each for row in inside for each in self.with_refusals(row))
            yield Row(f"end of {top.key}", "", block=block, part="bottom")

    def with_refusals(self, row: Row) -> Iterator[Row]:
        """Each gets a row of its own under the op, where a narrow terminal cannot cut it off."""
        yield row
        for at, refusal in enumerate(row.refusals):
            other = "".join(f" with %{name}" for name in refusal.nodes[:-1])
            text = f"  not fused{other}: {refusal.reason}"
            if refusal.reason in ("library_call", "blas"):  # Say which of the two is the call.
                call = next((x for x in refusal.nodes[::-1] if x in self.calls), refusal.nodes[0])
                text = f"  not fused{other}: %{call} is a library call"
            key = f"refusal {at} of {row.key}"
            yield Row(key, text, block=row.block, part=row.part, mark="!", refusals=(refusal,))

    def outer_wiring(self, inside: list[Row]) -> Wiring:
        own = dict.fromkeys(row.key for row in inside)
        others = (node for node in self.graph.flat_nodes() if node.name not in own)
        needed = {value.name for node in others for value in node.inputs}
        needed.update(value.name for value in self.graph.outputs)
        reads = [name for row in inside for name in row.wiring.reads if name not in own]
        return Wiring(reads, [name for name in own if name in needed])

    def node(self, node: Node, block: Block | None = None) -> Row:
        if node not in self.known:
            self.known[node] = self.described(node)
        text, link, wiring = self.known[node]
        text += "  (BLAS)" * (node.name in self.in_blas)
        if node.name in self.in_blas or (not block and role_of(node) is Role.LIBRARY):
            text += times(self.counts.get(node, 1))
        mark, refusals = self.marks.get(node.name, " "), tuple(self.refused.get(node.name, ()))
        part = "side" if block else ""
        return Row(
            node.name, text, link, wiring, node.outputs[0], node, block, part, mark, refusals
        )

    def described(self, node: Node) -> tuple[str, Link, Wiring]:
        reads = [value.name for value in node.inputs if value.name not in self.literals]
        defines = [] if is_literal(node) else [value.name for value in node.outputs]
        operands = self.operands(node.outputs if is_literal(node) else node.inputs)
        kind, arguments = node.kind + settings_of(node), arguments_of(node, operands)
        types, role = ", ".join(value.type.brief() for value in node.outputs), role_of(node)
        note = f"  ({role.value})" if role in (Role.VIEW, Role.LIBRARY) else ""
        text = f"{', '.join(map(str, node.outputs))} = {kind}({arguments})  {types}{note}"
        text = "∂ " * node.is_backward + text
        return text, link_of([node], self.stage.repeats), Wiring(reads, defines)

    def operands(self, values: tuple[Value, ...]) -> list[str]:
        return [
            format_number(np.asarray(self.literals[value.name].attributes["value"])[()])
            if value.name in self.literals
            else str(value)
            for value in values
        ]
