"""Write a graph as text, in the manner of TorchScript. parser.py reads it back.

graph(%a : f32[2,3],
      %b : f32[2,3]):
  %d : f32[2,3] = FusionGroup_0(%a, %b)
  return (%d)
with FusionGroup_0 = graph(%a : f32[2,3],
      %b : f32[2,3]):
  %c : f32[2,3] = mul(%a, %b)  # example.py:2
  %d : f32[2,3] = tanh(%c)  # example.py:3
  return (%d)
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from minifuser.ir.graph import Graph, Node, Value
from minifuser.ir.symbol import FUSION_GROUP
from minifuser.ir.types import DTYPE_NAMES, Array, TensorType

BRIEF_ELEMENTS = 6  # Enough to recognise a constant, and still fit on a line.


def format_graph(graph: Graph, *, brief: bool = False) -> str:
    """With `brief`, long constants are cut short, so the text is for people and may not parse."""
    printer = _Printer(brief)
    lines = printer.graph_lines(graph, "")
    for label, subgraph in printer.sections:  # The list grows as nested graphs turn up.
        lines += printer.graph_lines(subgraph, f"with {label} = ")
    return "\n".join(lines)


def format_node(node: Node) -> str:
    return _Printer(brief=True).node_text(node)


def format_number(number: Any) -> str:
    """The shortest text that reads back as the same NumPy scalar."""
    if number.dtype.kind == "f":
        text = str(number)
        # Reading goes through float64, and rounding twice can land on a neighbour.
        return text if number.dtype.type(float(text)) == number else repr(float(number))
    return repr(number.item())


@dataclass
class _Printer:
    brief: bool
    sections: list[tuple[str, Graph]] = field(default_factory=list)

    def graph_lines(self, graph: Graph, prefix: str) -> list[str]:
        inputs = ",\n      ".join(map(_declaration, graph.inputs))
        nodes = [
            f"  {self.node_text(node)}{', backward' * node.is_backward}{_origin_comment(node)}"
            for node in graph.nodes
        ]
        return [f"{prefix}graph({inputs}):", *nodes, f"  return ({_names(graph.outputs)})"]

    def node_text(self, node: Node) -> str:
        kind, attributes = str(node.kind), node.attributes.as_dict()
        if node.kind is FUSION_GROUP and isinstance(attributes.get("subgraph"), Graph):
            kind = self.section(kind, attributes.pop("subgraph"))
        if attributes:
            pairs = [f"{key}={self.attribute_text(value)}" for key, value in attributes.items()]
            kind += f"[{', '.join(pairs)}]"
        return f"{', '.join(map(_declaration, node.outputs))} = {kind}({_names(node.inputs)})"

    def attribute_text(self, value: Any) -> str:
        if isinstance(value, tuple):
            return f"[{','.join(map(self.attribute_text, value))}]"
        if isinstance(value, str):
            return json.dumps(value)
        if isinstance(value, np.ndarray):
            return self.array_text(value)
        if isinstance(value, Graph):
            return "@" + self.section("graph", value)
        return "<python>" if callable(value) else repr(value)

    def array_text(self, array: Array) -> str:
        shown = array.flat[:BRIEF_ELEMENTS] if self.brief else array.ravel()
        elements = ", ".join(map(format_number, shown)) + (", ..." * (shown.size < array.size))
        head = TensorType.of(array).brief() if array.ndim else DTYPE_NAMES[array.dtype]
        return f"{head}{{{elements}}}"

    def section(self, stem: str, graph: Graph) -> str:
        label = f"{stem}_{len(self.sections)}"
        self.sections.append((label, graph))
        return label


def _declaration(value: Value) -> str:
    return f"{value} : {value.known_type or 'Tensor'}"


def _names(values: Iterable[Value]) -> str:
    return ", ".join(map(str, values))


def _origin_comment(node: Node) -> str:
    if node.origin is None or not node.origin.file:
        return ""
    return f"  # {node.origin}"
