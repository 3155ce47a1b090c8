"""The fuser: gather ops into groups, each of which becomes one kernel.

    %c = mul(%a, %b)                %d = FusionGroup_0(%a, %b)
    %d = tanh(%c)          ->       with FusionGroup_0 = graph(%a, %b): ...

Inside a kernel, %c lives in a register and never travels to memory and back. Each op starts as a
group of its own. Then two groups merge, unless legality.py or profit.py objects, whenever

    one reads what the other makes:   *vertical* fusion, of a producer and its consumer
    both read the same array:         *horizontal* fusion, as in `x + 1, x * 2`
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterator
from dataclasses import replace
from typing import NamedTuple

from minifuser.errors import MinifuserError
from minifuser.ir import Attributes, Graph, Node, Value
from minifuser.ir.symbol import FUSED_CONCAT, FUSION_GROUP
from minifuser.ops.library import library_of
from minifuser.ops.record import KERNEL_ROLES, Role
from minifuser.ops.table import base_of, has_role, is_literal, is_product, lookup, role_of
from minifuser.parts import part
from minifuser.passes.blas import why_blas, why_blas_alone, why_kernel
from minifuser.passes.costs import count_calls_before
from minifuser.passes.dead_code import remove_dead_code
from minifuser.passes.decisions import Decision, PassResult, Refusal, Verdict
from minifuser.passes.device_limits import device_refusals, has_kernel, why_not_on_device
from minifuser.passes.groups import Group, Grouping
from minifuser.passes.legality import different_reductions, why_illegal
from minifuser.passes.options import Options, Target
from minifuser.passes.profit import why_unprofitable
from minifuser.passes.repeat_masks import repeat_masks

# Each reader of an array is paired with this many before it. All pairs would take quadratic time.
READERS_TRIED = 4

_WHY_NOT_LIFTED = {
    Role.ELEMENTWISE: "The view was not lifted: the array is stored anyway, or storing is cheaper.",
    Role.REDUCTION: "Such a view cannot be lifted above a reduction.",
    Role.SCAN: "A view is not lifted above a scan.",
    Role.GATHER: "A view is not lifted above a gather.",
    Role.PRODUCT: "The view was not lifted above the product, which is stored.",
    Role.CONCAT: "Lifting the view would only make more concatenations.",
}


class Pair(NamedTuple):
    """Two ops whose groups might merge: `other` reads the `value` that `one` makes, or both do."""

    one: Node
    other: Node
    value: Value
    are_siblings: bool  # Both read it, so this would be a horizontal fusion.


def fuse(graph: Graph, target: Target, options: Options) -> PassResult:
    _check_names(graph, options)
    graph, repeats = repeat_masks(graph) if has_role(graph, Role.PRODUCT) else (graph, ())
    fuser = _Fuser(graph, target, options)
    grow_groups(order_merges([*fuser.vertical_pairs(), *fuser.horizontal_pairs()]), fuser.try_merge)
    products = fuser.place_products()
    refusals = (*fuser.refused_edges(), *fuser.refused_horizontal())
    decisions = (*repeats, *fuser.merges, *products, *device_refusals(graph, target), *refusals)
    return PassResult(grouped_graph(fuser.grouping, fuser.fusible), decisions)


@part("fusion_policy")
def order_merges(pairs: list[Pair]) -> list[list[Pair]]:
    """Sort the pairs into tiers. One merge can rule out another, so the order matters."""
    vertical = [pair for pair in pairs if not pair.are_siblings]
    # A cast into a reduction goes first. `mask.sum()` casts each bool to 8 bytes, and if the cast
    # joined the kernel that makes the mask, that wide array would be stored.
    vertical.sort(key=lambda p: p.one.kind != "cast" or role_of(p.other) is not Role.REDUCTION)
    # A backward op that broadcasts its operand goes last. A gradient may recompute `x - mean` for a
    # sum down the columns, and it must join that sum before it can join the kernel of `mean`.
    vertical.sort(
        key=lambda p: p.other.is_backward and p.value.type.size < p.other.output.type.size
    )
    if any(is_product(pair.one) for pair in vertical):
        readers = Counter(pair.value for pair in vertical)
        vertical.sort(key=lambda pair: _may_block_product(pair, readers[pair.value]))
    return [vertical, [pair for pair in pairs if pair.are_siblings]]


def _may_block_product(pair: Pair, readers: int) -> bool:
    """These merges spare little, and may rule out the one that spares storing attention's scores.

    In `softmax(x @ w @ k.T) @ v`, a kernel has room for two of the three products. And a bias that
    several layers share must be stored, which the loops of one layer's attention cannot do.
    """
    is_shared = readers > 1 and role_of(pair.one) is Role.ELEMENTWISE
    return pair.value.type.size < pair.other.output.type.size and (
        is_shared or is_product(pair.other)
    )


@part("grouping_loop")
def grow_groups(tiers: list[list[Pair]], try_merge: Callable[[Pair], bool]) -> None:
    """Merge until nothing more can. A tier gets a turn only when those before it are stuck."""
    while any(sum(map(try_merge, tier)) for tier in tiers):
        pass


def one_kernel_per_op(graph: Graph, target: Target) -> PassResult:
    fuser = _Fuser(graph, target, Options())
    decisions = (*fuser.place_products(), *device_refusals(graph, target))
    return PassResult(grouped_graph(fuser.grouping, fuser.fusible), decisions)


class _Fuser:
    def __init__(self, graph: Graph, target: Target, options: Options) -> None:
        self.graph, self.target, self.options = graph, target, options
        self.grouping = Grouping(graph)
        self.calls_before = count_calls_before(graph)
        self.fusible = dict.fromkeys(node for node in graph.nodes if has_kernel(node, target))
        self.products = [node for node in self.fusible if role_of(node) is Role.PRODUCT]
        self.in_blas: dict[Node, str] = {}  # With the reason.
        for node in self.products:
            self.leave_to_blas(node, why_blas(node, graph, target))
        self.merges: list[Decision] = []
        self.refusals: dict[frozenset[Group], Refusal] = {}

    def leave_to_blas(self, product: Node, reason: str | None) -> None:
        if reason:
            self.in_blas[product] = reason
            del self.fusible[product]

    def place_products(self) -> tuple[Decision, ...]:
        """Once the groups are known, say for each product whether BLAS or a kernel computes it."""
        group_of, graph, decisions = self.grouping.group_of, self.graph, []
        groups = list({group_of[node] for node in self.fusible}) if self.products else []
        for node in self.products:
            if node in self.fusible and len(group_of[node].nodes) == 1:
                self.leave_to_blas(node, why_blas_alone(node, graph, groups, self.target))
            if node in self.in_blas:
                decisions.append(self.blas_refusal(node).decision((node.name,), 0))
            else:
                why = why_kernel(node, graph, group_of[node], self.target)
                sentence = f"A kernel computes {node.output}. {why}"
                decisions.append(Decision(Verdict.REWRITTEN, "product", (node.name,), sentence))
        return tuple(decisions)

    def blas_refusal(self, product: Node) -> Refusal:
        return Refusal("blas", f"BLAS computes {product.output}. {self.in_blas[product]}")

    def vertical_pairs(self) -> Iterator[Pair]:
        for consumer in self.fusible:
            for value in consumer.inputs:
                if (producer := self.graph.producers.get(value)) in self.fusible:
                    yield Pair(producer, consumer, value, are_siblings=False)

    def horizontal_pairs(self) -> Iterator[Pair]:
        """Nodes that read the same array, through any view."""
        readers: dict[Value, list[Node]] = defaultdict(list)
        for node in self.fusible:
            for array in dict.fromkeys(base_of(v, self.graph.producers) for v in node.inputs):
                if array.type.rank:
                    for earlier in readers[array][-READERS_TRIED:]:
                        yield Pair(earlier, node, array, are_siblings=True)
                    readers[array].append(node)

    def try_merge(self, pair: Pair) -> bool:
        one, other, value, are_siblings = pair
        grouping = self.grouping
        if grouping.group_of[one] is grouping.group_of[other]:
            return False
        if (groups := self.groups_of(one, other)) in self.refusals:
            return False
        candidate = grouping.candidate(*groups)
        refusal = why_illegal(grouping, candidate, self.target, self.options)
        refusal = refusal or why_unprofitable(grouping, candidate, self.calls_before, self.target)
        if refusal:
            self.refusals[groups] = refusal
            return False
        saved = grouping.bytes_saved(candidate)
        is_in_order = grouping.group_of[one] is candidate.first
        names = (one.name, other.name) if is_in_order else (other.name, one.name)
        reason, sentence = "producer", f"{other.output} takes {value} straight from a register."
        if are_siblings:
            reason = "sibling"
            sentence = f"{one.output} and {other.output} both read {value}, now in one kernel."
        self.merges.append(Decision(Verdict.MERGED, reason, names, sentence, saved))
        grouping.merge(candidate)
        return True

    def groups_of(self, one: Node, other: Node) -> frozenset[Group]:
        return frozenset((self.grouping.group_of[one], self.grouping.group_of[other]))

    # Once the groups are final: say why each pair that is still apart is so.

    def refused_edges(self) -> Iterator[Decision]:
        """Why each value that still goes through memory, to or from a kernel, does so."""
        seen: set[tuple[Value, Group]] = set()
        for consumer in self.graph.nodes:
            for value in consumer.inputs if self.computes(consumer) else ():
                array = base_of(value, self.graph.producers)
                producer = self.graph.producers.get(array)
                edge = (array, self.grouping.group_of[consumer])
                if not producer or not self.computes(producer) or edge in seen:
                    continue
                if refusal := self.why_apart(producer, value, consumer):
                    seen.add(edge)
                    written = 0 if array in self.graph.outputs else array.type.nbytes
                    yield refusal.decision((array.name, consumer.name), written + value.type.nbytes)

    def refused_horizontal(self) -> Iterator[Decision]:
        seen: set[frozenset[Group]] = set()
        for one, other, array, _ in self.horizontal_pairs():
            groups = self.groups_of(one, other)
            if groups in self.refusals and groups not in seen and not _are_connected(*groups):
                seen.add(groups)
                reason, sentence = self.refusals[groups]
                refusal = Refusal(
                    reason, f"{one.output} and {other.output} both read {array}. {sentence}"
                )
                yield refusal.decision((one.name, other.name), array.type.nbytes)

    def computes(self, node: Node) -> bool:
        return role_of(node) in (*KERNEL_ROLES, Role.LIBRARY)

    def why_apart(self, producer: Node, value: Value, consumer: Node) -> Refusal | None:
        outsiders = [node for node in (producer, consumer) if node not in self.fusible]
        if len(outsiders) == 2 or any(why_not_on_device(x, self.target) for x in outsiders):
            return None
        if outsiders and outsiders[0] in self.in_blas:
            refusal = self.refusals.get(self.groups_of(producer, consumer))
            return refusal or self.blas_refusal(outsiders[0])
        if outsiders:
            return Refusal("library_call", _why_no_kernel(outsiders[0]))
        if value not in producer.outputs:
            # If they also reduce different axes, report that: it would hold without the view too.
            groups = (self.grouping.group_of[node] for node in (producer, consumer))
            return different_reductions(self.grouping.candidate(*groups)) or Refusal(
                "view",
                f"{consumer.output} reads {producer.output} through a "
                f"{self.graph.producers[value].kind}, which needs it to be in memory. "
                + _WHY_NOT_LIFTED[role_of(producer)],
            )
        return self.refusals.get(self.groups_of(producer, consumer))


def _are_connected(one: Group, other: Group) -> bool:
    return bool({*one.outputs} & {*other.inputs} or {*other.outputs} & {*one.inputs})


def _why_no_kernel(node: Node) -> str:
    subject = str(node.kind)
    if lookup(node.kind).role is Role.SCAN:
        subject += f" of {node.output.type.brief()} along axis {node.attributes['axes'][0]}"
    elif lookup(node.kind).role is not Role.LIBRARY:
        dtypes = dict.fromkeys(str(value.type.dtype) for value in (*node.inputs, *node.outputs))
        subject += f" of {' and '.join(dtypes)}"
    outcome = f"so {library_of(node)} computes %{node.name}, on arrays in memory"
    return f"There is no kernel for {subject}, {outcome}."


def _check_names(graph: Graph, options: Options) -> None:
    names = [node.name for node in graph.nodes if role_of(node) in KERNEL_ROLES]
    for name in {name for pair in options.forbid for name in pair}.difference(names):
        known = ", ".join(names[:40])
        raise MinifuserError(f"cannot forbid '{name}', which is not one of the ops: {known}")


def grouped_graph(grouping: Grouping, fusible: Container[Node]) -> Graph:
    """The graph with one `FusionGroup` node for each group of these ops."""
    graph = grouping.graph
    index = {node: at for at, node in enumerate(graph.nodes)}
    # No group lists a literal as an input, so the order of groups may put one after its reader.
    # Put them all first.
    nodes = [node for node in graph.nodes if is_literal(node)]
    for group in grouping.in_order():
        if group.nodes[0] in fusible:
            nodes.append(
                fusion_group(graph, sorted(group.nodes, key=index.__getitem__), group.outputs)
            )
        elif not is_literal(group.nodes[0]):
            nodes.append(group.nodes[0])
    return remove_dead_code(Graph(graph.inputs, tuple(nodes), graph.outputs)).graph


def fusion_group(graph: Graph, members: list[Node], outputs: tuple[Value, ...]) -> Node:
    """A node whose subgraph is these nodes of `graph`, and the literals that they use."""
    defined = {node.output for node in members}
    inputs, body = [], []
    for node in members:
        for value in node.inputs:
            if value not in defined:
                defined.add(value)
                if is_literal(graph.producers.get(value)):
                    body.append(graph.producers[value])
                else:
                    inputs.append(value)
        body.append(replace(node, kind=FUSED_CONCAT) if role_of(node) is Role.CONCAT else node)
    results = tuple(node.output for node in members if node.output in outputs)
    subgraph = Graph(tuple(inputs), tuple(body), results)
    return Node(FUSION_GROUP, subgraph.inputs, results, Attributes({"subgraph": subgraph}))
