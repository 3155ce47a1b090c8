"""Move views above the ops that they look at, until they look only at arrays in memory.

    %sum = add(%x, %bias)                   %x.1 = slice[...](%x)
    %half = slice[...](%sum)        ->      %bias.1 = slice[...](%bias)
    %y = tanh(%half)                        %half = add(%x.1, %bias.1)
                                            %y = tanh(%half)

A view needs its operand to be in memory, so it would end a kernel. On a kernel's input it is only
an offset and strides. The pass goes backwards to learn which views of each value are wanted, and
decides whether to compute those in its place. Then it goes forwards and writes the new graph.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from minifuser.ir import Graph, Node, Value
from minifuser.ops.products import letters_of
from minifuser.ops.record import KERNEL_ROLES, Role
from minifuser.ops.table import lookup, role_of
from minifuser.ops.views import broadcasting, slicing
from minifuser.passes.costs import worth_recomputing
from minifuser.passes.dead_code import remove_dead_code
from minifuser.passes.decisions import PassResult, Refusal
from minifuser.passes.rewriter import Rewriter, view_of
from minifuser.passes.view_chains import (
    Chain,
    Footprint,
    footprint,
    joined,
    through_concatenation,
    through_elementwise,
)

# Each view of an op is a copy of the op, and each link of a chain a node. These bound the growth.
MAX_VIEWS = 32
MAX_CHAIN = 8
MAX_GATES = 4  # Slices of a product, each of which becomes a product of its own.
# On small arrays any arithmetic is cheaper than a launch, so time alone would let a repeated
# stencil copy all its earlier steps. Overlapping views repeat at most this many additions.
MAX_REPEATED_WORK = 32

Request = tuple[Value, Chain]


@dataclass
class Demand:
    """What the users of a value want of it."""

    views: dict[Footprint, Chain] = field(default_factory=dict)  # The empty chain is the whole.
    in_memory: bool = False  # Some user is no kernel, so it needs a real array.
    computed_with: set[Footprint] = field(default_factory=set)  # Some op computes with these.


def lift_views(graph: Graph, products_fuse: bool = True) -> PassResult:
    """Without `products_fuse`, BLAS computes every product, so no view moves above one."""
    lifter = _Lifter(graph, products_fuse)
    lifter.plan()
    lifted, decisions = lifter.write()
    return PassResult(remove_dead_code(lifted).graph, decisions)


class _Lifter:
    def __init__(self, graph: Graph, products_fuse: bool) -> None:
        self.graph, self.products_fuse = graph, products_fuse
        self.rewriter = Rewriter(graph)
        self.roles = {node: role_of(node) for node in graph.nodes}
        self.demands: dict[Value, Demand] = defaultdict(Demand)
        # For a lifted node: for each view of it that is wanted, what that needs of the operands.
        self.lifted: dict[Node, dict[Footprint, list[Request]]] = {}
        self.made: dict[tuple[Value, Footprint], Value] = {}

        self.views: dict[Value, Request] = {}  # Each view, as a chain on what is not a view.
        self.work: dict[Value, int] = defaultdict(int)  # Additions to recompute one element.
        self.epilogues: set[Value] = set()  # They follow a reduction or a product, in its kernel.
        for node in graph.nodes:
            follows = self.roles[node] is Role.ELEMENTWISE and self.epilogues & {*node.inputs}
            if follows or self.roles[node] in (Role.REDUCTION, Role.SCAN, Role.PRODUCT):
                self.epilogues.add(node.output)
            if self.roles[node] is Role.VIEW:
                self.views[node.output] = self.resolve(node.inputs[0], (view_of(node),))
                self.work[node.output] = self.work[node.inputs[0]]
            elif self.roles[node] is Role.CONCAT:
                # Count it as expensive: each copy of a reader would need it in memory.
                self.work[node.output] = MAX_REPEATED_WORK
            elif self.roles[node] is Role.ELEMENTWISE:
                work = lookup(node.kind).cost + sum(self.work[value] for value in set(node.inputs))
                # In `y = sin(y) + cos(y)`, repeated, this count doubles at each step, so cap it.
                self.work[node.output] = min(work, 10**9)

    def resolve(self, value: Value, chain: Chain) -> Request:
        base, before = self.views.get(value, (value, ()))
        chain = joined(before, chain)
        if chain:
            seen = footprint(base.type, chain)
            if seen == Footprint(0, base.type):
                return base, ()
            if base.type.rank == 0:
                return base, (broadcasting(seen.type.shape),)
        return base, chain

    # Backwards: decide.

    def plan(self) -> None:
        for value in self.graph.outputs:
            self.want(self.resolve(value, ())[0], (), in_memory=True)
        for node in reversed(self.graph.nodes):
            role = self.roles[node]
            push = self.choose(node) if role in KERNEL_ROLES else None
            if push:
                demand = self.demands[node.output]
                self.lifted[node] = {
                    seen: push(node, chain) for seen, chain in demand.views.items()
                }
                for seen, requests in self.lifted[node].items():
                    in_memory = demand.in_memory and len(requests) == 1
                    computes = role is not Role.CONCAT or seen in demand.computed_with
                    for operand, chain in requests:
                        stays = role is Role.PRODUCT and self.stays_before_product(operand)
                        self.want(operand, chain, in_memory or stays, computes)
            elif role is Role.PRODUCT:
                for operand in node.inputs:
                    self.want(operand, (), self.stays_before_product(operand), computes=True)
            elif role is Role.GATHER:
                self.want(node.inputs[0], (), in_memory=True)
                self.want(node.inputs[1], (), in_memory=False, computes=True)
            elif role is not Role.VIEW:
                for operand in node.inputs:
                    computes = role in (Role.ELEMENTWISE, Role.REDUCTION, Role.SCAN)
                    self.want(operand, (), role not in KERNEL_ROLES, computes)

    def stays_before_product(self, operand: Value) -> bool:
        """In `(x @ w + b).T @ y`, the first product's kernel is the cheaper place for the `+`."""
        base = self.resolve(operand, ())[0]
        is_expensive = self.work[base] >= MAX_REPEATED_WORK  # As a concatenation counts too.
        return not self.products_fuse or base in self.epilogues or is_expensive

    def want(self, value: Value, chain: Chain, in_memory: bool, computes: bool = False) -> None:
        base, chain = self.resolve(value, chain)
        demand, seen = self.demands[base], footprint(base.type, chain)
        demand.views.setdefault(seen, chain)
        demand.in_memory |= in_memory
        if computes:
            demand.computed_with.add(seen)

    def choose(self, node: Node) -> Callable[[Node, Chain], list[Request]] | None:
        """How to pass the views of this node on to its operands, or None to leave them below it."""
        demand, role = self.demands[node.output], self.roles[node]
        chains = list(demand.views.values())
        if not any(chains) or not node.inputs or max(map(len, chains)) > MAX_CHAIN:
            return None
        if role in (Role.SCAN, Role.GATHER):
            return None
        if role is Role.CONCAT:
            return _to_pieces if _only_parts_are_read(node, demand) else None
        # Above a window of 3 by 3, an op would compute each element 9 times.
        if demand.in_memory or any(view.kind == "window" for chain in chains for view in chain):
            return None
        is_one_transpose = [[view.kind for view in c] for c in chains] == [["transpose"]]
        if role is Role.REDUCTION:
            return _to_reduced if is_one_transpose else None
        if role is Role.PRODUCT:
            is_liftable = is_one_transpose or _are_gates(node, demand)
            return _to_factors if is_liftable and self.products_fuse else None
        if refusal := self.refusal(node, demand):
            self.rewriter.decisions.append(
                refusal.decision((node.name,), 2 * node.output.type.nbytes)
            )
            return None
        return _to_operands

    def refusal(self, node: Node, demand: Demand) -> Refusal | None:
        value = node.output
        try:
            for chain in demand.views.values():
                _to_operands(node, chain)
        except ValueError:
            return Refusal(
                "reshape",
                f"{value} is reshaped, and no strides can show its operands in that shape, "
                "so it has to be written to memory first.",
            )
        computed = sum(seen.type.size for seen in demand.views)
        extra_additions = (computed - value.type.size) * self.work[value]
        is_repeated = computed > value.type.size and self.work[value] > MAX_REPEATED_WORK
        if (
            len(demand.views) > MAX_VIEWS
            or is_repeated
            or not worth_recomputing(extra_additions, bytes_saved=2 * value.type.nbytes)
        ):
            return Refusal(
                "overlapping_views",
                f"{value} is read through {len(demand.views)} view(s) that show {computed:,} "
                f"elements in all. Computing its {value.type.size:,} once and storing them is "
                "cheaper than computing each view.",
            )
        return None

    # Forwards: write the new graph.

    def write(self) -> PassResult:
        rewriter = self.rewriter
        rewriter.decisions.reverse()
        for node in self.graph.nodes:
            rewriter.start(node)
            if node in self.lifted:
                self.write_copies(node)
            elif self.roles[node] is not Role.VIEW:
                rewriter.keep(node, [self.fetch(value, ()) for value in node.inputs])
            elif node.inputs[0] in rewriter.new:
                rewriter.keep(node, [rewriter.new[node.inputs[0]]])
        for value in self.graph.outputs:
            if value not in rewriter.new:
                rewriter.new[value] = self.fetch(value, ())
        return rewriter.finish()

    def write_copies(self, node: Node) -> None:
        rewriter, wanted = self.rewriter, self.demands[node.output].views
        for seen, requests in self.lifted[node].items():
            operands = [self.fetch(operand, chain) for operand, chain in requests]
            attributes, rest = node.attributes.as_dict(), Chain()
            if self.roles[node] is Role.CONCAT:
                if len(operands) == 1:
                    self.made[node.output, seen] = operands[0]
                    continue
                rest = wanted[seen][1:]
            elif self.roles[node] is Role.REDUCTION:
                order = wanted[seen][0].attributes["axes"]
                attributes = {"axes": sorted(order.index(axis) for axis in attributes["axes"])}
            elif self.roles[node] is Role.PRODUCT and wanted[seen][0].kind == "transpose":
                letters, order = letters_of(node), wanted[seen][0].attributes["axes"]
                result = "".join(letters.result[axis] for axis in order)
                attributes = {"subscripts": str(letters._replace(result=result))}
            copy = rewriter.emit(node.kind, *operands, name=node.name, **attributes)
            if len(wanted) == 1:
                copy = rewriter.take_name(copy, node.name)
            self.made[node.output, seen] = self.applied(rest, copy)
        kinds = sorted({view.kind for chain in wanted.values() for view in chain})
        copies = f", which makes {len(wanted)} copies of it" if len(wanted) > 1 else ""
        rewriter.report(
            node, "lifted", f"The {' and '.join(kinds)} moves above {node.output}{copies}."
        )

    def fetch(self, value: Value, chain: Chain) -> Value:
        """The new graph's value for this view of an old one."""
        base, whole_chain = self.resolve(value, chain)
        key = (base, footprint(base.type, whole_chain))
        if key not in self.made:
            is_as_before = whole_chain and not chain
            new = self.rewriter.new
            self.made[key] = new[value] if is_as_before else self.applied(whole_chain, new[base])
        return self.made[key]

    def applied(self, chain: Chain, value: Value) -> Value:
        for view in chain:
            value = self.rewriter.view(value, view)
        return value


def _to_operands(node: Node, chain: Chain) -> list[Request]:
    return [(v, through_elementwise(chain, node.output.type, v.type)) for v in node.inputs]


def _to_reduced(node: Node, chain: Chain) -> list[Request]:
    return [(node.inputs[0], chain)]


def _are_gates(node: Node, demand: Demand) -> bool:
    """A few slices of one shape, as the four gates of an LSTM. They can share one epilogue."""
    are_slices = all([view.kind for view in chain] == ["slice"] for chain in demand.views.values())
    shapes = [seen.type.shape for seen in demand.views]
    is_no_more_work = 0 < sum(map(math.prod, shapes)) <= node.output.type.size
    return are_slices and is_no_more_work and len(set(shapes)) == 1 and len(shapes) <= MAX_GATES


def _to_factors(node: Node, chain: Chain) -> list[Request]:
    """Some columns of `x @ w` need those columns of `w`. A transpose only changes the letters."""
    (view,), letters = chain, letters_of(node)
    if view.kind == "transpose":
        return [(operand, ()) for operand in node.inputs]
    parts = zip(*(view.attributes[key] for key in ("start", "shape", "step")), strict=True)
    cut = dict(zip(letters.result, parts, strict=True))
    requests: list[Request] = []
    for operand, own in zip(node.inputs, letters, strict=False):
        sizes = zip(own, operand.type.shape, strict=True)
        axes = [cut[x] if x in cut and size != 1 else (0, size, 1) for x, size in sizes]
        requests.append((operand, (slicing(*zip(*axes, strict=True)),) if axes else ()))
    return requests


def _to_pieces(node: Node, chain: Chain) -> list[Request]:
    parts = list(through_concatenation(chain[0], node.attributes["axis"], node.inputs))
    rest = chain[1:] if len(parts) == 1 else ()
    return [(piece, (view, *rest)) for piece, view in parts]


def _only_parts_are_read(node: Node, demand: Demand) -> bool:
    """Filling an array row by row makes a concatenation at each step. Only the last is needed."""
    axis, copied = node.attributes["axis"], 0
    for view, chain in demand.views.items():
        if not chain or chain[0].kind != "slice" or chain[0].attributes["step"][axis] < 0:
            return False
        try:
            requests = _to_pieces(node, chain)
            footprints = [footprint(piece.type, wanted) for piece, wanted in requests]
        except ValueError:
            return False
        # A view of several pieces is a new concatenation, and no op can share a kernel with that.
        if not footprints or (len(footprints) > 1 and view in demand.computed_with):
            return False
        if len(footprints) > 1:
            copied += sum(seen.type.size for seen in footprints)
    return len(demand.views) <= MAX_VIEWS and copied <= node.output.type.size
