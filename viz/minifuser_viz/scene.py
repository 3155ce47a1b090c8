"""From a graph to the boxes and arrows that show it, with no thought yet for looks."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from minifuser.display.labels import arguments_of, settings_of
from minifuser.display.names import functions_of
from minifuser.display.products import in_blas, is_placement
from minifuser.display.words import counted
from minifuser.ir import Graph, Node, Value
from minifuser.ir.printer import format_number
from minifuser.ir.symbol import CONSTANT, FUSION_GROUP
from minifuser.ops.record import Role
from minifuser.ops.table import base_of, is_literal
from minifuser.passes.decisions import Decision
from minifuser_viz.plumbing import role_name


@dataclass(frozen=True, eq=False)
class Box:
    role: str  # A key of `style.LOOKS`.
    title: str
    detail: str
    name: str  # That of the value which it makes or shows.
    node: Node | None = None
    kernel: int | None = None  # The group that it is in, or is.
    note: str = ""  # For a product: who computes it, and why.
    type: str = ""  # Of the value that it makes or shows.
    functions: str = ""  # The user's, that a collapsed kernel comes from.
    repeats: tuple[Box, ...] = ()  # The later ones that are alike, and are folded into it.


@dataclass(frozen=True, eq=False)
class Arrow:
    source: Box
    target: Box
    value: Value
    through_memory: bool
    refusals: tuple[Decision, ...] = ()
    leads_back: bool = False  # From one repeat of folded layers to the next.


@dataclass
class Scene:
    boxes: list[Box] = field(default_factory=list)
    arrows: list[Arrow] = field(default_factory=list)
    apart: list[tuple[Box, Box, Decision]] = field(default_factory=list)  # Refused horizontally.
    is_overview: bool = False

    @property
    def layout_effort(self) -> int:
        """Graphviz puts a hidden node on each row that an arrow crosses, and slows with those."""
        row = dict.fromkeys(self.boxes, 0)
        for arrow in self.arrows:
            row[arrow.target] = max(row[arrow.target], row[arrow.source] + 1)
        for arrow in reversed(self.arrows):  # An input sinks to just above its first reader.
            if arrow.source.role in ("input", "constant"):
                row[arrow.source] = row[arrow.target] - 1
        crossed = sum(abs(row[arrow.target] - row[arrow.source]) for arrow in self.arrows)
        return 2 * len(self.boxes) + crossed


def scene_of(
    graph: Graph,
    decisions: Sequence[Decision] = (),
    *,
    inline: Mapping[Value, str],
    collapse: bool = False,
    results: Sequence[str] = (),
) -> Scene:
    """With `collapse`, a fusion group is one box, and the views and constants are left out.

    `results` has a label for each output. The values in `inline` get no box, and are written into
    the ops that read them: see plumbing.py.
    """
    return _Builder(graph, decisions, collapse, inline).build(results)


class _Builder:
    def __init__(
        self,
        graph: Graph,
        decisions: Sequence[Decision],
        collapse: bool,
        inline: Mapping[Value, str],
    ) -> None:
        self.graph, self.collapse, self.inline = graph, collapse, inline
        self.refusals = [each for each in decisions if each.is_refusal and not is_placement(each)]
        self.notes = {each.nodes[0]: each.sentence for each in filter(is_placement, decisions)}
        self.in_blas = in_blas(decisions)
        self.scene = Scene()
        self.box_of: dict[Value, Box] = {}
        self.by_name: dict[str, Box] = {}
        self.shown: set[Decision] = set()
        self.used_literals: set[Box] = set()
        self.about: dict[str, list[Decision]] = {}
        for decision in self.refusals:
            self.about.setdefault(decision.nodes[0], []).append(decision)

    def build(self, results: Sequence[str]) -> Scene:
        for value in _inputs_from_left_to_right(self.graph):
            if value not in self.inline:
                self.add(Box("input", str(value), "", value.name, type=_type_of(value)), [value])
        kernels = 0
        for node in self.graph.nodes:
            if node.kind is FUSION_GROUP:
                self.group(node, kernels)
                kernels += 1
            elif node.outputs[0] in self.inline:
                continue
            elif (
                self.collapse
                and role_name(node) == Role.VIEW.value
                and node.inputs[0] in self.box_of
            ):
                self.box_of[node.output] = self.box_of[node.inputs[0]]
            else:
                self.single(node)
        for at, value in enumerate(self.graph.outputs):
            title = results[at] if at < len(results) else str(value)
            box = Box("output", title, "", value.name, type=_type_of(value))
            self.connect([value], self.add(box, []), set())
        for decision in self.refusals:
            boxes = [self.by_name.get(name) for name in decision.nodes]
            # Two readers that are refused for a cycle have a path between them, and need no line.
            is_told = decision in self.shown or decision.reason == "cycle"
            if not is_told and len(boxes) == 2 and boxes[0] and boxes[1]:
                self.scene.apart.append((boxes[0], boxes[1], decision))
        return self.scene

    def group(self, group: Node, number: int) -> None:
        nodes = list(group.subgraph.flat_nodes())
        members = {node.name for node in nodes}
        if self.collapse:
            ops = [node.kind for node in nodes if node.kind is not CONSTANT]
            title, kinds = f"Kernel {number}: {counted(len(ops), 'op')}", dict.fromkeys(ops)
            box = Box("fusion group", title, ", ".join(kinds), group.name, group, number)
            types = dict.fromkeys(map(_type_of, group.outputs))
            box = replace(box, type=", ".join(types), functions=functions_of(nodes))
            self.by_name.update(dict.fromkeys(members, box))
            self.connect(group.inputs, self.add(box, group.outputs), members)
            return
        # Parsed text has other objects inside a group than outside it.
        outer = dict(zip(group.subgraph.inputs, group.inputs, strict=True))
        for node in nodes:
            if node.outputs[0] not in self.inline:
                inputs = [outer.get(value, value) for value in node.inputs]
                self.connect(
                    inputs, self.add(self.box(node, inputs, number), node.outputs), members
                )
        for inside, outside in zip(group.subgraph.outputs, group.outputs, strict=True):
            self.box_of[outside] = self.box_of[outer.get(inside, inside)]

    def single(self, node: Node) -> None:
        self.connect(node.inputs, self.add(self.box(node, node.inputs), node.outputs), {node.name})

    def box(self, node: Node, inputs: Sequence[Value], kernel: int | None = None) -> Box:
        operands = [self.inline.get(value, "·") for value in inputs]
        box = replace(_box(node, operands, kernel), note=self.notes.get(node.name, ""))
        if node.name in self.in_blas:
            box = replace(box, role=Role.LIBRARY.value, detail=f"{box.detail} in BLAS".lstrip())
        if self.collapse and (functions := functions_of([node])):
            box = replace(box, detail=f"{box.detail} for {functions}".lstrip())
        return box

    def add(self, box: Box, values: Iterable[Value]) -> Box:
        self.scene.boxes.append(box)
        for value in values:
            self.box_of[value] = self.by_name[value.name] = box
        return box

    def connect(self, values: Iterable[Value], target: Box, members: set[str]) -> None:
        """`members` names the nodes that run together with the target."""
        for value in dict.fromkeys(each for each in values if each not in self.inline):
            source = self.box_of[value]
            if source in self.used_literals:  # A copy for each use saves a long edge.
                source = self.add(replace(source), [])
            elif is_literal(source.node):
                self.used_literals.add(source)
            in_register = source.kernel is not None and source.kernel == target.kernel
            is_scalar = (
                is_literal(source.node)
                or source.role == Role.HOST.value
                or (value.known_type is not None and value.type.weak)
            )
            base = base_of(value, self.graph.producers)
            about = self.about.get(base.name, [])
            refusals = [each for each in about if members.intersection(each.nodes[1:])]
            if in_register:
                refusals = []
            elif refusals and value is not base:  # Add why the view was not lifted.
                refusals += [each for each in about if len(each.nodes) == 1]
            self.shown.update(refusals)
            arrow = Arrow(source, target, value, not in_register and not is_scalar, (*refusals,))
            self.scene.arrows.append(arrow)


def _inputs_from_left_to_right(graph: Graph) -> list[Value]:
    """Graphviz starts from the order that it is given, and a formula's own order crosses least."""
    producers = {value: node for node in graph.flat_nodes() for value in node.outputs}
    seen: dict[Value, None] = {}
    pending = [*reversed(graph.inputs), *reversed(graph.outputs)]
    while pending:
        if (value := pending.pop()) not in seen:
            seen[value] = None
            pending += reversed(producers[value].inputs if value in producers else ())
    return list(filter(set(graph.inputs).__contains__, seen))


def _type_of(value: Value) -> str:
    return value.known_type.brief() if value.known_type else ""


def _box(node: Node, operands: Sequence[str], kernel: int | None) -> Box:
    title = node.kind.unqualified
    is_named_after_op = node.name.partition(".")[0] in (title, "const", "concatenate")
    detail = "" if is_named_after_op else f"%{node.name}"
    if node.kind is CONSTANT:
        constant = np.asarray(node.attributes["value"])
        title, detail = format_number(constant[()]) if not constant.ndim else "constant", ""
    elif node.kind in ("slice", "transpose", "window", "matmul"):
        detail = f"{detail} {settings_of(node)}".strip()
    elif (arguments := arguments_of(node, operands)).strip("·, "):
        detail = f"{detail} ({arguments})".lstrip()
    else:
        title = f"{title} {settings_of(node)}".rstrip()
    type = "" if is_literal(node) else ", ".join(filter(None, map(_type_of, node.outputs)))
    return Box(role_name(node), title, detail, node.name, node, kernel, type=type)
