"""Trace one call of a function, from its arguments to its graph."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from types import MethodType
from typing import Any

from minifuser.errors import MinifuserError
from minifuser.frontend.dispatch import dispatch
from minifuser.frontend.fallbacks import Fallback
from minifuser.frontend.python.interpreted import Interpreted
from minifuser.frontend.python.sandbox import Sandbox
from minifuser.frontend.python.snapshot import Guards, Snapshot, Structure, fixed_value
from minifuser.frontend.results import Recipe, ResultCollector
from minifuser.frontend.trace import Fetch, Trace, TraceOptions, Untraceable
from minifuser.ir import Graph, Origin
from minifuser.ops.emitter import renamed
from minifuser.ops.specialize import argument_types, specialize


@dataclass(frozen=True)
class Program:
    """A graph, and how it connects to the Python objects of a call, by their slots."""

    graph: Graph
    input_slots: tuple[int, ...]
    updates: dict[int, int]  # For each array that is changed in place, the output to copy into it.
    result: Recipe
    # To estimate NumPy's time: the positions of the nodes that stand for writes, and their bytes.
    bookkeeping: frozenset[int] = frozenset()
    bytes_written: int = 0

    @property
    def updated_inputs(self) -> dict[int, int]:
        """The same by positions: for an output of the graph, the input that it replaces."""
        positions = {slot: at for at, slot in enumerate(self.input_slots)}
        return {new: positions[slot] for slot, new in self.updates.items() if slot in positions}


def trace_call(
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    fetch: Fetch,
    options: TraceOptions | None = None,
    keeps_identity: bool = False,
) -> tuple[Program | Fallback, Guards, Snapshot]:
    """The outcome holds for every call that has the same structure and passes the guards.

    Nothing that the user can see changes. If the function raises, so does this.
    """
    snapshot = Snapshot()
    *_, items = snapshot.add((function, *args, *kwargs.values()))
    trace = Trace(dispatch, definition_of(function), fetch, options or TraceOptions())
    sandbox = Sandbox(trace, snapshot, package_of(function), keeps_identity)
    outcome: Program | Fallback | None = None
    with trace.active(), sandbox.caught.watching:
        try:
            names = (
                getattr(function, "__name__", "self"),
                *argument_names(function, args),
                *kwargs,
            )
            copy, *stand_ins = map(sandbox.stand_in, items, names)
            argument_count = len(trace.inputs)
            result = copy(
                *stand_ins[: len(args)], **dict(zip(kwargs, stand_ins[len(args) :], strict=True))
            )
            # An op raised, and the function caught the error. Real arrays might not raise it, so
            # let the call fall back.
            if trace.error:
                raise trace.error
            outcome = _program(sandbox, result, argument_count)
        except (Untraceable, Exception):
            if trace.fallback is None and not sandbox.needs_identity:
                raise
    if sandbox.needs_identity:
        return trace_call(function, args, kwargs, fetch, options, keeps_identity=True)
    slots = [sandbox.input_slots[value] for value in trace.pinned]
    sandbox.guards.pinned = {slot: fixed_value(snapshot.objects[slot]) for slot in slots}
    outcome = trace.fallback or outcome
    assert outcome is not None
    return outcome, sandbox.guards, snapshot


def graph_call(
    graph: Graph, snapshot: Snapshot, structure: Structure, keywords: tuple[str, ...]
) -> tuple[Program | Fallback, Guards, Snapshot]:
    """The same for a graph, which needs no tracing, but only the types of its arguments."""
    *_, items = structure
    slots = [slot for slot, *_ in items[1:]]  # The first item is the function.
    first = len(slots) - len(keywords)
    named, names = dict(zip(keywords, slots[first:], strict=True)), [v.name for v in graph.inputs]
    if named and sorted(named) != sorted(names[first:]):
        raise MinifuserError(
            f"after {first} by position, the graph takes {names[first:]}, not {[*named]}"
        )
    slots[first:] = [named[name] for name in names[first:] if named]
    args = [snapshot.objects[slot] for slot in slots]
    typed = specialize(graph, argument_types(graph, args))
    results = tuple(Recipe("output", index) for index in range(len(typed.outputs)))
    result = results[0] if len(results) == 1 else Recipe("sequence", tuple, results)
    return (
        Program(typed, tuple(slots), {}, result),
        Guards(names=dict(zip(slots, names, strict=True))),
        snapshot,
    )


def _program(sandbox: Sandbox, result: Any, argument_count: int) -> Program:
    sandbox.check()
    trace, collector = sandbox.trace, ResultCollector(sandbox)
    recipe = collector.recipe(result)
    updates = {
        slot: collector.new_array(tracer.storage)
        for slot, tracer in sandbox.arrays.items()
        if tracer.storage.is_written
    }
    trace.drop_unneeded(collector.outputs)
    # Every argument is an input. A global or a captured array is one only if it was used.
    used = {value for node in trace.nodes for value in node.inputs}.union(collector.outputs)
    used.update(value for value, slot in sandbox.input_slots.items() if slot in updates)
    inputs = [v for at, v in enumerate(trace.inputs) if at < argument_count or v in used]
    graph = renamed(trace.graph(inputs, collector.outputs), trace.debug_names)
    slots = tuple(sandbox.input_slots[value] for value in inputs)
    graph = _with_updates_noted(graph, {at: slots.index(slot) for slot, at in updates.items()})
    writes = frozenset(at for at, node in enumerate(trace.nodes) if node in trace.bookkeeping)
    return Program(graph, slots, updates, recipe, writes, trace.bytes_written)


def _innermost(function: Any) -> Any:
    while isinstance(function := inspect.unwrap(function), partial | MethodType):
        function = function.func if isinstance(function, partial) else function.__func__
    if isinstance(function, Interpreted):
        return function
    return function if hasattr(function, "__code__") else type(function).__call__


def _with_updates_noted(graph: Graph, inputs: dict[int, int]) -> Graph:
    """So a picture can say `new weights`. `inputs` has the one that each such output replaces."""
    names = {graph.outputs[new]: graph.inputs[old].name for new, old in inputs.items()}
    nodes = (
        replace(node, origin=replace(node.origin, _updates=names[node.outputs[0]]))
        if node.origin and node.outputs[0] in names
        else node
        for node in graph.nodes
    )
    return replace(graph, nodes=tuple(nodes)) if names else graph


def definition_of(function: Any) -> Origin:
    function = _innermost(function)
    if isinstance(function, Interpreted):
        return function.origin
    code = getattr(function, "__code__", None)
    return Origin(code.co_filename, code.co_firstlineno) if code else Origin("<built-in>", 1)


def package_of(function: Any) -> str:
    package = str(getattr(_innermost(function), "__module__", "")).partition(".")[0]
    return "" if package in ("numpy", "minifuser") else package


def argument_names(function: Callable[..., Any], args: tuple[Any, ...]) -> list[str]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    rest = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "arg")
    return (names + [f"{rest}_{number}" for number in range(len(args))])[: len(args)]
