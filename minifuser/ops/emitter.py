"""Append nodes to a graph under construction. The builder, the tracer and the passes all do."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from minifuser.ir import Attributes, Graph, Node, Origin, Symbol, TensorType, Value
from minifuser.ir.symbol import CONSTANT
from minifuser.ir.types import DTYPE_NAMES, DType, Shape, padded
from minifuser.ops.layouts import reshaped_type
from minifuser.ops.table import base_of, lookup
from minifuser.ops.views import READ_ONLY_VIEWS, View

# A longer concatenation becomes a tree of them, so that any one node fits the 1,024 bytes of
# kernel arguments that every OpenCL device offers.
MAX_PIECES = 64

_NOT_IN_A_NAME, _NUMBER = re.compile(r"[^\w.]"), re.compile(r"\.\d+$")


class Names:
    """Hands out unique names: `add`, `add.1`, `add.2`."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._counts: dict[str, int] = {}

    def fresh(self, wanted: str) -> str:
        name = _NOT_IN_A_NAME.sub("_", wanted) or "_"
        stem = _stem(name)
        while name in self._taken:
            self._counts[stem] = self._counts.get(stem, 0) + 1
            name = f"{stem}.{self._counts[stem]}"
        self._taken.add(name)
        return name


class Emitter:
    def __init__(self, taken_names: Iterable[str] = ()) -> None:
        self.names = Names(taken_names)
        self.nodes: list[Node] = []
        self.producers: dict[Value, Node] = {}
        # Where the next nodes come from.
        self.origin: Origin | None = None
        self.ancestor: str | None = None
        self.is_backward = False

    def continue_from(self, node: Node, ancestor: str | None = None) -> None:
        """The next nodes stand for this one, so they have its line, and are backward if it is."""
        self.origin, self.ancestor, self.is_backward = node.origin, ancestor, node.is_backward

    def value(self, name: str, type: TensorType | None) -> Value:
        return Value(self.names.fresh(name), type)

    def add(self, node: Node) -> Node:
        self.nodes.append(node)
        self.producers.update(dict.fromkeys(node.outputs, node))
        return node

    def emit_node(
        self, kind: str, inputs: Sequence[Value], outputs: Sequence[Value], attributes: Attributes
    ) -> Node:
        history = self.origin, self.ancestor, self.is_backward
        return self.add(Node(Symbol(kind), (*inputs,), (*outputs,), attributes, *history))

    def emit(
        self,
        kind: str,
        *inputs: Value,
        name: str = "",
        type: TensorType | None = None,
        **attributes: Any,
    ) -> Value:
        """Append a node with one result, typed by the op's rule unless `type` picks a layout."""
        stored, infer = Attributes(attributes), lookup(kind).infer
        if type is None and infer and all(value.known_type for value in inputs):
            type = infer(*(value.type for value in inputs), **stored.as_dict())
        result = self.value(name or Symbol(kind).unqualified, type)
        self.emit_node(kind, inputs, [result], stored)
        return result

    def constant(self, data: Any) -> Value:
        return self.emit(CONSTANT, name="const", value=np.asarray(data))

    def cast(self, value: Value, dtype: DType) -> Value:
        if value.type.weak:
            return self.emit("from_python", value, name=value.name, dtype=DTYPE_NAMES[dtype])
        if value.type.dtype == dtype:
            return value
        return self.emit("cast", value, dtype=DTYPE_NAMES[dtype])

    def copy(self, value: Value, layout: TensorType) -> Value:
        return self.emit("copy", value, type=layout)

    def transpose(self, value: Value, axes: Sequence[int]) -> Value:
        unchanged = list(axes) == list(range(value.type.rank))
        return value if unchanged else self.emit("transpose", value, axes=axes)

    def slice(self, value: Value, start: Shape, shape: Shape, step: Shape) -> Value:
        if shape == value.type.shape and not any(start):
            return value
        return self.emit("slice", value, start=start, shape=shape, step=step)

    def broadcast(self, value: Value, shape: Shape) -> Value:
        # NumPy's broadcast views are read-only, so one that repeats nothing must not be a result.
        if shape == padded(value.type.shape, len(shape)):
            return self.reshape(value, shape)
        return self.emit("broadcast", value, shape=shape)

    def reshape(self, value: Value, shape: Shape) -> Value:
        """A `reshape` node is always a view, so this copies first where NumPy would."""
        if value.type.shape == shape:
            return value
        if reshaped_type(value.type, shape) is None:
            value = self.copy(value, TensorType.make(value.type.dtype, value.type.shape))
        return self.emit("reshape", value, shape=shape)

    def window(self, value: Value, axes: Shape, sizes: Shape) -> Value:
        return self.emit("window", value, axes=axes, sizes=sizes) if axes else value

    def view(self, value: Value, view: View) -> Value:
        """Call the method above that is named after this kind of view."""
        method: Callable[..., Value] = getattr(self, view.kind)
        return method(value, **view.attributes)

    def concatenate(self, pieces: Sequence[Value], axis: int) -> Value:
        while len(pieces) > MAX_PIECES:
            starts = range(0, len(pieces), MAX_PIECES)
            pieces = [self.concatenate(pieces[at : at + MAX_PIECES], axis) for at in starts]
        return self.emit("concatenate", *pieces, axis=axis)

    def owned(self, value: Value, layout: TensorType, claimed: set[Value]) -> Value:
        """`value` as a new array in this layout that no other result shares, copied if need be."""
        base = base_of(value, self.producers)
        is_new = base in self.producers and self.producers[base].kind is not CONSTANT
        fills_base = value.type == layout and base.type.size == layout.size
        if not is_new or not fills_base or base in claimed or self._is_read_only(value, base):
            base = value = self.copy(value, layout)
        claimed.add(base)
        return value

    def _is_read_only(self, view: Value, base: Value) -> bool:
        """`sliding_window_view(x, 2)[::2]` shows each element once, but is still read-only."""
        while view is not base and self.producers[view].kind not in READ_ONLY_VIEWS:
            view = self.producers[view].inputs[0]
        return view is not base

    def graph(self, inputs: Iterable[Value], outputs: Iterable[Value]) -> Graph:
        return Graph(tuple(inputs), tuple(self.nodes), tuple(outputs))


def renamed(graph: Graph, wanted: Mapping[Value, str]) -> Graph:
    """The same graph with these debug names. Names that clash are numbered."""
    names = Names()
    # The inputs and the values with a wanted name choose first, so the others get the numbers.
    results = sorted(graph.producers, key=lambda value: value not in wanted)
    new = {
        value: Value(names.fresh(wanted.get(value) or _stem(value.name)), value.known_type)
        for value in (*graph.inputs, *results)
    }
    return substituted(graph, new)


def substituted(graph: Graph, new: Mapping[Value, Value]) -> Graph:
    """The same graph with new values in place of these, both where defined and where used."""

    def mapped(values: Iterable[Value]) -> tuple[Value, ...]:
        return tuple(new.get(value, value) for value in values)

    nodes = [replace(n, inputs=mapped(n.inputs), outputs=mapped(n.outputs)) for n in graph.nodes]
    return Graph(mapped(graph.inputs), tuple(nodes), mapped(graph.outputs))


def _stem(name: str) -> str:
    return _NUMBER.sub("", name)
