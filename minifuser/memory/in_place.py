"""Let a kernel write an output over an array that nothing needs afterwards.

NumPy does so in `x @ w + b`, and of course in `y[3] = row`. In the graph that assignment is
`concatenate(y[:3], row, y[4:])`, and written over `y`, its first and last pieces are already in
place. So the kernel leaves their stores out.

An argument that the function updates is written over in the same way, but only by a kernel that
ends the program. Until then, something may still fail, and NumPy must find the argument unchanged.
A `numpy::setitem` may come earlier, since the plan keeps the few old elements, to put them back.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from minifuser.ir import Graph, Node, TensorType, Value
from minifuser.ir.dataflow import backward_slice
from minifuser.ir.memory import may_overlap
from minifuser.ir.symbol import CONSTANT, FUSION_GROUP
from minifuser.loops.sections import Section, Store, split_into_sections
from minifuser.memory.lifetimes import last_readers, memory_shown
from minifuser.ops.reductions import row_shape
from minifuser.ops.table import base_of, is_gather, is_product, is_view_at_offsets
from minifuser.passes.view_chains import Footprint, chain_to, footprint


@dataclass(frozen=True)
class InPlace:
    overwrites: dict[Value, Value] = field(default_factory=dict)  # From an output to a dead array.
    needless: set[Store] = field(default_factory=set)  # Their elements are in place already.


def plan_in_place(graph: Graph, updates: Mapping[int, int]) -> dict[Node, InPlace]:
    """For each fusion group. `updates` says which input an output replaces, by positions."""
    shows = memory_shown(graph)
    last_reader = last_readers(graph.nodes, shows)
    returned = {array for value in graph.outputs for array in shows[value]}

    # Where NumPy has written to an argument, the last of those results is the argument now.
    roots = {node.output: root for node, root in writes_in_place(graph, updates).items()}
    latest = {root: value for value, root in roots.items()}
    in_arguments = {value for value, root in roots.items() if root not in graph.producers}
    updated = {
        graph.outputs[new]: latest.get(graph.inputs[old], graph.inputs[old])
        for new, old in updates.items()
    }

    plans = {}
    for group in (node for node in graph.nodes if node.kind is FUSION_GROUP):
        bases = {value: base_of(value, graph.producers) for value in group.inputs}
        # If a library call may have made a view of it, nobody knows which elements that shows.
        hidden = {array for value, base in bases.items() for array in shows[value] - {base}}
        still_needed = returned | hidden
        dying = [
            base
            for base in dict.fromkeys(bases.values())
            if last_reader.get(base) is group and base not in still_needed
            if base not in in_arguments and _is_ours(graph, base)
        ]
        arguments = {
            new: old
            for new, old in (updated.items() if group is graph.nodes[-1] else ())
            if new.type == old.type and old not in still_needed
        }
        can_reuse = dying or arguments
        plans[group] = _plan_group(graph, group, dying, arguments) if can_reuse else InPlace()
    return plans


def writes_in_place(graph: Graph, updates: Mapping[int, int]) -> dict[Node, Value]:
    """The `numpy::setitem` nodes that need no copy, each with the array that it really changes."""
    writes = [node for node in graph.nodes if node.kind == "numpy::setitem"]
    if not writes:
        return {}
    shows = memory_shown(graph)
    last_reader = last_readers(graph.nodes, shows)
    returned = {array for value in graph.outputs for array in shows[value]}
    replaced = {graph.inputs[old]: new for new, old in updates.items()}
    positions: dict[Value, list[int]] = defaultdict(list)
    for at, value in enumerate(graph.outputs):
        positions[base_of(value, graph.producers)] += [at] if value.type.rank else []

    roots: dict[Value, Value] = {}
    for node in writes:
        old, new = node.inputs[0], node.output
        root = roots.get(old, old)
        # After `y = x.copy(); y[0] = 1`, a result must not turn out to be the argument.
        is_update = root in replaced and set(positions[new]) <= {replaced[root]}
        is_free = last_reader.get(old) is node and old not in returned and shows[old] == {old}
        if is_free and old.type == new.type and (is_update or _is_ours(graph, root)):
            roots[new] = root
    return {graph.producers[new]: root for new, root in roots.items()}


def _is_ours(graph: Graph, array: Value) -> bool:
    """An argument, a constant, or what a user's function returned, belongs to someone else."""
    node = graph.producers.get(array)
    if node is None or node.kind is CONSTANT or node.kind.namespace == "user":
        return False
    if is_view_at_offsets(node):  # To write over it, the plan would have to copy it first.
        return False
    is_alone = node.kind is FUSION_GROUP or len(node.outputs) == 1
    return is_alone and array.type.is_dense and array.type.size > 1


def _plan_group(
    graph: Graph, group: Node, dying: list[Value], arguments: dict[Value, Value]
) -> InPlace:
    sections = split_into_sections(group.subgraph)
    plan = InPlace()
    for output in group.outputs:
        stores = [each for section in sections for each in section.stores if each.output is output]
        for base in [arguments[output], *dying] if output in arguments else dying:
            if (base.type.dtype, base.type.size) != (output.type.dtype, output.type.size):
                continue
            reads = _footprints_on(graph, base, group.inputs)
            moving = [store for store in stores if reads.get(store.value) != _target(store)]
            if moving and not any(_races(section, reads, moving) for section in sections):
                plan.overwrites[output] = base
                plan.needless.update(set(stores).difference(moving))
                dying = [each for each in dying if each is not base]
                break
    return plan


def _footprints_on(graph: Graph, base: Value, values: tuple[Value, ...]) -> dict[Value, Footprint]:
    """Which elements of `base` each of the values shows, for those that are views of it."""
    chains = {value: chain_to(graph, value) for value in values}
    return {
        value: footprint(base.type, chain)
        for value, (source, chain) in chains.items()
        if source is base
    }


def _target(store: Store) -> Footprint:
    piece, whole = store.value.type, store.output.type
    return Footprint(store.offset, TensorType.make(whole.dtype, piece.shape, whole.strides))


def _races(section: Section, reads: dict[Value, Footprint], stores: list[Store]) -> bool:
    """Whether this section may load an element after some work item has overwritten it."""
    row_shapes = {
        x.output.type.shape if is_product(x) else row_shape(x) for x in section.reductions
    }
    # A product reads each element of its operands for many results.
    products = (node.output for node in section.nodes if is_product(node))
    shared = {value for node in backward_slice(section.nodes, products) for value in node.inputs}
    if section.space and not reads.keys().isdisjoint(
        section.loads if section.reductions else shared
    ):
        return True
    if any(is_gather(node) and node.inputs[0] in reads for node in section.nodes):
        return True
    for read in (reads[value] for value in section.loads if value in reads):
        for store in stores:
            # The one work item that stores an element loads it first. A row's result has many.
            is_own = store in section.stores and store.value.type.shape not in row_shapes
            if not (is_own and read == _target(store)) and may_overlap(*read, *_target(store)):
                return True
    return False
