"""Which loops does a kernel with products need? Name the dimensions, as `einsum` does.

A kernel has one iteration space: *kept* dimensions that pick a row, and *reduced* ones along it.
A product can be in that space in two ways. Attention has one of each:

    s[i,r] = sum over p of q[i,p] * k[r,p]      a *source*: like a load, it gives one element
    e[i,r] = exp(s[i,r] - max over r of s)
    y[i,x] = sum over r of e[i,r] * v[r,x]      a reduction of the row, like a `sum`

A source reads arrays, perhaps through elementwise ops. It sums over *contracted* dimensions of its
own, here p. The other kind may have *free* dimensions, here x: each row has that many results.
Nothing here knows attention. Any ops fit, if their dimensions can be named in this way.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count

from minifuser.ir import Node, Value
from minifuser.ops.products import letters_of, multiplications, sizes_of
from minifuser.ops.record import Role
from minifuser.ops.table import is_product, lookup

Labels = tuple[int | None, ...]  # For each axis, the number of its dimension. None for a size of 1.
Dimensions = frozenset[int]


class Misfit(Exception):
    """These ops have no common loops. The text says why."""


@dataclass(frozen=True)
class Space:
    sizes: dict[int, int]
    results: dict[Value, Labels]
    operands: dict[Node, tuple[Labels, ...]]  # An input may be read in several ways, as in `a @ a`.
    kept: Dimensions
    reduced: Dimensions
    free: Dimensions
    reductions: tuple[Node, ...]  # Of the row. Products may be among them.
    sources: dict[Node, Dimensions]  # With the dimensions that each contracts.

    def size(self, dimensions: Iterable[int]) -> int:
        return math.prod(self.sizes[each] for each in dimensions)


def dimensions(*labels: Labels) -> Dimensions:
    return frozenset(label for each in labels for label in each if label is not None)


def is_thin(product: Node) -> bool:
    """Whether an operand has an element for each multiplication, as the matrix in `a @ vector`."""
    return multiplications(product) <= max(value.type.size for value in product.inputs)


def space_of(nodes: Sequence[Node], stored: Sequence[Value]) -> Space:
    """Name the loops of these nodes, and sort them into kept, reduced and free. Raises Misfit."""
    late = _after_reductions(nodes)
    products = [node for node in nodes if is_product(node)]
    reductions = [
        node
        for node in nodes
        if lookup(node.kind).role is Role.REDUCTION
        or (node in products and not late.isdisjoint(node.inputs))
    ]
    if not reductions and all(map(is_thin, products)) and len({*map(_row, products)}) == 1:
        reductions = products  # Each is a plain sum of `a * b`, and there are schedules for that.

    naming = _Naming(nodes)
    for node in reductions[1:]:
        if _row(node) != _row(reductions[0]):
            raise Misfit(
                f"{node.output} and {reductions[0].output} reduce rows of different lengths"
            )
        naming.unite(naming.summed[node], naming.summed[reductions[0]])
    alike: dict[tuple[int, ...], Node] = {}  # Sources can share the names of their loops too.
    for node in (node for node in products if node not in reductions):
        naming.unite(naming.summed[node], naming.summed[alike.setdefault(_row(node), node)])
    results = {node.output: naming.final(naming.results[node.output]) for node in nodes}
    operands = {node: tuple(map(naming.final, naming.operands[node])) for node in nodes}
    summed = {node: dimensions(naming.final(naming.summed[node])) for node in nodes}
    for node in nodes:
        loops = [*filter(None, results[node.output]), *summed[node]]
        if len(set(loops)) < len(set(filter(None, naming.results[node.output]))) + len(_row(node)):
            raise Misfit(f"{node.output} would need one loop to run along two of its axes")

    def rows_of(node: Node) -> Dimensions:
        """The rows of `e @ v` are those of `e`. What `v` adds to the result is free."""
        pairs = zip(node.inputs, operands[node], strict=True)
        own = [labels for value, labels in pairs if value in late] or operands[node]
        return dimensions(*own) - summed[node]

    kept = rows_of(reductions[0]) if reductions else dimensions(*(results[v] for v in stored))
    for node in reductions:
        if rows_of(node) != kept:
            raise Misfit(f"{node.output} and {reductions[0].output} work on different rows")
    reduced = summed[reductions[0]] if reductions else frozenset()
    free = dimensions(*(results[node.output] for node in reductions)) - kept
    sources = {node: summed[node] for node in products if node not in reductions}
    space = Space(naming.sizes, results, operands, kept, reduced, free, tuple(reductions), sources)
    _check_fit(space, stored)
    return space


def _check_fit(space: Space, stored: Sequence[Value]) -> None:
    for node, contracted in space.sources.items():
        others = (each for each in space.sources.values() if each != contracted)
        if contracted & space.kept.union(space.reduced, space.free, *others):
            raise Misfit(
                f"{node.output} sums along an axis that the kernel has a loop over already"
            )
    for value in stored:
        own = dimensions(space.results[value])
        if own != space.kept | space.reduced and own - space.free != space.kept:
            raise Misfit(f"{value} must be stored, but the loops do not visit each element once")


def _after_reductions(nodes: Sequence[Node]) -> set[Value]:
    """The values that need a reduction or a product of these."""
    late: set[Value] = set()
    for node in nodes:
        if lookup(node.kind).combiner or not late.isdisjoint(node.inputs):
            late.add(node.output)
    return late


def _row(node: Node) -> tuple[int, ...]:
    """The sizes that it sums over, apart from any 1."""
    if is_product(node):
        sizes = [sizes_of(node)[letter] for letter in letters_of(node).summed]
    elif lookup(node.kind).role is Role.REDUCTION:
        sizes = [node.inputs[0].type.shape[axis] for axis in node.attributes["axes"]]
    else:
        sizes = []
    return tuple(size for size in sizes if size != 1)


class _Naming:
    """Each node numbers its own loops. Where one reads another's result, those loops are united."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.sizes: dict[int, int] = {}
        self.results: dict[Value, Labels] = {}
        self.operands: dict[Node, list[Labels]] = {}
        self.summed: dict[Node, Labels] = {}
        self._same_as: dict[int, int] = {}
        self._numbers = count(1)
        for node in nodes:
            self._add(node)

    def _add(self, node: Node) -> None:
        loops: Labels
        if is_product(node):
            letters, sizes = letters_of(node), sizes_of(node)
            label = dict(zip(sizes, self._fresh(sizes.values()), strict=True))
            left, right, loops, summed = (
                tuple(label[letter] for letter in each) for each in (*letters, letters.summed)
            )
            operands = [left, right]
        elif lookup(node.kind).role is Role.REDUCTION:
            loops = self._fresh(node.inputs[0].type.shape)
            operands, summed = [loops], tuple(loops[axis] for axis in node.attributes["axes"])
        else:
            loops = self._fresh(node.output.type.shape)
            operands, summed = [loops[len(loops) - v.type.rank :] for v in node.inputs], ()
        self.summed[node] = tuple(filter(None, summed))
        self.results[node.output] = _unbroadcast(node.output, loops)
        self.operands[node] = list(map(_unbroadcast, node.inputs, operands))
        for value, labels in zip(node.inputs, self.operands[node], strict=True):
            self.unite(labels, self.results.get(value, labels))

    def _fresh(self, sizes: Iterable[int]) -> Labels:
        fresh = [(next(self._numbers), size) for size in sizes]
        self.sizes.update(fresh)
        return tuple(None if size == 1 else label for label, size in fresh)

    def unite(self, one: Labels, other: Labels) -> None:
        for a, b in zip(self.final(one), self.final(other), strict=True):
            if a and b and a != b:
                self._same_as[max(a, b)] = min(a, b)

    def final(self, labels: Labels) -> Labels:
        """For each, the first of those that it was united with."""
        while any(label in self._same_as for label in labels):
            labels = tuple(label and self._same_as.get(label, label) for label in labels)
        return labels


def _unbroadcast(value: Value, labels: Labels) -> Labels:
    return tuple(None if n == 1 else x for x, n in zip(labels, value.type.shape, strict=True))
