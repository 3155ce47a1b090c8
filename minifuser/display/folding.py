"""Find what a loop over layers has repeated, so that it is shown once, marked "x 12".

Two ops are alike if the same calls led to them, and their types are the same. Two kernels are
alike if all their ops are. So each kernel has a count of its own: the first layer's `layer_norm`
fuses with the embedding, and that leaves "x 11" of the plain one.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from minifuser.compile import Compilation
from minifuser.display.links import nodes_by_name
from minifuser.ir import Node
from minifuser.ir.symbol import CONSTANT, FUSION_GROUP
from minifuser.passes.decisions import Decision

Item = TypeVar("Item")

MOST_NUMBERS = 4  # In a list of kernels.


def likeness(nodes: Iterable[Node]) -> Hashable:
    """It is equal for ops, or for groups of ops, that are alike."""
    groups = (node.subgraph.nodes if node.kind is FUSION_GROUP else [node] for node in nodes)
    ops = [op for group in groups for op in group]
    # Layers share their constants, so a constant's origin is always in the first layer.
    ops = [op for op in ops if op.kind is not CONSTANT] or ops
    return frozenset(Counter(map(_likeness_of_op, ops)).items())


def _likeness_of_op(op: Node) -> Hashable:
    if op.origin is None:
        return op
    types = [value.known_type for value in (*op.inputs, *op.outputs)]
    shapes = [type and (type.dtype, type.shape) for type in types]
    return op.kind, op.origin, op.origin._stack, *shapes


def folded(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """Those with equal keys together, in the order of the first of each."""
    alike: dict[Hashable, list[Item]] = {}
    for item in items:
        alike.setdefault(key(item), []).append(item)
    return list(alike.values())


def folded_nodes(nodes: Iterable[Node]) -> list[list[Node]]:
    return folded(nodes, lambda node: likeness([node]))


def folded_kernels(compilation: Compilation) -> list[list[int]]:
    kernels = compilation.kernels
    return folded(range(len(kernels)), lambda number: likeness([kernels[number].group]))


def folded_decisions(
    compilation: Compilation, decisions: Iterable[Decision]
) -> list[list[Decision]]:
    """Decisions are alike if they have the same reason, and are about ops that are alike."""
    by_name = nodes_by_name(compilation)

    def key(decision: Decision) -> Hashable:
        nodes = map(by_name.get, decision.nodes)
        return (
            decision.verdict,
            decision.reason,
            *(node and _likeness_of_op(node) for node in nodes),
        )

    return folded(decisions, key)


def times(count: int) -> str:
    """The mark for what stands for this many, with a space before it."""
    return f" x {count:,}" if count > 1 else ""


def listed(numbers: Sequence[int]) -> str:
    """Such as `2, 7, 12, ..., 57`."""
    words = list(map(str, numbers))
    is_long = len(words) > MOST_NUMBERS
    return ", ".join([*words[: MOST_NUMBERS - 1], "...", words[-1]] if is_long else words)
