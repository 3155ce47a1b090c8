"""Reverse-mode differentiation: write each `Gradient` node out as ordinary ops.

    %y = tanh(%x)                                    %y = tanh(%x)
    %d_x = Gradient[subgraph=...](%x, %g)     ->     %d_x = mul(%g, sub(1, mul(%y, %y)))

The node's subgraph is the function to differentiate. Its inputs are the subgraph's, and then a
gradient for each of the subgraph's results. `requires_grad` marks the inputs that get a gradient.
The backward pass goes through the subgraph from its end to its start, with one rule at each node.
"""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from functools import reduce
from itertools import compress
from typing import Any

import numpy as np

from minifuser.autodiff.derivatives import DERIVATIVES, FLAT, Masked, Patch, Term, undo_broadcast
from minifuser.autodiff.library_derivatives import library_gradients
from minifuser.autodiff.masks import mask_before_broadcast, mask_of_sum, passed_back
from minifuser.errors import GradientError
from minifuser.ir import Attributes, Graph, Node, Value
from minifuser.ir.dataflow import backward_slice
from minifuser.ir.symbol import GRADIENT
from minifuser.ir.types import DTYPE_NAMES
from minifuser.ops.builder import GraphBuilder, Var
from minifuser.ops.emitter import Emitter, renamed
from minifuser.ops.interpreter import NODE_RUNNERS, run_graph
from minifuser.ops.lint import check_signature
from minifuser.ops.record import Role
from minifuser.ops.specialize import as_value, emit_typed, replay_node
from minifuser.ops.splicing import laid_out_in_zeros
from minifuser.ops.table import has_gradients, lookup
from minifuser.ops.views import View


def expand_gradients(graph: Graph) -> Graph:
    emitter = Emitter(value.name for value in (*graph.inputs, *graph.producers))
    writer = _Writer(emitter)
    new = {value: value for value in graph.inputs}
    for node in graph.nodes:
        operands = tuple(new[value] for value in node.inputs)
        if node.kind is GRADIENT:
            results = writer.gradients(node, operands)
        else:
            results = writer.remember(emitter.add(replace(node, inputs=operands)))
        new.update(zip(node.outputs, results, strict=True))
    expanded = emitter.graph(graph.inputs, (new[value] for value in graph.outputs))
    own_names = {value: value.name for value in (*graph.inputs, *expanded.producers)}
    return renamed(expanded, own_names | writer.names)


def _run_in_numpy(node: Node, operands: Sequence[Any]) -> list[Any]:
    """A `Gradient` node means what the ops that it is written out as mean."""
    inputs = tuple(Value(f"_{at}", value.type) for at, value in enumerate(node.inputs))
    alone = Graph(inputs, (replace(node, inputs=inputs),), node.outputs)
    return [np.array(each) for each in run_graph(expand_gradients(alone), operands)]


NODE_RUNNERS[GRADIENT] = _run_in_numpy


def depending_on(sources: Iterable[Value], nodes: Iterable[Node]) -> set[Value]:
    """The values that a change in the sources moves smoothly. An integer or a bool is not one."""
    active = set(sources)
    for node in nodes:
        if node.kind not in FLAT and not active.isdisjoint(node.inputs):
            active.update(value for value in node.outputs if value.type.dtype.kind in "fc")
    return active


class _Writer(GraphBuilder):
    """The builder behind the `Var`s that the rules are written in."""

    def __init__(self, emitter: Emitter) -> None:
        self._emitter = emitter
        self.names: dict[Value, str] = {}
        self._computed: dict[Hashable, tuple[Value, ...]] = {}

    def append(self, kind: str, *operands: Any, **attributes: Any) -> Var:
        check_signature(lookup(kind), len(operands), Attributes(attributes))
        inputs = [self._operand(operand) for operand in operands]
        if lookup(kind).role is Role.VIEW:
            view = View(kind, {key: tuple(numbers) for key, numbers in attributes.items()})
            return Var(self, self._emitter.view(as_value(self._emitter, inputs[0]), view))
        if kind == "sum" and operands[0].dtype == np.float16:  # Like NumPy, add up in float32.
            inputs = [operands[0].cast(dtype="f32").value]
        return Var(self, emit_typed(self._emitter, kind, inputs, attributes))

    def remember(self, node: Node) -> tuple[Value, ...]:
        """Note a forward node, so that `_forward` finds its results and does not repeat it."""
        if node.inputs:
            self._computed[node.kind, node.inputs, repr(node.attributes)] = node.outputs
        return node.outputs

    def gradients(self, node: Node, operands: tuple[Value, ...]) -> tuple[Value, ...]:
        """Write one `Gradient` node out. A value's `terms` are what its uses have sent back."""
        forward = node.subgraph
        if has_gradients(forward):  # This is a gradient of a gradient.
            forward = expand_gradients(forward)
        here = self._forward(forward, operands[: len(forward.inputs)])
        wanted = list(compress(forward.inputs, node.attributes["requires_grad"]))
        active, first = depending_on(wanted, forward.nodes), len(self._emitter.nodes)

        terms: dict[Value, list[Term]] = defaultdict(list)
        for result, seed in zip(forward.outputs, operands[len(forward.inputs) :], strict=True):
            terms[result].append(Var(self, seed))
        for each in reversed(forward.nodes):
            if any(terms[value] and value.type.size for value in active.intersection(each.outputs)):
                self._start(each, here[each.outputs[0]].name)
                if (found := self._step(each, terms, here, active)) is None:
                    raise _no_rule(each, forward, active)
                for operand, term in found:
                    terms[operand].append(term)

        claimed: set[Value] = set(operands)
        results = []
        for source, output in zip(wanted, node.outputs, strict=True):
            self._start(node, output.name)
            total = self._total(here[source], terms[source]).value
            results.append(self._emitter.owned(total, output.type, claimed))
            self.names[results[-1]] = output.name
        # A rule gives the gradient of every operand, whether or not that is wanted.
        self._emitter.nodes[first:] = backward_slice(self._emitter.nodes[first:], results)
        return tuple(results)

    def _forward(self, forward: Graph, operands: Sequence[Value]) -> dict[Value, Value]:
        """For each value of the subgraph, the same one here. As a rule it is computed already."""
        here = dict(zip(forward.inputs, operands, strict=True))
        for node in forward.nodes:
            inputs = tuple(here[value] for value in node.inputs)
            results = self._computed.get((node.kind, inputs, repr(node.attributes)))
            if results is None:
                self._emitter.continue_from(node)
                replayed = replay_node(self._emitter, node, [*inputs])
                results = tuple(as_value(self._emitter, each) for each in replayed)
            here.update(zip(node.outputs, results, strict=True))
        return here

    def _start(self, forward: Node, ancestor: str) -> None:
        """The next nodes are part of this node's gradient."""
        self._emitter.continue_from(forward, ancestor)
        self._emitter.is_backward = True

    def _step(
        self,
        node: Node,
        terms: dict[Value, list[Term]],
        here: dict[Value, Value],
        active: set[Value],
    ) -> list[tuple[Value, Term]] | None:
        """From the gradient of a node's result to those of its operands. None if it has no rule."""
        *others, result = node.outputs
        # Of `sign, log = slogdet(a)`, the sign is flat, so only the last result has a gradient.
        has_one_slope = not others or node.kind == "numpy::linalg.slogdet"
        if not has_one_slope or any(map(_is_complex, (*node.inputs, result))):
            return None
        g, y = self._total(here[result], terms[result]), Var(self, here[result])
        operands = [Var(self, here[value]) for value in node.inputs]
        found: list[tuple[Var, Any]] = []
        if rule := DERIVATIVES.get(node.kind):
            gradients = rule(g, y, *operands, **node.attributes.as_dict())
            gradients = [gradients] if isinstance(gradients, Term) else gradients
            if mask := mask_of_sum(terms[result]):
                gradients = passed_back(mask, node, y, operands, gradients)
            found += zip(operands, gradients, strict=True)
        elif "arguments" in node.attributes:
            found += library_gradients(node, g, y, operands)

        sources = dict(zip(operands, node.inputs, strict=True))
        found = [(operand, term) for operand, term in found if sources.get(operand) in active]
        if active.intersection(node.inputs) - {sources[operand] for operand, _ in found}:
            return None
        return [(sources[operand], _fitted(term, operand)) for operand, term in found if term]

    def _total(self, value: Value, terms: list[Term]) -> Var:
        """A value that is used several times gets the sum of what comes back from each use."""
        patches = [(t.start, t.step, t.gradient.value) for t in terms if isinstance(t, Patch)]
        wholes = [
            t.gradient if isinstance(t, Masked) else t for t in terms if not isinstance(t, Patch)
        ]
        if patches or not wholes:
            wholes += (Var(self, v) for v in laid_out_in_zeros(self._emitter, value.type, patches))
        total: Var = reduce(operator.add, wholes)
        producer = self._emitter.producers.get(total.value)
        if producer and producer.is_backward:
            self.names.setdefault(total.value, f"d_{value.name}")
        return total


def _fitted(term: Term, operand: Var) -> Term:
    if isinstance(term, Masked):
        return Masked(
            _like(operand, term.gradient), mask_before_broadcast(term.mask, operand.shape)
        )
    return term if isinstance(term, Patch) else _like(operand, term)


def _like(operand: Var, gradient: Var) -> Var:
    """With its operand's shape and dtype."""
    if gradient.shape != operand.shape:
        gradient = undo_broadcast(gradient, operand.shape)
    if gradient.shape != operand.shape:
        raise GradientError(f"a gradient has the shape {gradient.shape}, not {operand.shape}")
    is_alike = gradient.dtype == operand.dtype
    return gradient if is_alike else gradient.cast(dtype=DTYPE_NAMES[operand.dtype])


def _is_complex(value: Value) -> bool:
    return value.type.dtype.kind == "c"


def _no_rule(node: Node, forward: Graph, active: set[Value]) -> GradientError:
    """Blame the call that left arrays of floats: in `fft(x).real`, that is `fft` and not `real`."""

    def is_to_blame(value: Value) -> bool:
        return value in active and (value.type.weak or _is_complex(value))

    while earlier := [*filter(is_to_blame, node.inputs)]:
        node = forward.producers[earlier[0]]
    # A library call has the name of the user's function. An op such as `cast` is only a part of it.
    subject = node.kind.unqualified if node.kind.namespace else "complex numbers"
    line = f"\n    {node.origin.text}" if node.origin and node.origin.text else ""
    return GradientError(
        f"{node.origin}: there is no derivative rule for {subject}. Write it in other operations, "
        f"or compute it outside the function that is differentiated.{line}"
    )
