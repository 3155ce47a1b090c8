"""The cost model: bytes moved to and from memory, and arithmetic counted in additions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import accumulate

from minifuser.ir import Graph, Node, Value
from minifuser.ops.record import KERNEL_ROLES, Role
from minifuser.ops.table import base_of, is_literal, role_of

# With vector instructions, a core does about this many additions in the time that memory takes to
# deliver one byte. So arithmetic is worth repeating, up to a point, if that saves traffic.
ADDITIONS_PER_BYTE = 2
# Launching one more kernel takes as long as this many additions (some tens of microseconds).
ADDITIONS_PER_LAUNCH = 500_000
# A loop that waits for memory does this many more additions for each element in the same time.
FREE_ADDITIONS = 4
# Holding this many bytes for longer is no reason to give up a fusion.
NEGLIGIBLE_MEMORY = 1 << 18

CallCounts = dict[Node, int]


def count_calls_before(graph: Graph) -> CallCounts:
    """For each node, how many library calls, products and scans come before it in the program.

    If two nodes have different counts, what one leaves for the other waits in memory during a call.
    """
    calls = (role_of(node) in (Role.LIBRARY, Role.PRODUCT, Role.SCAN) for node in graph.nodes)
    counts = accumulate(calls, initial=0)
    return dict(zip(graph.nodes, counts, strict=False))


def worth_recomputing(extra_additions: int, bytes_saved: int) -> bool:
    return extra_additions <= bytes_saved * ADDITIONS_PER_BYTE + ADDITIONS_PER_LAUNCH


def bytes_moved(
    inputs: Iterable[Value], outputs: Iterable[Value], producers: Mapping[Value, Node]
) -> int:
    """What one kernel or library call reads and writes. Overlapping views are read once."""
    read: dict[Value, int] = defaultdict(int)
    for value in set(inputs):
        if not is_literal(producers.get(value)):
            read[base_of(value, producers)] += value.type.nbytes
    written = sum(value.type.nbytes for value in outputs)
    return written + sum(min(count, base.type.nbytes) for base, count in read.items())


def graph_bytes(graph: Graph) -> int:
    """The traffic of a whole graph, with each node that is outside a group run by itself."""
    return sum(
        bytes_moved(node.inputs, node.outputs, graph.producers)
        for node in graph.nodes
        if role_of(node) in (*KERNEL_ROLES, Role.GROUP, Role.LIBRARY)
    )


def kernel_count(graph: Graph) -> int:
    """How many kernels it takes, with each node that is outside a group run by itself."""
    return sum(role_of(node) in (*KERNEL_ROLES, Role.GROUP) for node in graph.nodes)
