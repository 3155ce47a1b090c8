"""From a nest to statements. Four rules do the work, for every schedule:

1. A value is computed in the outermost loop that it depends on.
2. An accumulator stands outside the reduced axes, with a slot for each step of a kept axis inside.
3. A reduced axis that is bound to lanes, workers or tasks ends by combining their results.
4. A float sum adds its last few terms plainly, and adds those blocks up with compensation.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from minifuser.ir.dataflow import backward_slice
from minifuser.loops.buffers import (
    Buffer,
    Tile,
    accumulator,
    cache_for,
    compensated_axes,
    partial_results,
)
from minifuser.loops.nest import Access, Axis, Dimension, Nest, Operation, Pass, Role
from minifuser.loops.tiles import fill_tiles
from minifuser.loops.tree import (
    Accumulate,
    Barrier,
    Block,
    CheckStream,
    Combine,
    Comment,
    Declare,
    Fetch,
    Let,
    Loop,
    OnlyFirst,
    Save,
    Spread,
    Statement,
    Store,
    Streaming,
    Verbatim,
    walk,
)


@dataclass(frozen=True)
class Scope:
    """What the statements at some place can use."""

    axes: frozenset[str] = frozenset()  # Those that it is inside.
    known: frozenset[str] = frozenset()  # The values that have a variable.
    held: Mapping[str, Buffer | Tile | Spread] = field(default_factory=dict)  # These can be read.

    def holding(self, more: Mapping[str, Buffer | Tile | Spread]) -> Scope:
        return replace(self, held={**self.held, **more})


def lower(nest: Nest, launch: int = 0) -> Block:
    """Only a split reduction has more than one launch. Each of those runs one pass."""
    if nest.verbatim is not None:
        return (Verbatim(nest.verbatim),)
    everything = Pass(nest.reductions, nest.stores)
    if nest.split_axis:
        everything = (*nest.passes, Pass((), nest.last_stores))[launch]
    body = _loops(nest, nest.outer_axes, Scope(), everything, lambda at: _passes(nest, at, launch))
    body = (*(Declare(cache_for(nest, value)) for value in nest.cached), *body)
    return (Streaming(body),) if nest.streamed else body


# Rule 1.


def _loops(
    nest: Nest, axes: Sequence[Axis], scope: Scope, work: Pass, innermost: Callable[[Scope], Block]
) -> Block:
    """These loops around `innermost`, with each value that `work` needs as far out as it can be."""
    statements, scope = _computed(nest, scope, work)
    if not axes:
        return (*statements, *innermost(scope))
    axis, *rest = axes
    statements += _stream_checks(nest, axis, scope, work)
    tiles, filling = fill_tiles(nest, axis, _needed(nest, scope, work)) if nest.staged else ({}, ())
    inside = replace(scope.holding(tiles), axes=scope.axes | {axis.name})
    body = (*filling, *_loops(nest, rest, inside, work, innermost))
    return (*statements, _loop(nest, axis, body))


def _loop(nest: Nest, axis: Axis, body: Block) -> Loop:
    body = ended_together(nest, body) if axis.is_sequential else body
    return Loop(axis, nest.bound_to(axis.role), body)


def ended_together(nest: Nest, block: Block) -> Block:
    """If workers wait for one another in the body of a loop or an `if`, they end it together.

    Otherwise one could refill a tile that another still reads. PoCL 3 needs it too: it may hang or
    write out of bounds if the workers part ways after the last barrier of such a body.
    """
    for each in walk(block) if nest.workers > 1 else ():
        if isinstance(each, Barrier) or (isinstance(each, Combine) and each.axis.role == "worker"):
            return (*block, Barrier())
    return block


def _computed(nest: Nest, scope: Scope, work: Pass) -> tuple[list[Statement], Scope]:
    """Compute all that is needed and can be computed here, and return the scope after that."""
    statements: list[Statement] = []
    known, held, lanes = set(scope.known), dict(scope.held), nest.bound_to("lanes")
    for operation in _needed(nest, scope, work):
        name, load = operation.name, nest.load_of.get(operation.name)
        dimensions = set(nest.varies_along[name])
        if len(lanes) > 1 and dimensions & (flattened := {axis.name for axis in lanes}):
            is_ready = dimensions - {axis.name for axis in lanes[1:]} <= scope.axes
            if load and is_ready and name not in held and not nest.lies_flat(load):
                held[name] = spread = Spread(load)
                statements.append(spread)
            dimensions |= flattened  # A vector spans all of these, or none.
        is_computable = operation not in nest.reductions and known.issuperset(operation.inputs)
        if dimensions <= scope.axes and (name in held or is_computable):
            known.add(name)
            statements.append(Let(operation, held.get(name)))
            if load and name not in held:
                statements += _prefetches(nest, [load])
            if name in nest.cached and not isinstance(held.get(name), Buffer):
                statements.append(Save(cache_for(nest, name), operation))
    return statements, Scope(scope.axes, frozenset(known), held)


def _needed(nest: Nest, scope: Scope, work: Pass) -> list[Operation]:
    """What is still to compute. A value that can be read needs no operands."""
    operations = [
        each._replace(inputs=()) if each.name in scope.held or each in nest.reductions else each
        for each in nest.operations
        if each.name not in scope.known
    ]
    return [nest.by_name[each.name] for each in backward_slice(operations, work.wanted)]


def _passes(nest: Nest, scope: Scope, launch: int) -> Block:
    """The passes over a row, and then the stores that come after them."""
    statements: list[Statement] = []
    for number, work in enumerate(nest.passes):
        totals = {each: accumulator(each, nest.inner_axes) for each in work.reductions}
        names = " and ".join(reduction.name for reduction in totals)
        if number < launch:
            statements += [Comment(f"Combine the parts of {names}."), *_from_parts(nest, totals)]
        else:
            hoisted, scope = _computed(nest, scope, work)
            aim = f"find {names}" if names else "store it"
            statements += [*hoisted, Comment(f"Pass {number} over the row: {aim}.")]
            statements += _reduce(nest.in_pass(number), scope, number, totals)
            if nest.split_axis and totals:
                return (*statements, *_to_parts(nest, totals))
        scope = _after_pass(nest, scope, work, totals)

    # If the last launch only stores the results, just one part needs to combine them. But a tile's
    # barrier is not put inside an `if`, which PoCL 3 gets wrong.
    if nest.split_axis and launch == len(nest.passes) and not nest.staged:
        return (OnlyFirst((nest.split_axis,), (*statements, *_last_stores(nest, scope, "worker"))),)
    return (*statements, *_last_stores(nest, scope, "worker", "task"))


def _after_pass(nest: Nest, scope: Scope, work: Pass, totals: dict[Operation, Buffer]) -> Scope:
    """Its results can be used, and so can what it has cached."""
    cached = {each.name for each in _needed(nest, scope, work)}.intersection(nest.cached)
    scope = scope.holding({name: cache_for(nest, name) for name in cached})
    scope = scope.holding({each.name: total for each, total in totals.items() if total.axes})
    return replace(scope, known=scope.known | {t.name for t in totals.values() if not t.axes})


def _last_stores(nest: Nest, scope: Scope, *roles: Role) -> Block:
    """Of those that share a row in these roles, the first stores its results."""
    if not nest.last_stores:
        return ()
    work = Pass((), nest.last_stores)
    sharing = tuple(a for a in nest.axes if not a.is_kept and a.role in roles)
    stores = (OnlyFirst(sharing, _stores(nest, work)),) if sharing else _stores(nest, work)
    kept = [axis for axis in nest.inner_axes if axis.is_kept]
    return _loops(nest, kept, scope, work, lambda _: stores)


def _stores(nest: Nest, work: Pass) -> Block:
    return (*map(Store, work.stores), *_prefetches(nest, work.stores))


# Rules 2 and 4.


def _reduce(nest: Nest, scope: Scope, number: int, totals: dict[Operation, Buffer]) -> Block:
    """One pass over the inner axes."""
    work, cut = nest.passes[number], compensated_axes(nest)
    outside, inside = nest.inner_axes[:cut], nest.inner_axes[cut:]
    lost = _lost(totals) if outside else {}
    blocks = {each: accumulator(each, inside, "_block") for each in lost if inside}

    def each_element(_: Scope) -> Block:
        updates = (
            Accumulate(each, blocks[each], nest.by_name[each.inputs[0]])
            if each in blocks
            else Accumulate(each, total, nest.by_name[each.inputs[0]], lost.get(each))
            for each, total in totals.items()
        )
        accesses = (*nest.loads, *nest.stores)
        return (*updates, *_stores(nest, work), *_prefetches(nest, accesses, number))

    def each_block(scope: Scope) -> Block:
        added = [Accumulate(each, totals[each], blocks[each], lost[each]) for each in blocks]
        return (
            *(Declare(block, each) for each, block in blocks.items()),
            *_loops(nest, inside, scope, work, each_element),
            *_each_result(nest, inside, added),
        )

    sharing = [a for a in reversed(nest.inner_axes) if not a.is_kept and not a.is_sequential]
    combined = [Combine(each, total, axis) for each, total in totals.items() for axis in sharing]
    return (
        *(Declare(buffer, each) for each, buffer in (*totals.items(), *lost.items())),
        *_loops(nest, outside, scope, work, each_block),
        *_each_result(nest, nest.inner_axes, combined),
    )


def _lost(totals: dict[Operation, Buffer]) -> dict[Operation, Buffer]:
    """For each float sum, where Kahan's summation keeps the bits that did not fit in the total."""
    sums = {each: total for each, total in totals.items() if each.is_float_sum}
    return {each: total._replace(name=f"{each.name}_lost") for each, total in sums.items()}


def _each_result(nest: Nest, axes: Sequence[Axis], statements: Iterable[Statement]) -> Block:
    """Run the statements for each slot of an accumulator that stands outside these axes."""
    body = tuple(statements)
    for axis in reversed(axes):
        if body and axis.is_kept and axis.role != "lanes":
            body = (_loop(nest, axis, body),)
    return body


# Rule 3, for tasks. `Combine` does it for lanes and workers.


def _to_parts(nest: Nest, totals: dict[Operation, Buffer]) -> Block:
    """Tasks cannot wait for one another. So each saves its result, and the launch ends."""
    saves = (Save(partial_results(nest, each), total) for each, total in totals.items())
    saving = _each_result(nest, nest.inner_axes, saves)
    sharing = tuple(axis for axis in nest.bound_to("worker") if not axis.is_kept)
    return (OnlyFirst(sharing, saving),) if sharing else saving


def _from_parts(nest: Nest, totals: dict[Operation, Buffer]) -> Block:
    """A later launch takes the parts in order, so a sum never varies from one run to the next."""
    split, lost = nest.split_axis, _lost(totals)
    assert split is not None
    part = Axis("part", Dimension("part", "reduced", f"tasks_{split.name}"))
    updates = []
    for each, total in totals.items():
        own = partial_results(nest, each)
        others = own._replace(axes=tuple(part if axis == split else axis for axis in own.axes))
        updates.append(Accumulate(each, total, others, lost.get(each)))
    return (
        *(Declare(buffer, each) for each, buffer in (*totals.items(), *lost.items())),
        *_each_result(nest, nest.inner_axes, [Loop(part, (), tuple(updates))]),
    )


# Hints.


def _prefetches(nest: Nest, accesses: Iterable[Access], in_pass: int | None = None) -> list[Fetch]:
    return [
        Fetch(access, hint.dimension, hint.distance)
        for access in accesses
        for hint in nest.prefetched
        if (hint.access, hint.in_pass) == (access.name, in_pass)
    ]


def _stream_checks(nest: Nest, axis: Axis, scope: Scope, work: Pass) -> list[CheckStream]:
    """Before the loop that runs along a row of vectors."""
    if not nest.streamed or axis.dimension != nest.bound_to("lanes")[0].dimension:
        return []
    is_first = axis.role != "task" and (axis.outer is None or axis.outer.role == "task")
    return [
        CheckStream(each, scope.axes) for each in work.stores if is_first and each in nest.streamed
    ]
