"""Trace a function so that it can be differentiated, and record the request as a `Gradient` node.

The function's own nodes go into the trace as ever. Nothing is differentiated here: a pass does it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from minifuser.autodiff.backward import depending_on
from minifuser.errors import GradientError
from minifuser.frontend.operands import as_tracer, is_python_number, map_leaves
from minifuser.frontend.trace import Untraceable, current_trace, is_tracing
from minifuser.frontend.tracer import Tracer
from minifuser.ir import Attributes, Graph, Node, Value
from minifuser.ir.dataflow import backward_slice
from minifuser.ir.symbol import GRADIENT
from minifuser.ops.callers import origin_of, user_frame


def fail(problem: str) -> NoReturn:
    origin = current_trace().here() if is_tracing() else origin_of(user_frame())
    raise GradientError(f"{origin}: {problem}" + (f"\n    {origin.text}" if origin.text else ""))


def is_numeric(item: Any) -> bool:
    return is_python_number(item) or isinstance(item, np.ndarray | np.generic)


@dataclass(frozen=True)
class Tape:
    """What a function did, from its sources to its results."""

    sources: tuple[Value, ...]
    nodes: tuple[Node, ...]

    def gradients(self, results: Sequence[Value], seeds: Sequence[Value]) -> Sequence[Value]:
        """Of each source, given the gradient of each result."""
        active = depending_on(self.sources, self.nodes)
        active_nodes = [node for node in self.nodes if not active.isdisjoint(node.outputs)]
        nodes = backward_slice(active_nodes, results)
        inside = {*self.sources, *(value for node in nodes for value in node.outputs)}
        read = (*(value for node in nodes for value in node.inputs), *results)
        captured = tuple(dict.fromkeys(value for value in read if value not in inside))
        forward = Graph((*self.sources, *captured), tuple(nodes), tuple(results))
        marks = [True] * len(self.sources) + [False] * len(captured)

        trace = current_trace()
        outputs = [trace.value("gradient", source.type) for source in self.sources]
        attributes = Attributes({"subgraph": forward, "requires_grad": marks})
        trace.emit_node(GRADIENT, [*forward.inputs, *seeds], outputs, attributes)
        for source, output in zip(self.sources, outputs, strict=True):
            original = trace.producers[source].inputs[0]
            trace.debug_names[output] = f"d_{trace.debug_names.get(original, original.name)}"
        return outputs


def source_from(item: Any, name: str) -> Tracer:
    """A copy, so that `grad(lambda x: x * y)(y)` can tell the argument from the captured `y`."""
    if not is_numeric(item):
        fail(f"{name} holds a {item.__class__.__name__}. Pass arrays, in tuples, lists or dicts")
    trace, given = current_trace(), as_tracer(item)
    if given.dtype.kind != "f":
        fail(f"{name} has the dtype {given.dtype}, and only floats have gradients")
    value = trace.emit("copy", given.value, name=given.value.name, type=given.layout.packed())
    trace.conceal(value)
    return Tracer.new(value, given.is_scalar or is_python_number(item))


def record(function: Callable[[], Any], sources: Sequence[Value]) -> tuple[Any, Any, Tape]:
    """Also gives the result's arrays as they are now, since the caller may go on to change them."""
    trace = current_trace()
    first = len(trace.nodes)
    with _differentiating():
        result = function()
    arrays = map_leaves(lambda x: Tracer.new(as_tracer(x).value) if is_numeric(x) else None, result)
    return result, arrays, Tape(tuple(sources), tuple(trace.nodes[first:]))


@contextmanager
def _differentiating() -> Iterator[None]:
    """Plain NumPy has no gradients to fall back on, so what cannot be traced is an error."""
    trace = current_trace()
    before, trace.is_differentiating = trace.is_differentiating, True
    earlier = trace.fallback
    try:
        yield
    except (Untraceable, Exception):
        if trace.fallback is earlier:
            raise
    finally:
        trace.is_differentiating = before
    if trace.fallback is not earlier:
        fallback, trace.fallback = trace.fallback, earlier
        raise GradientError(f"cannot differentiate what cannot be traced: {fallback}")
