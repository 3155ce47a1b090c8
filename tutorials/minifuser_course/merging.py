"""Try an order of merges without compiling: the tools of the exercise fusion_policy.

They see only what the pairs show. A value that an op reads is taken not to be a result too, and ops
that are in no pair are left out. The fuser, which has the whole graph, has the last word.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from graphlib import TopologicalSorter
from typing import Any

import numpy as np

import minifuser as mf
from minifuser.ir import Graph, Node
from minifuser.ir.symbol import CONSTANT
from minifuser.ir.types import Shape
from minifuser.passes.costs import ADDITIONS_PER_BYTE, ADDITIONS_PER_LAUNCH, count_calls_before
from minifuser.passes.fuse import Pair, grow_groups
from minifuser.passes.groups import Candidate, Grouping
from minifuser.passes.legality import why_illegal
from minifuser.passes.options import Target
from minifuser.passes.profit import why_unprofitable

BYTES_PER_KERNEL = ADDITIONS_PER_LAUNCH // ADDITIONS_PER_BYTE


def pairs_of(function: Callable[..., Any], *shapes: Shape) -> list[Pair]:
    """The pairs that a policy gets for this function, on float32 arrays of these shapes."""
    found: list[Pair] = []

    def policy(pairs: list[Pair]) -> list[list[Pair]]:
        found[:] = pairs
        return [pairs]

    jitted = mf.jit(function, options=mf.Options(replace={"fusion_policy": policy}))
    mf.explain(jitted, *(np.ones(shape, np.float32) for shape in shapes))
    return found


def can_merge(pairs: Sequence[Pair], earlier: Iterable[Pair], pair: Pair) -> bool:
    """Whether the fuser would merge `pair`, once it has merged all that it can of `earlier`.

    `pairs` is every pair of the program. It is False if the two ops are in one group by then.
    """
    return _allowed(_played(tuple(pairs), (tuple(earlier),)), pair) is not None


def cost(pairs: Sequence[Pair], tiers: Iterable[Iterable[Pair]]) -> int:
    """The score if a policy returns these tiers: the bytes moved, and 250 kB for each kernel."""
    grouping = _played(tuple(pairs), tuple(map(tuple, tiers)))
    kernels = [group for group in grouping.in_order() if group.nodes[0].kind is not CONSTANT]
    return sum(BYTES_PER_KERNEL + grouping.bytes_moved(group) for group in kernels)


@lru_cache(maxsize=1)  # A policy asks about many pairs after the same earlier ones.
def _played(pairs: tuple[Pair, ...], tiers: tuple[tuple[Pair, ...], ...]) -> Grouping:
    grouping = Grouping(_graph_of(pairs))
    grow_groups([*map(list, tiers)], partial(_try_merge, grouping))
    return grouping


def _try_merge(grouping: Grouping, pair: Pair) -> bool:
    if candidate := _allowed(grouping, pair):
        grouping.merge(candidate)
    return candidate is not None


def _allowed(grouping: Grouping, pair: Pair) -> Candidate | None:
    one, other = grouping.group_of[pair.one], grouping.group_of[pair.other]
    if one is other:
        return None
    candidate, target = grouping.candidate(one, other), Target()
    refusal = why_illegal(grouping, candidate, target, mf.Options()) or why_unprofitable(
        grouping, candidate, count_calls_before(grouping.graph), target
    )
    return None if refusal else candidate


@lru_cache(maxsize=1)
def _graph_of(pairs: tuple[Pair, ...]) -> Graph:
    producers = {node.output: node for pair in pairs for node in (pair.one, pair.other)}
    needs = {n: [producers[v] for v in n.inputs if v in producers] for n in producers.values()}
    read = dict.fromkeys(value for node in needs for value in node.inputs)
    outside = [value for value in read if value not in producers]
    # A single number from outside is nearly always a literal, which no kernel has to load.
    literals = [Node(CONSTANT, (), (value,)) for value in outside if not value.type.rank]
    return Graph(
        tuple(value for value in outside if value.type.rank),
        (*literals, *TopologicalSorter(needs).static_order()),
        tuple(value for value in producers if value not in read),
    )
