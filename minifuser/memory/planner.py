"""Give every intermediate array a place in one block of working memory.

An array is *live* from the node that makes it to the last that reads it, through any view. Two
whose lives do not overlap may have the same place:

    step      0   1   2   3      place
    %a        #---#              0 to 4 kB
    %b            #---#          4 to 8 kB
    %c                #---#      0 to 4 kB, since %a is dead

The best packing is NP-hard. Placing the largest first, each as low as it fits, comes close.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from minifuser.codegen.kernel import Kernel
from minifuser.ir import Graph, Node, Value
from minifuser.ir.symbol import FUSION_GROUP
from minifuser.loops.axes import ceiling_divide
from minifuser.memory.lifetimes import last_readers, memory_shown
from minifuser.ops.record import Role
from minifuser.ops.table import base_of, role_of
from minifuser.parts import part

ALIGNMENT = 64  # A cache line.


@dataclass(frozen=True)
class Buffer:
    values: tuple[Value, ...]  # A kernel writes each over the one before.
    first: int  # The steps during which it is live, both included.
    last: int
    offset: int

    @property
    def bytes(self) -> int:
        return self.values[0].type.nbytes


@dataclass(frozen=True)
class WorkingMemory:
    steps: tuple[Node, ...]  # The kernels and library calls, in order.
    buffers: tuple[Buffer, ...]

    @property
    def bytes(self) -> int:
        return max((buffer.offset + buffer.bytes for buffer in self.buffers), default=0)

    @property
    def bytes_without_reuse(self) -> int:
        return sum(buffer.bytes * len(buffer.values) for buffer in self.buffers)


def plan_memory(graph: Graph, kernels: Sequence[Kernel]) -> WorkingMemory:
    steps = [
        node for node in graph.nodes if role_of(node) not in (Role.VIEW, Role.CONSTANT, Role.HOST)
    ]
    step_of = {node: at for at, node in enumerate(steps)}
    last_reader = last_readers(steps, memory_shown(graph))

    def life(chain: tuple[Value, ...]) -> tuple[int, int, int]:
        last = last_reader.get(chain[-1], graph.producers[chain[-1]])
        return step_of[graph.producers[chain[0]]], step_of[last], chain[0].type.nbytes

    chains = _working_values(graph, kernels)
    lives = [life(chain) for chain in chains]
    buffers = (
        Buffer(values, first, last, offset)
        for values, (first, last, _), offset in zip(
            chains, lives, place_buffers(lives), strict=True
        )
    )
    return WorkingMemory(tuple(steps), tuple(sorted(buffers, key=lambda buffer: buffer.first)))


@part("memory_planner")
def place_buffers(lives: list[tuple[int, int, int]]) -> list[int]:
    """An offset for each buffer, given its first step, its last step and its bytes."""
    offsets: dict[int, int] = {}
    for number in sorted(range(len(lives)), key=lambda number: -lives[number][2]):
        first, last, size = lives[number]
        offset = 0
        for other in sorted(offsets, key=offsets.__getitem__):
            other_first, other_last, other_size = lives[other]
            if other_first <= last and first <= other_last and offset + size > offsets[other]:
                end = ceiling_divide(offsets[other] + other_size, ALIGNMENT) * ALIGNMENT
                offset = max(offset, end)
        offsets[number] = offset
    return [offsets[number] for number in range(len(lives))]


def _working_values(graph: Graph, kernels: Sequence[Kernel]) -> list[tuple[Value, ...]]:
    """Chains of values that share a buffer: in (%a, %b), a kernel writes %b over %a.

    Only a kernel or a matrix product can be told where to write. A result needs its own memory.
    """
    written_over = {old: new for kernel in kernels for new, old in kernel.overwrites.items()}
    in_place = set(written_over.values())
    results = {base_of(value, graph.producers) for value in graph.outputs}
    chains = []
    for value, node in graph.producers.items():
        takes_place = node.kind is FUSION_GROUP or (node.kind == "matmul" and not node.attributes)
        if takes_place and value not in in_place and value.type.size:
            chain = [value]
            while chain[-1] in written_over:
                chain.append(written_over[chain[-1]])
            if chain[-1] not in results:
                chains.append(tuple(chain))
    return chains
