"""Is a legal merge worth making? It nearly always is, so each rule names an exception."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable

from minifuser.ir import Graph, Value
from minifuser.ir.dataflow import backward_slice
from minifuser.ops.products import multiplications
from minifuser.ops.record import Role
from minifuser.ops.reductions import row_shape
from minifuser.ops.table import base_of, lookup, role_of
from minifuser.parts import part
from minifuser.passes.costs import FREE_ADDITIONS, NEGLIGIBLE_MEMORY, CallCounts, worth_recomputing
from minifuser.passes.decisions import Refusal, format_bytes
from minifuser.passes.groups import Candidate, Group, Grouping
from minifuser.passes.options import Target
from minifuser.passes.product_profit import times_computed, why_slower_product

# Build time grows faster than length: PoCL needs 4 s for 1,000 vector statements, 40 s for 5,000.
MAX_STATEMENTS = 500
# A store is a few statements, and may bring a loop of its own.
STATEMENTS_PER_STORE = 4
# A product is unrolled.
STATEMENTS_PER_PRODUCT = 40
# Softmax and layer norm have two reductions in a chain. They gain from one kernel at any size.
FEW_PASSES = 2


def why_unprofitable(
    grouping: Grouping, candidate: Candidate, calls_before: CallCounts, target: Target
) -> Refusal | None:
    refusal = _too_long(candidate.merged) or _nothing_shared(candidate)
    if refusal or target.is_general:  # The other rules weigh sizes, which may then be anything.
        return refusal
    refusal = _recomputes_too_much(candidate) or _repeats_passes(grouping, candidate)
    if not refusal and candidate.merged.products:
        passed_on = set(candidate.first.outputs).intersection(candidate.second.inputs)
        saved = min(grouping.bytes_saved(candidate), 2 * _bytes(passed_on))
        refusal = why_slower_product(grouping.graph, candidate.merged, saved, target)
    return refusal or _raises_peak_memory(grouping.graph, candidate, calls_before)


def _too_long(group: Group) -> Refusal | None:
    stores: dict[Value, int] = defaultdict(lambda: 1)
    for concat in group.concats:
        stores[concat.output] = sum(stores[piece] for piece in concat.inputs)
    # Each pass over the reduction axis computes the elements again: softmax makes three.
    statements = len(group.nodes) * (1 + group.reduction_depth)
    statements += STATEMENTS_PER_PRODUCT * len(group.products)
    statements += STATEMENTS_PER_STORE * sum(stores[value] for value in group.outputs)
    if statements <= MAX_STATEMENTS:
        return None
    return Refusal(
        "kernel_size",
        f"One kernel would have over {MAX_STATEMENTS} statements, and be slow to build.",
    )


def _nothing_shared(candidate: Candidate) -> Refusal | None:
    """Horizontal fusion gains by loading an element once for both ops. That needs one loop."""
    first, second = candidate.first, candidate.second
    if not set(first.outputs).isdisjoint(second.inputs):
        return None
    if candidate.merged.products:
        return Refusal("nothing_shared", "A product loads its operands in loops of its own.")
    if _loops(first) & _loops(second):
        return None
    return Refusal(
        "nothing_shared",
        "They loop over different shapes, so one kernel would load nothing just once for both.",
    )


def _loops(group: Group) -> set[tuple[int, ...]]:
    looped_over = group.reductions[0].inputs if group.reductions else group.stored()
    return {value.type.shape for value in looped_over}


def _recomputes_too_much(candidate: Candidate) -> Refusal | None:
    """In `x + exp(bias)`, a fused `exp` runs for each element of `x`, not of `bias`."""
    for value in candidate.first.outputs:
        if value not in candidate.second.inputs or _is_hoisted(value, candidate.merged):
            continue
        size, elements = value.type.size, _widest_use(value, candidate)
        if size >= elements:
            continue
        work = _work_behind(value, candidate.first)
        if is_cheaper_stored(size, elements, work, value.type.dtype.itemsize):
            return Refusal(
                "recomputation",
                f"{value} has {size:,} elements, but fused it would be computed {elements:,} "
                "times. Storing it is cheaper.",
            )
    return None


@part("profit_rule")
def is_cheaper_stored(size: int, uses: int, work: int, itemsize: int) -> bool:
    """Whether to store a value of `size` elements, or fuse it and compute `uses` elements."""
    additions = (work - FREE_ADDITIONS) * (uses - size)
    return not worth_recomputing(additions, bytes_saved=2 * size * itemsize)


def _widest_use(value: Value, candidate: Candidate) -> int:
    """The size of the largest loop that needs it. Each piece of a concatenation has its own."""
    group, uses = candidate.second, {value: value.type.size}
    for node in group.nodes:
        for operand in (each for each in node.inputs if each in uses):
            if node in group.products:
                times = times_computed(operand, node, candidate.merged.space)
                uses[value] = max(uses[value], times)
            elif node not in group.concats:
                uses[node.output] = node.output.type.size
    return max(uses.values())


def _is_hoisted(value: Value, group: Group) -> bool:
    """A scalar, or a value with one element a row, is computed before the loop starts."""
    if value.type.size <= 1:
        return True
    if not group.reductions:
        return False
    rows = row_shape(group.reductions[0])
    sizes = zip(reversed(value.type.shape), reversed(rows), strict=False)
    return value.type.size <= math.prod(rows) and all(own in (1, row) for own, row in sizes)


def _work_behind(value: Value, group: Group) -> int:
    """The cost of one element. Scalars are computed before the loop, so they add nothing."""
    in_loop = [node for node in group.nodes if node.output.type.size > 1]
    return sum(
        multiplications(node) // node.output.type.size
        if node in group.products
        else lookup(node.kind).cost
        for node in backward_slice(in_loop, [value])
    )


def _repeats_passes(grouping: Grouping, candidate: Candidate) -> Refusal | None:
    """In a loop of `p *= exp(x); p /= p.sum()`, each sum would compute all the earlier `exp`s."""
    merged = candidate.merged
    if merged.reduction_depth <= FEW_PASSES or merged.products:
        return None
    apart = _work_of_passes(candidate.first) + _work_of_passes(candidate.second)
    if worth_recomputing(_work_of_passes(merged) - apart, grouping.bytes_saved(candidate)):
        return None
    return Refusal(
        "recomputation",
        f"One kernel would have {merged.reduction_depth} reductions that each wait for the last, "
        "and compute its elements again for each. Storing them is cheaper.",
    )


def _work_of_passes(group: Group) -> int:
    """A pass computes what it needs from the kernel's inputs and from the finished reductions."""
    passes: dict[int, list[Value]] = defaultdict(list)
    for value in (*(node.inputs[0] for node in group.reductions), *group.outputs):
        passes[group.depths.get(value, 0)].append(value)
    repeated = [node for node in group.nodes if node not in group.reductions]
    return sum(
        lookup(node.kind).cost * node.output.type.size
        for wanted in passes.values()
        for node in backward_slice(repeated, wanted)
    )


def _raises_peak_memory(
    graph: Graph, candidate: Candidate, calls_before: CallCounts
) -> Refusal | None:
    """In `total += x @ w[k]`, one kernel for all the additions would keep every product alive."""
    first, second = candidate.first, candidate.second
    joins_forward = second.nodes[0].is_backward and not first.nodes[0].is_backward
    early, late = (
        calls_before[first.nodes[0 if joins_forward else -1]],
        calls_before[second.nodes[-1]],
    )
    own = len(candidate.merged.products)  # Those do not run between the two.
    if not set(first.outputs).isdisjoint(second.inputs):
        own += sum(role_of(node) is Role.SCAN for node in candidate.merged.reductions)
    if late - early <= own:
        return None

    def freed_by(group: Group, calls: int) -> int:
        """The bytes of its temporary inputs that nothing reads after this many library calls."""
        bases = {base_of(value, graph.producers) for value in group.inputs}
        temporaries = (
            base for base in bases if base in graph.producers and base not in graph.outputs
        )
        return _bytes(base for base in temporaries if calls_before[graph.users[base][-1]] <= calls)

    is_needed_early = any(
        calls_before[user] < late for value in first.outputs for user in graph.users[value]
    )
    if joins_forward:
        # `differentiate` has chosen the forward values to hold. Fused with a forward kernel, these
        # backward results would be computed early, and held too.
        extra = _bytes(second.outputs)
    elif is_needed_early:  # The kernel must run before the call, so its results wait.
        extra = _bytes(second.outputs) - freed_by(second, late)
    else:  # The kernel runs after the call, so its inputs wait.
        extra = freed_by(first, early) - _bytes(first.outputs)
    if extra <= NEGLIGIBLE_MEMORY:
        return None
    return Refusal(
        "peak_memory",
        f"A product or a library call runs between them, and one kernel would hold "
        f"{format_bytes(extra)} more meanwhile than NumPy does.",
    )


def _bytes(values: Iterable[Value]) -> int:
    return sum(value.type.nbytes for value in values)
