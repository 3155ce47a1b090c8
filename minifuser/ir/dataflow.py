"""Which nodes does a value depend on? Compilers call that its *backward slice*."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from minifuser.ir.graph import Node, Value


def backward_slice(
    nodes: Sequence[Node], wanted: Iterable[Value], keep: Callable[[Node], bool] | None = None
) -> list[Node]:
    """Those of the nodes that the wanted values are computed by, in their order.

    To stop at a value that is known already, leave its node out of `nodes`. A node for which
    `keep` is true counts as wanted, even if nothing reads its result.
    """
    needed, found = set(wanted), []
    for node in reversed(nodes):
        if not needed.isdisjoint(node.outputs) or (keep and keep(node)):
            needed.update(node.inputs)
            found.append(node)
    return found[::-1]
