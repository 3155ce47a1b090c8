"""Which nodes does a value depend on? Compilers call that its *backward slice*."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Protocol, TypeVar


class Computation(Protocol):
    """A node of a graph, or an operation of a loop nest."""

    @property
    def inputs(self) -> Sequence[Hashable]: ...
    @property
    def outputs(self) -> Sequence[Hashable]: ...


Node = TypeVar("Node", bound=Computation)


def backward_slice(
    nodes: Sequence[Node], wanted: Iterable[Hashable], keep: Callable[[Node], bool] | None = None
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
