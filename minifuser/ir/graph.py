"""Graphs in SSA form: each value is defined once, by an input or a node, and never changes.

Graphs are immutable too, so a pass returns a new one and the old one can still be shown and run.
A value's name is its identity: it is unique in its graph, and passes keep it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from minifuser.errors import MinifuserError
from minifuser.ir.attributes import AttributeKind, Attributes
from minifuser.ir.origin import Origin
from minifuser.ir.symbol import FUSION_GROUP, Symbol
from minifuser.ir.types import TensorType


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
