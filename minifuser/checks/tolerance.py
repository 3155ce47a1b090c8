"""How much error is innocent? That depends on the program, so ask the program.

A kernel's `exp` may be a few ULP from NumPy's. In `exp(x) - 1` near zero, those few become
millions, and no fixed tolerance tells them from a bug. So run the graph again in NumPy, with the
result of every inexact op nudged at random, and see how far each element of the answer moves.
A graph of exact ops does not move at all, and must match to the last bit. Which ops are exact
depends on the device: its `Arithmetic` says what was measured there.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from minifuser.checks.differences import Difference, compare, distance, last_place
from minifuser.ir import Graph, Node, Value
from minifuser.ir.types import Array
from minifuser.ops.interpreter import NodeRunner, ResultTypeChanged, run_graph, run_node
from minifuser.ops.record import KERNEL_ROLES, Role
from minifuser.ops.table import lookup
from minifuser.runtime.opencl.arithmetic import Arithmetic

NUDGE = 16  # In ULP: the most that OpenCL allows a function of a GPU.
# These give NumPy's bits on equal operands. If an operand is slightly off, they may round up where
# NumPy rounded down.
_ROUNDING = ("add", "sub", "mul", "div", "sqrt", "rsqrt", "cast")
# OpenCL allows a float32 quotient to be 2.5 ULP off, and a root 3.
LOOSE_NUDGE, _DIVIDING = 3, ("div", "sqrt", "rsqrt", "floor_divide")
# Random nudges can cancel at an element. So allow some more than was seen, and while only a few
# elements are still too far off, try more seeds.
MARGIN = 4
FIRST_SEEDS, MOST_SEEDS = 2, 12
FEW, SMALL_SHARE = 30, 0.05


class Tolerance:
    """The error to allow in a graph's results, or in what `arrays_from` makes of them."""

    def __init__(
        self,
        graph: Graph,
        inputs: Sequence[Any],
        arithmetic: Arithmetic,
        arrays_from: Callable[[list[Any]], list[Any]] = list,
    ) -> None:
        self._graph, self._inputs, self._arrays_from = graph, inputs, arrays_from
        self._nudges, self._flushes = _nudges(graph, arithmetic), arithmetic.flushes_subnormals
        self._plain: list[Array] = self._run(None)
        self._spreads: list[Any] = [0.0] * len(self._plain)
        self._allowed = self._spreads
        self._seeds = 0

    def compare(self, got: Mapping[str, Any], expected: Sequence[Any]) -> tuple[Difference, ...]:
        while True:
            found = tuple(map(compare, got, got.values(), expected, self._allowed))
            mismatches = sum(each.mismatches for each in found)
            few = max(FEW, SMALL_SHARE * sum(array.size for array in self._plain))
            seeds_wanted = MOST_SEEDS if mismatches <= few else FIRST_SEEDS
            if not mismatches or not (self._nudges or self._flushes) or self._seeds >= seeds_wanted:
                return found
            for _ in range(FIRST_SEEDS):
                self._try_another_seed()
            self._allowed = list(map(_with_margin, self._spreads, self._plain))

    def _run(self, runner: NodeRunner | None) -> list[Array]:
        outputs = run_graph(self._graph, self._inputs, runner)
        return [np.asarray(each) for each in self._arrays_from(outputs)]

    def _try_another_seed(self) -> None:
        """With both signs, so that one of the pair crosses any branch that is near."""
        self._seeds += 1
        runners = [_nudging(self._nudges, self._seeds, sign) for sign in (1, -1)]
        for runner in runners + [_flushing] * (self._flushes and self._seeds == 1):
            try:
                nudged = self._run(runner)
            except (ResultTypeChanged, np.linalg.LinAlgError):
                # The changed data made a library call fail, so skip this trial.
                continue
            self._spreads = list(map(np.maximum, self._spreads, map(distance, nudged, self._plain)))


def _with_margin(spread: Any, array: Array) -> Any:
    if not np.any(spread):
        return 0.0
    if array.dtype.kind not in "fc":  # An `argmax` that rounding can move may land anywhere.
        return np.where(spread > 0, np.inf, 0)
    typical = np.median(np.where(np.isfinite(spread), spread, 0))
    with np.errstate(over="ignore"):
        return MARGIN * (spread + typical + last_place(array))


def _nudges(graph: Graph, arithmetic: Arithmetic) -> dict[Node, int]:
    """How many ULP to move each node's result by, for those whose results are in doubt."""
    nudges = {}
    in_doubt: set[Value] = set()
    for node in graph.nodes:
        op, inherits_doubt = lookup(node.kind), not in_doubt.isdisjoint(node.inputs)
        may_contract = arithmetic.contracts and node.kind == "mul" and _is_added(node.output, graph)
        if any(value.type.dtype.kind in "fc" and not value.type.weak for value in node.outputs):
            # A library call may add in another order if its operand's layout differs.
            if op.role is Role.LIBRARY or not op.is_exact:
                nudges[node] = NUDGE
            elif arithmetic.rounds_loosely and node.kind in _DIVIDING and _is_single(node.output):
                nudges[node] = LOOSE_NUDGE
            # NumPy has no gradient to match, and two right formulas round differently.
            elif (inherits_doubt or node.is_backward or may_contract) and node.kind in _ROUNDING:
                nudges[node] = 1
        if inherits_doubt or node in nudges:
            in_doubt.update(node.outputs)
    return nudges


def _nudging(nudges: dict[Node, int], seed: int, sign: int) -> NodeRunner:
    random = np.random.default_rng(seed)

    def nudged(node: Node, operands: Sequence[Any], result: Any) -> Any:
        if not isinstance(result, np.ndarray) or result.dtype.kind not in "fc":
            return result
        # float16 is computed in float32, so it is never more than one rounding away.
        reach = (1 if result.dtype == np.float16 else nudges[node]) * last_place(result)
        if node.kind == "sum":
            reach = reach + _error_of_sum(operands[0], node.attributes["axes"], result)
        if node.kind == "matmul":
            reach = reach + _error_of_product(node, operands, result)
        factor = random.uniform(-0.4, 0.4, result.shape)
        factor = sign * (factor + np.copysign(0.6, factor))
        return np.where(np.isfinite(result), result + factor * reach, result).astype(result.dtype)

    def run(node: Node, operands: Sequence[Any]) -> list[Any]:
        results = run_node(node, operands)
        with np.errstate(all="ignore"):
            return [nudged(node, operands, each) for each in results] if node in nudges else results

    return run


def _is_added(value: Value, graph: Graph) -> bool:
    """Views and copies are gone in a kernel, so `(a * b).T + c` may be contracted too."""
    return any(
        _is_added(user.output, graph)
        if lookup(user.kind).role in (Role.VIEW, Role.CONCAT) or user.kind == "copy"
        else user.kind in ("add", "sub", "neg", "sum", "cumsum")
        for user in graph.users[value]
    )


def _is_single(value: Value) -> bool:
    """float16 is computed in float32 too."""
    return value.type.dtype in (np.float16, np.float32)


def _flushing(node: Node, operands: Sequence[Any]) -> list[Any]:
    """Run a node as a device would that reads and writes each subnormal float32 as zero."""

    def flushed(x: Any) -> Any:
        if not isinstance(x, np.ndarray) or x.dtype != np.float32:
            return x
        return np.where(abs(x) < np.finfo(x.dtype).tiny, np.copysign(np.float32(0), x), x)

    if lookup(node.kind).role not in KERNEL_ROLES:
        return run_node(node, operands)
    return [*map(flushed, run_node(node, [*map(flushed, operands)]))]


def _error_of_sum(terms: Array, axes: tuple[int, ...], total: Array) -> Any:
    """A sum's error grows with its terms, not its result: think of 1e8 + 1 - 1e8.

    Down a column NumPy adds one element at a time, so allow for its own error too.
    """
    precise = terms.sum(axes, np.promote_types(terms.dtype, np.longdouble), keepdims=True)
    magnitude = abs(terms).sum(axes, np.float64, keepdims=True)
    return np.finfo(total.dtype).eps * magnitude + 2 * abs(total - precise)


def _error_of_product(node: Node, operands: Sequence[Array], total: Array) -> Any:
    """As for a sum, it grows with the terms."""
    (magnitude,) = run_node(node, [abs(each) for each in operands])
    return np.finfo(total.dtype).eps * np.where(np.isfinite(magnitude), magnitude, 0)
