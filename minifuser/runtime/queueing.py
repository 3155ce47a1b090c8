"""Which kernels need not be waited for? Python can then prepare the next while one still runs.

An LSTM of 32 steps is 32 kernels, and preparing each takes a tenth as long as running it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from minifuser.ir import Graph, Node, Value
from minifuser.ops.record import Role
from minifuser.ops.table import role_of
from minifuser.passes.costs import NEGLIGIBLE_MEMORY
from minifuser.runtime.opencl.launch import Launcher


def queued_together(
    graph: Graph, launchers: Mapping[Node, Launcher], dead_after: Mapping[Node, Sequence[Value]]
) -> dict[Node, Node]:
    """For each kernel that is not waited for, the next. NumPy reads no array between the two."""
    following: dict[Node, Node] = {}
    last, held = None, 0  # The bytes that would be free by now, if the kernels had been waited for.
    for node in graph.nodes:
        if launcher := launchers.get(node):
            if last and held <= NEGLIGIBLE_MEMORY:
                following[last] = node
            else:
                held = 0
            # A tiny kernel is fastest on the calling thread, unless the queue is busy anyway.
            is_queued = following.get(last) is node if last else False
            last = node if is_queued or not launcher.is_tiny else None
        elif _reads_elements(node):
            last = None
        held += sum(value.type.nbytes for value in dead_after[node] if _is_temporary(graph, value))
    return following


def _reads_elements(node: Node) -> bool:
    """A view reads none, and nor does `rate * 2`. But `float(x.sum())` has to wait for the sum."""
    return role_of(node) is not Role.VIEW and not all(value.type.weak for value in node.inputs)


def _is_temporary(graph: Graph, value: Value) -> bool:
    node = graph.producers.get(value)
    return node is not None and role_of(node) not in (Role.VIEW, Role.CONSTANT)
