"""Ops that have a kernel in general, but not on this device. NumPy computes them."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from minifuser.ir import Graph, Node
from minifuser.ops.record import KERNEL_ROLES
from minifuser.ops.table import must_keep_order, role_of
from minifuser.passes.decisions import Decision, Refusal
from minifuser.passes.options import Target

# One work item of a GPU may wait a microsecond for each element. A GPU that also drives a display
# is reset if a kernel runs for about two seconds.
MOST_FOR_ONE_WORK_ITEM = 1 << 18

FLOAT32_ADVICE = "Use float32, as in x.astype(np.float32) or dtype=np.float32"


def has_kernel(node: Node, target: Target) -> bool:
    return role_of(node) in KERNEL_ROLES and not why_not_on_device(node, target)


def why_not_on_device(node: Node, target: Target) -> Refusal | None:
    if role_of(node) not in KERNEL_ROLES:
        return None
    if not target.has_float64 and _uses_float64(node):
        sentence = f"This device has no float64, so NumPy computes {node.output}."
        return Refusal("float64", f"{sentence} {FLOAT32_ADVICE}.")
    if target.schedule == "gpu" and must_keep_order(node):
        shape = node.inputs[0].type.shape
        length = np.prod([shape[axis] for axis in node.attributes["axes"]])
        if length > MOST_FOR_ONE_WORK_ITEM:
            return Refusal(
                "one_work_item",
                f"A `{node.kind}` must take its terms in order, so one work item would take all "
                f"{length:,}. That could freeze a GPU's display, so NumPy computes {node.output}.",
            )
    return None


def device_refusals(graph: Graph, target: Target) -> Iterator[Decision]:
    """One for each line of source: a whole program in float64 would have one for each op."""
    seen = set()
    for node in graph.nodes:
        refusal = why_not_on_device(node, target)
        if refusal and (refusal.reason, node.origin) not in seen:
            seen.add((refusal.reason, node.origin))
            yield refusal.decision((node.name,), node.output.type.nbytes)


def first_in_float64(graph: Graph) -> Node | None:
    """The first op on arrays that would be in a kernel, but is in float64."""
    for node in graph.nodes:
        is_on_arrays = any(value.type.size > 1 for value in (*node.inputs, *node.outputs))
        if role_of(node) in KERNEL_ROLES and is_on_arrays and _uses_float64(node):
            return node
    return None


def _uses_float64(node: Node) -> bool:
    return any(value.type.dtype == np.float64 for value in (*node.inputs, *node.outputs))
