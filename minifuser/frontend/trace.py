"""One recording: the nodes so far, and what had to be assumed to get them."""

from __future__ import annotations

import math
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import takewhile
from types import FrameType
from typing import Any, NoReturn

from minifuser.frontend.fallbacks import Fallback, Place, Why, places_of
from minifuser.ir import Attributes, Graph, Node, Origin, TensorType, Value
from minifuser.ir.dataflow import backward_slice
from minifuser.ir.memory import is_array, is_device_array
from minifuser.ir.origin import Frame
from minifuser.ops.callers import origin_of, stack_of, user_frame
from minifuser.ops.emitter import Emitter
from minifuser.ops.interpreter import run_graph, scalars_as_arrays

# This many take several seconds to compile. A Python loop over elements would never finish.
MAX_NODES = 30_000
ELEMENTS_PER_NODE = 500  # A costly library call works through about this many in a node's time.

Fetch = Callable[[Any], Any]  # Copies an array from a device to the host.

_ADVICE = {
    "a branch": "Use np.where or np.maximum in its place, or return the array and branch outside",
    "a Python float": "Use NumPy's function in place of math's, or keep the number as it is",
    "a real array": "Convert with x.astype(dtype), or wrap the function in minifuser.library_call",
}


@dataclass(frozen=True)
class TraceOptions:
    """What a trace may do for speed. For export or a gradient, all of it is off."""

    # The integer arguments that have changed between calls, by name. `x[i]` does not pin these.
    offsets: frozenset[str] = frozenset()
    # The numbers that change too often to pin. If Python needs one, the trace gives up instead.
    varying: frozenset[str] = frozenset()
    library_writes: bool = False  # Whether `cache[5] = row` may be a library call.
    budget: float = math.inf  # After about this many nodes it gives up, and the function is split.


class Untraceable(BaseException):
    """Ends a trace. It is no `Exception`, so that the user's own `except` lets it pass."""


_current: ContextVar[Trace | None] = ContextVar("trace", default=None)


def current_trace() -> Trace:
    if (trace := _current.get()) is None:
        raise LookupError("a stand-in for an array was used after its trace had ended")
    return trace


def is_tracing() -> bool:
    return _current.get() is not None


@contextmanager
def not_tracing() -> Iterator[None]:
    """A library call runs on real arrays, and may itself call a script or a jitted function."""
    token = _current.set(None)
    try:
        yield
    finally:
        _current.reset(token)


def refuse(
    cause: str, advice: str, origin: Origin | None = None, why: Why = Why.CONSTRUCT
) -> NoReturn:
    """Give up on compiling this call. The trace remembers, in case a bare `except` catches this."""
    trace = current_trace()
    stack = trace.stack() + ((Place(origin.file, origin.line),) if origin else ())
    trace.fallback = trace.fallback or Fallback(origin or trace.here(), cause, advice, why, stack)
    raise Untraceable


class Trace(Emitter):
    def __init__(
        self, call: Callable[..., Any], definition: Origin, fetch: Fetch, options: TraceOptions
    ) -> None:
        super().__init__()
        self._call, self.definition, self._fetch, self._options = call, definition, fetch, options
        self.inputs: list[Value] = []
        self.has_device_arrays = False
        self.is_differentiating = False
        self.fallback: Fallback | None = None
        self.error: Exception | None = None  # The first that an op raised.
        # An unused node normally stays, since it may raise. These need not.
        self.droppable: set[Node] = set()

        # What each value depends on, and which of them Python has looked at.
        self.pinned: set[Value] = set()  # Scalar inputs whose values are built into the graph.
        self._known: dict[Value, Any] = {}  # What some values are in this call.
        self._from_inputs: set[Value] = set()
        self._from_data: set[Value] = set()  # What depends on an array, and not just on scalars.
        self._from_offsets: set[Value] = set()
        self._varying: dict[Value, str] = {}

        # Costs: of this trace, and of the writes in NumPy's own run of the function.
        self._spent = 0.0
        self._evaluated_at: set[Origin] = set()
        # What only stands for a write, such as a concatenation. NumPy would just store the bytes.
        self.bookkeeping: set[Node] = set()
        self.bytes_written = 0

        # The lines and the names of nodes.
        self.debug_names: dict[Value, str] = {}
        self._caller = id(user_frame())
        self._fixed_origin: Origin | None = None
        self._last_named: tuple[object, Value] | None = None

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    @contextmanager
    def at(self, origin: Origin | None) -> Iterator[None]:
        """Give new nodes this origin, for use when no line of the user's function is running."""
        before, self._fixed_origin = self._fixed_origin, origin
        try:
            yield
        finally:
            self._fixed_origin = before

    def here(self, frame: FrameType | None = None, stack: tuple[Frame, ...] = ()) -> Origin:
        """The line that is running, or the function's first if none of its own is."""
        frame = frame or user_frame()
        own = origin_of(frame, stack) if id(frame) != self._caller else self.definition
        return self._fixed_origin or own

    def stack(self) -> tuple[Place, ...]:
        """Where the traced function is, and then each helper that it is in."""
        frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
        inside = takewhile(lambda frame: id(frame) != self._caller, frames)
        return places_of((frame, frame.f_lasti) for frame in reversed([*inside]))

    def spend(self, nodes: float) -> None:
        """Give up once over the budget, but not inside a gradient, which cannot be split."""
        self._spent += nodes
        if self._spent > self._options.budget and not self.is_differentiating:
            cause = f"unrolled, this would make over {self._options.budget:,} operations"
            refuse(cause, "", why=Why.LENGTH)

    def spend_on_running(self, elements: int) -> None:
        """A loop of library calls that have to run for their types would do all its work twice."""
        if (origin := self.here()) in self._evaluated_at:
            self.spend(elements / ELEMENTS_PER_NODE)
        self._evaluated_at.add(origin)

    def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Record a NumPy function. Every operator and method of a stand-in comes through here."""
        try:
            count = len(self.nodes)
            result = self._call(function, args, kwargs)
            if len(self.nodes) == count:  # Work on constants makes no node, but it takes time too.
                self.spend(0.5)
            return result
        except Exception as error:
            self.error = self.error or error
            raise

    def add_input(self, name: str, data: Any) -> Value:
        value = self.value(name, TensorType.of(data))
        self.inputs.append(value)
        self.remember(value, data)
        self._from_inputs.add(value)
        if name in self._options.varying:
            self._varying[value] = name
        self.has_device_arrays |= is_device_array(data)
        if is_array(data):
            self._from_data.add(value)
        elif name in self._options.offsets and value.type.dtype.kind in "iu":
            self._from_offsets.add(value)
        return value

    def emit_node(
        self, kind: str, inputs: Sequence[Value], outputs: Sequence[Value], attributes: Attributes
    ) -> Node:
        if len(self.nodes) >= MAX_NODES:
            refuse(
                f"the function does over {MAX_NODES:,} operations, as its loops are unrolled",
                "Jit the body of the loop, or work on whole arrays",
            )
        self.spend(1)
        frame = user_frame()
        stack = stack_of(frame, outside=self._caller)
        self.origin = self.here(frame, stack)
        if variable := stack[-1].variable if stack else "":
            # One Python operation may make several nodes. The last is what the variable holds.
            site = (id(frame), frame.f_lasti)
            if self._last_named and self._last_named[0] == site:
                del self.debug_names[self._last_named[1]]
            self.debug_names[outputs[0]], self._last_named = variable, (site, outputs[0])
        else:
            self._last_named = None
        for dependents in (self._from_inputs, self._from_data):
            if "function" in attributes or not dependents.isdisjoint(inputs):
                dependents.update(outputs)
        if not self._from_offsets.isdisjoint(inputs):
            self._from_offsets.update(outputs)
        return super().emit_node(kind, inputs, outputs, attributes)

    def conceal(self, value: Value) -> None:
        """Treat a value as unknown data, even if it is a constant.

        In `grad(f)(2.0)`, `f` could otherwise call `math.exp` on the 2.0, and the gradient would
        silently be 0.
        """
        self._from_inputs.add(value)
        self._from_data.add(value)

    def is_constant(self, value: Value) -> bool:
        return value not in self._from_inputs

    def depends_on_data(self, value: Value) -> bool:
        return value in self._from_data

    @property
    def options(self) -> TraceOptions:
        """Those that apply just now.

        Offsets and library writes are library calls. Those have slow derivatives, and would bring
        a device's array to the host, so both are off in these two cases.
        """
        is_off = self.is_differentiating or self.has_device_arrays
        return TraceOptions() if is_off else self._options

    def is_offset(self, value: Value) -> bool:
        return value in self._from_offsets and bool(self.options.offsets)

    def at_next_offsets(self, value: Value) -> Any:
        """What a value would be if each offset were 1 greater, as in the next turn of a loop."""
        leaves, nodes = self._computation_of(value, stop_at=lambda each: each not in self.producers)
        data = [self.evaluate(each) + (each in self._from_offsets) for each in leaves]
        return run_graph(Graph(leaves, nodes, (value,)), data)[0]

    def remember(self, value: Value, data: Any) -> None:
        self._known[value] = data

    def evaluate(self, value: Value) -> Any:
        """Compute a value's data for this call, in NumPy. Later calls have other data."""
        if value not in self._known:
            leaves, nodes = self._computation_of(value, stop_at=self._known.__contains__)
            arrays = scalars_as_arrays(map(self.evaluate, leaves))
            with not_tracing():
                (self._known[value],) = run_graph(Graph(leaves, nodes, (value,)), arrays)
        elif is_device_array(self._known[value]):
            self._known[value] = self._fetch(self._known[value])
        return self._known[value]

    def pin(self, value: Value, use: str) -> Any:
        """Give Python the real number, as `range(n)` or `if rate > 0` needs.

        The graph then depends on it, so a call with another `n` or `rate` is traced again.
        """
        if self.depends_on_data(value):
            cause = f"{use} needs the numbers in an array, which are not known when compiling"
            refuse(cause, _ADVICE.get(use, "Return the array, and do this outside"))
        leaves, nodes = self._computation_of(value, stop_at=lambda each: each not in self.producers)
        varying = [self._varying[leaf] for leaf in leaves if leaf in self._varying]
        if varying and not self.is_differentiating:
            refuse(
                f"Python needs the value of {varying[0]}, which keeps changing",
                "",
                why=Why.VARYING,
            )
        self.pinned.update(leaves)
        self.droppable.update(nodes)
        return self.evaluate(value)

    def drop_unneeded(self, outputs: Sequence[Value]) -> None:
        """Remove scalar arithmetic that only Python used, such as the `n - 1` of `range(n - 1)`."""
        self.nodes = backward_slice(self.nodes, outputs, keep=lambda n: n not in self.droppable)

    def _computation_of(
        self, value: Value, stop_at: Callable[[Value], bool]
    ) -> tuple[tuple[Value, ...], tuple[Node, ...]]:
        """The nodes that compute a value, in order, and the values that they start from.

        `backward_slice` would visit the whole trace, and a loop may ask this at every turn.
        """
        leaves: dict[Value, None] = {}
        nodes: dict[Node, None] = {}
        stack = [(value, False)]
        while stack:
            value, is_ready = stack.pop()
            if stop_at(value):
                leaves[value] = None
            elif is_ready:
                nodes[self.producers[value]] = None
            elif self.producers[value] not in nodes:
                stack += [(value, True), *((each, False) for each in self.producers[value].inputs)]
        return tuple(leaves), tuple(nodes)
