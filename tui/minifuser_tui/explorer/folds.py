"""Which rows of a large graph only repeat earlier ones, and so are folded into one row."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from itertools import groupby
from statistics import mode
from typing import NamedTuple

from minifuser.display.folding import likeness, times
from minifuser.display.stages import Block
from minifuser.display.words import counted
from minifuser.ir import Node
from minifuser.ops.table import is_literal

FOLD_ABOVE = 100  # Nodes. A smaller graph is soon scrolled through.
LEAST_RUN = 8  # Ops. Fewer are no layer: one `x.var()` alone makes two `sum`s that are alike.


class Fold(NamedTuple):
    nodes: tuple[Node, ...]
    text: str


def fold_blocks(
    blocks: Sequence[Block],
    changes: Callable[[Block], Hashable],
    is_wanted: Callable[[Block], bool],
) -> tuple[list[Block | Fold], dict[Node, int]]:
    """Also, by the first node of each block that others repeat, how many of them there are.

    Blocks are not alike if their `changes` differ. For example, a pass may have changed just one.
    """
    keys = {block: (likeness(block.nodes), changes(block)) for block in blocks}
    totals, firsts = Counter(keys.values()), {keys[block]: block for block in reversed(blocks)}

    def is_repeat(block: Block) -> bool:
        is_old = firsts[keys[block]] != block or is_literal(block.nodes[0])
        return is_old and not is_wanted(block)

    parts: list[Block | Fold] = []
    for is_old, items in groupby(blocks, is_repeat):
        run = list(items)
        nodes = tuple(node for block in run for node in block.nodes)
        ops = sum(not is_literal(node) for node in nodes)
        if is_old and ops >= LEAST_RUN:
            kernels = sum(block.kernel is not None for block in run)
            amount = counted(kernels, "more kernel") if kernels else counted(ops, "more op")
            layers = mode(totals[keys[block]] for block in run for _ in block.nodes)
            parts.append(Fold(nodes, f"{amount} like those above:{times(layers)} in all"))
        else:
            parts += run
    return parts, {block.nodes[0]: totals[key] for key, block in firsts.items()}
