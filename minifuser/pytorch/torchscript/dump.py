"""Read what PyTorch prints for a graph, as people paste it.

    graph(%x.1 : Tensor):
      %1 : int = prim::Constant[value=2]()
      %y : Tensor = aten::mul(%x.1, %1) # model.py:3:8
      return (%y)

Each node has a line to itself, and a block ends with `->`, so indentation never matters. Whatever
comes before the IR on a line is taken for a log's prefix, and all outside a graph for prose.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from minifuser.errors import ScriptError
from minifuser.ir import Origin
from minifuser.pytorch.torchscript.running import MAX_NESTING, error_at, registered

LONGEST_LINE = 100_000

_NAME = r"%[\w.]+"
_START = re.compile(
    r"(?P<section>\bwith \w+::\w+ = graph\()|(?P<graph>\bgraph\((?=%|\)))|(?P<block>\bblock\d+\()"
    rf"|(?P<end>(?:->|\breturn) \((?=%|\)))|(?P<node>(?<![\w.]){_NAME} :|(?<!\S)= \w+::)"
)
_NODE = re.compile(
    r"(?P<kind>\w+::\w+)(?:\[(?P<attributes>.*?)\])?"
    r"\((?P<inputs>[%\w., ]*)\)(?:,? *scope:.*| *#.*)?"
)
_DECLARATION = re.compile(rf"({_NAME}) : ")
_GROUP = re.compile(r"prim::\w+_\d+")


class Declared(NamedTuple):
    name: str
    type: str

    @property
    def is_module(self) -> bool:
        return self.type.startswith("__torch__.")

    @property
    def stem(self) -> str:
        """`x` for `%x.1`: PyTorch numbers the values that one variable takes."""
        return re.sub(r"\.\d+$", "", self.name[1:])


@dataclass
class Block:
    """A graph, the body of a loop, or one side of an `if`."""

    origin: Origin
    inputs: list[Declared]
    nodes: list[Instruction] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)

    def walk(self) -> Iterator[Instruction]:
        for node in self.nodes:
            yield node
            for block in node.blocks:
                yield from block.walk()


@dataclass
class Instruction:
    origin: Origin
    outputs: list[Declared]
    kind: str
    attributes: str
    inputs: list[str]
    blocks: list[Block] = field(default_factory=list)

    @property
    def is_group(self) -> bool:
        """Its body follows the graph, in a `with` section."""
        return bool(_GROUP.fullmatch(self.kind))


class _Line(NamedTuple):
    origin: Origin
    sort: str  # The name of a group of `_START`.
    text: str


def read_dump(text: str, file: str | None = None) -> Block:
    lines, file = registered(text, file, "graph")
    reader = _Reader(list(_lines_of_graphs(lines, file)), Origin(file, len(lines)))
    if not reader.lines:
        raise ScriptError(f"{file} holds no graph: no line has `graph(%...` on it")
    graph = reader.graph(reader.take("graph"), depth=0)
    if reader.lines:
        extra = reader.lines[-1]
        problem = (
            "a second graph starts here; keep one" if extra.sort == "graph" else "no node uses this"
        )
        raise error_at(extra.origin, problem)
    return graph


def _lines_of_graphs(lines: list[str], file: str) -> Iterator[_Line]:
    header, prefix, is_inside = None, None, False
    for number, raw in enumerate(lines, 1):
        origin, line = Origin(file, number), raw.rstrip()
        # In 2018 a graph and a block were printed in braces.
        line = f"{line[:-2]}:" if line.endswith(") {") else re.sub(r"(?<!\S)\}$", "", line)
        if len(line) > LONGEST_LINE:
            raise ScriptError(f"{origin}: the line is over {LONGEST_LINE:,} characters long")
        found = _START.search(line)
        sort = str(found and found.lastgroup)
        before = _shape_of_prefix(line[: found.start()] if found else line)
        if sort in ("graph", "section") and found:
            header, prefix, is_inside = _Line(origin, sort, line[found.start() :]), None, True
        elif not is_inside or (not found and before in ("", prefix)):
            continue
        elif before.startswith(f"{prefix or ''}#") and (prefix is not None or not found):
            continue  # A comment, or a node that was turned into one.
        elif not found:
            if prefix is not None or "%" in line:
                raise error_at(origin, "this is not a line of a graph. Was a long line wrapped?")
        elif prefix not in (None, before):
            raise error_at(origin, "this line does not start as those before it do")
        elif header:  # Each input of a graph has a line.
            header, prefix = header._replace(text=f"{header.text} {line[found.start() :]}"), before
        else:
            prefix, is_inside = before, not line[found.start() :].startswith("return")
            yield _Line(origin, sort, line[found.start() :])
        if header and header.text.endswith("):"):
            yield header
            header = None
    if header:
        raise error_at(header.origin, "the graph's inputs do not end with `):`")


def _shape_of_prefix(text: str) -> str:
    """A log's times differ from line to line, but not what stands between them."""
    return re.sub(r"[\d\s]", "", text)


def _declarations(text: str) -> list[Declared]:
    _, *parts = _DECLARATION.split(text)
    return [
        Declared(name, type.strip(" ,")) for name, type in zip(parts[::2], parts[1::2], strict=True)
    ]


class _Reader:
    def __init__(self, lines: list[_Line], end: Origin) -> None:
        self.lines, self.end = lines[::-1], end

    def take(self, *sorts: str) -> _Line:
        if not self.lines:
            raise ScriptError(f"{self.end}: the text ends before the graph does")
        if self.lines[-1].sort not in sorts:
            raise error_at(self.lines[-1].origin, "a line is missing before this one")
        return self.lines.pop()

    def graph(self, header: _Line, depth: int) -> Block:
        """After a graph come the sections of its own groups, each followed by those of its own."""
        graph = self.block(header, depth, closing="return")
        groups = {node.kind: node for node in graph.walk() if node.is_group}
        while groups:
            label = self.lines[-1].text.split()[1] if self.lines else ""
            if label not in groups:
                kind, node = next(iter(groups.items()))
                raise error_at(node.origin, f"the section `with {kind} = graph(...` is missing")
            groups.pop(label).blocks.append(self.graph(self.take("section"), depth + 1))
        return graph

    def block(self, header: _Line, depth: int, closing: str) -> Block:
        if depth > MAX_NESTING:
            raise ScriptError(f"{header.origin}: blocks are nested over {MAX_NESTING} deep")
        block = Block(header.origin, _declarations(header.text.removesuffix("):")))
        while (line := self.take("node", "end")).sort == "node":
            node = _instruction(line)
            while self.lines and self.lines[-1].sort == "block":
                node.blocks.append(self.block(self.take("block"), depth + 1, closing="->"))
            block.nodes.append(node)
        results = re.fullmatch(rf"{closing} \(([%\w., ]*)\)\W*", line.text)
        if not results:
            raise error_at(line.origin, f"expected `{closing} (...)`")
        block.outputs = re.findall(_NAME, results[1])
        return block


def _instruction(line: _Line) -> Instruction:
    outputs, _, call = f" {line.text}".partition(" = ")
    found = _NODE.fullmatch(call)
    if not found:
        raise error_at(line.origin, "expected `%result : Type = kind(%inputs)`. Was it cut short?")
    inputs = re.findall(_NAME, found["inputs"])
    return Instruction(
        line.origin, _declarations(outputs), found["kind"], found["attributes"] or "", inputs
    )
