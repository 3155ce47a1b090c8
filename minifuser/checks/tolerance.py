"""How much error is innocent? That depends on the program, so ask the program.

A kernel's `exp` may be a few ULP from NumPy's. In `exp(x) - 1` near zero, those few become
millions, and no fixed tolerance tells them from a bug. So run the graph again in NumPy, with the
result of every inexact op nudged at random, and see how far each element of the answer moves.
A graph of exact ops does not move at all, and must match to the last bit.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minifuser.checks.differences import distance, last_place
from minifuser.ir import Graph, Node
from minifuser.ir.types import Array
from minifuser.ops.interpreter import NodeRunner, ResultTypeChanged, run_graph, run_node
from minifuser.ops.record import Role
from minifuser.ops.table import lookup

NUDGE = 16  # In ULP: the most that OpenCL allows a function of a GPU.
# Each seed is used with both signs, so that one of the pair crosses any nearby branch.
TRIALS = ((0, 1), (0, -1), (1, 1), (1, -1))
# Random nudges can cancel at an element, so allow some more than was seen.
MARGIN = 4


def tolerances(
    graph: Graph, inputs: Sequence[Any], arrays_from: Callable[[list[Any]], list[Any]] = list
) -> list[Any]:
    """The error to allow at each element of each result, or of what `arrays_from` makes of them."""
    plain = [np.asarray(array) for array in arrays_from(run_graph(graph, inputs))]
    spreads: list[Any] = [0.0] * len(plain)
    for seed, sign in TRIALS if any(map(_is_inexact, graph.nodes)) else ():
        try:
            nudged = arrays_from(run_graph(graph, inputs, _nudging(seed, sign)))
        except (ResultTypeChanged, np.linalg.LinAlgError):
            continue  # A library call took the nudge badly, so this trial says nothing.
        for at, array in enumerate(nudged):
            spreads[at] = np.maximum(spreads[at], distance(np.asarray(array), plain[at]))
    return [_with_margin(*pair) for pair in zip(spreads, plain, strict=True)]


def _with_margin(spread: Any, array: Array) -> Any:
    if array.dtype.kind not in "fc" or not np.any(spread):
        return spread
    typical = np.median(np.where(np.isfinite(spread), spread, 0))
    with np.errstate(over="ignore"):
        return MARGIN * (spread + typical + last_place(array))


def _is_inexact(node: Node) -> bool:
    """A library call counts, since it may add in another order if its operand's layout differs."""
    op = lookup(node.kind)
    return (op.role is Role.LIBRARY or not op.is_exact) and any(
        value.type.dtype.kind in "fc" and not value.type.weak for value in node.outputs
    )


def _nudging(seed: int, sign: int) -> NodeRunner:
    random = np.random.default_rng(seed)

    def nudged(node: Node, operands: Sequence[Any], result: Any) -> Any:
        if not isinstance(result, np.ndarray) or result.dtype.kind not in "fc":
            return result
        # float16 is computed in float32, so it is never more than one rounding away.
        reach = (1 if result.dtype == np.float16 else NUDGE) * last_place(result)
        if node.kind == "sum":
            reach = reach + _error_of_sum(operands[0], node.attributes["axes"], result)
        factor = random.uniform(0.6, 1, result.shape) * random.choice((-sign, sign), result.shape)
        moved = np.where(np.isfinite(result), result + factor * reach, result)
        return moved.astype(result.dtype)

    def run(node: Node, operands: Sequence[Any]) -> list[Any]:
        results = run_node(node, operands)
        with np.errstate(all="ignore"):
            return [nudged(node, operands, r) for r in results] if _is_inexact(node) else results

    return run


def _error_of_sum(terms: Array, axes: tuple[int, ...], total: Array) -> Any:
    """It follows the size of the terms. Down a long column, NumPy's own error is larger still."""
    precise = terms.sum(axes, np.promote_types(terms.dtype, np.longdouble), keepdims=True)
    magnitude = abs(terms).sum(axes, np.float64, keepdims=True)
    return np.finfo(total.dtype).eps * magnitude + 2 * abs(total - precise)
