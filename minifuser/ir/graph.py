"""Graphs in SSA form: each value is defined once, by an input or a node, and never changes.

Graphs are immutable too, so a pass returns a new one and the old one can still be shown and run.
A value's name is its identity: it is unique in its graph, and passes keep it.
"""

from __future__ import annotations

import linecache
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import PurePath
from typing import NamedTuple

from minifuser.errors import MinifuserError
from minifuser.ir.attributes import AttributeKind, Attributes
from minifuser.ir.symbol import FUSION_GROUP, Symbol
from minifuser.ir.types import TensorType

_JOINERS = "\N{ZERO WIDTH JOINER}\N{ZERO WIDTH NON-JOINER}\N{WORD JOINER}"


def is_printable(character: str) -> bool:
    """Python's own test fails every space but ASCII's, and the joiners of Persian and emoji."""
    is_space = unicodedata.category(character) == "Zs"
    return character.isprintable() or is_space or character in _JOINERS


def printable(line: str) -> str:
    """A user's text may hold a control code, which a terminal would obey."""
    return "".join(each if is_printable(each) else "?" for each in line.expandtabs(4))


class Frame(NamedTuple):
    """One of the user's functions, or PyTorch modules, that was running when a node was made."""

    function: str
    place: int = 0  # Where in the function. It tells apart two calls on one line.
    variable: str = ""  # The one that takes the result of that place, if any does.
    returns: bool = False  # Whether the function returns that result.


@dataclass(frozen=True)
class Origin:
    """The line of source that a node came from. A line of IR text has no file."""

    file: str
    line: int
    # A copy of `Node.is_backward`, for users. The compiler reads the node's own.
    is_backward: bool = field(default=False, compare=False)
    # These two are only for labels, so IR text and files leave them out. The stack goes from the
    # traced function inwards. The other names the argument whose new value the node is, if any.
    _stack: tuple[Frame, ...] = field(default=(), compare=False, repr=False)
    _updates: str = field(default="", compare=False, repr=False)

    @property
    def text(self) -> str:
        """The line itself, if its file can be read."""
        return printable(linecache.getline(self.file, self.line).strip())

    def __str__(self) -> str:
        return (
            f"{printable(PurePath(self.file).name)}:{self.line}"
            if self.file
            else f"line {self.line}"
        )


@dataclass(frozen=True, eq=False)
class Value:
    """An input of a graph, or a result of a node. It prints as `%name`."""

    name: str
    known_type: TensorType | None = None  # None until a call gives the graph its types.

    @property
    def type(self) -> TensorType:
        if self.known_type is None:
            raise MinifuserError(f"{self} has no type until the graph is called with arguments")
        return self.known_type

    def __str__(self) -> str:
        return f"%{self.name}"


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """One use of an op, as in `%y = add(%a, %b)`."""

    kind: Symbol
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    attributes: Attributes = field(default_factory=Attributes)
    origin: Origin | None = None
    ancestor: str | None = None  # For a node that a pass made: the first graph's node behind it.
    is_backward: bool = False  # It is part of a gradient. The fuser treats such nodes differently.

    def __post_init__(self) -> None:
        object.__setattr__(self, "kind", Symbol(self.kind))
        object.__setattr__(self, "attributes", self.attributes.frozen())
        if self.origin and self.origin.is_backward != self.is_backward:  # Either one may say so.
            object.__setattr__(self, "is_backward", True)
            object.__setattr__(self, "origin", replace(self.origin, is_backward=True))

    @property
    def output(self) -> Value:
        """The result of a node that has just one."""
        (only,) = self.outputs
        return only

    @property
    def name(self) -> str:
        return self.outputs[0].name

    @property
    def subgraph(self) -> Graph:
        """What a `FusionGroup` computes, or a `Gradient` differentiates."""
        graph: Graph = self.attributes.read("subgraph", AttributeKind.GRAPH)
        return graph

    def __repr__(self) -> str:
        from minifuser.ir.printer import format_node

        return format_node(self)


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """A program: its inputs, its nodes in the order that they run, and its outputs."""

    inputs: tuple[Value, ...]
    nodes: tuple[Node, ...]  # In an order in which they can run.
    outputs: tuple[Value, ...]

    @cached_property
    def producers(self) -> dict[Value, Node]:
        """The node that defines each value. The graph's inputs have none."""
        return {value: node for node in self.nodes for value in node.outputs}

    @cached_property
    def users(self) -> dict[Value, list[Node]]:
        """The nodes that read each value, in order."""
        users: dict[Value, list[Node]] = {value: [] for value in (*self.inputs, *self.producers)}
        for node in self.nodes:
            for value in dict.fromkeys(node.inputs):
                users[value].append(node)
        return users

    @cached_property
    def last_uses(self) -> dict[Node, list[Value]]:
        """The values that nothing needs any more once each node has run."""
        last = {value: node for node in self.nodes for value in (*node.inputs, *node.outputs)}
        for value in self.outputs:
            last.pop(value, None)
        dying: dict[Node, list[Value]] = {node: [] for node in self.nodes}
        for value, node in last.items():
            dying[node].append(value)
        return dying

    def flat_nodes(self) -> Iterator[Node]:
        """Every node, with each fusion group replaced by the nodes inside it."""
        for node in self.nodes:
            yield from node.subgraph.flat_nodes() if node.kind is FUSION_GROUP else (node,)

    def __repr__(self) -> str:
        from minifuser.ir.printer import format_graph

        return format_graph(self)
