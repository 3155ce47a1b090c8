"""From a nest to statements. Four rules do the work, for every schedule:

1. A value is computed in the outermost loop that it depends on. A product is computed where its
   first contracted axis stands, for all the steps of the axes inside that at once.
2. An accumulator stands outside the axes that it sums over, with a slot for each step of any other.
3. A reduced axis that is bound to lanes, workers or tasks ends by combining their results.
4. A float sum adds its last few terms plainly, and adds those blocks up with compensation.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from minifuser.loops import online_lowering
from minifuser.loops.accumulators import (
    Totals,
    combined,
    declared,
    each_result,
    from_parts,
    loop_over,
    lost_bits,
    to_parts,
)
from minifuser.loops.axes import Axis, Role
from minifuser.loops.buffers import Buffer, accumulator, cache_for, summation, tile_for, total_of
from minifuser.loops.nest import Nest
from minifuser.loops.operations import Access, Pass
from minifuser.loops.scope import Scope, needed
from minifuser.loops.tiles import fill
from minifuser.loops.tree import (
    Accumulate,
    Barrier,
    Block,
    CheckStream,
    Comment,
    Declare,
    Fetch,
    Let,
    OnlyFirst,
    Save,
    Spread,
    Statement,
    Store,
    Streaming,
    Verbatim,
    Within,
)


def lower(nest: Nest, launch: int = 0) -> Block:
    """Only a split reduction has more than one launch. Each of those runs one pass."""
    if nest.verbatim is not None:
        return (Verbatim(nest.verbatim),)
    everything = Pass(nest.reductions, nest.stores)
    if nest.split_axis:
        everything = (*nest.passes, Pass((), nest.last_stores))[launch]
    body = loops(nest, nest.outer_axes, Scope(), everything, lambda at: _passes(nest, at, launch))
    body = (*(Declare(cache_for(nest, value)) for value in nest.cached), *body)
    return (Streaming(body),) if nest.streamed else body


# Rule 1.


def loops(
    nest: Nest, axes: Sequence[Axis], scope: Scope, work: Pass, innermost: Callable[[Scope], Block]
) -> Block:
    """These loops around `innermost`, with each value that `work` needs as far out as it can be."""
    statements, scope = _computed(nest, scope, work)
    if not axes:
        return (*statements, *innermost(scope))
    axis, *rest = axes
    statements += _stream_checks(nest, axis, scope, work)
    filling, inside = _tiles(nest, axis, replace(scope, axes=scope.axes | {axis.name}), work)
    body = (*filling, *loops(nest, rest, inside, work, innermost))
    return (*statements, loop_over(nest, axis, body))


def _tiles(nest: Nest, axis: Axis, scope: Scope, work: Pass) -> tuple[Block, Scope]:
    """Fill those that each step of this axis starts with."""
    names = {each.name for each in needed(nest, scope, work)} if nest.staged else set()
    tiles = [tile_for(nest, x) for x in nest.staged if x.inside == axis.name and x.value in names]
    fills = tuple(fill(nest, tile, scope, loops) for tile in tiles)
    waiting = (Barrier(),) if fills and nest.workers > 1 else ()
    return (*fills, *waiting), scope.holding({tile.value.name: tile for tile in tiles})


def _computed(nest: Nest, scope: Scope, work: Pass) -> tuple[list[Statement], Scope]:
    """Compute all that is needed and can be computed here, and return the scope after that."""
    statements: list[Statement] = []
    known, held, lanes = set(scope.known), dict(scope.held), nest.bound_to("lanes")
    for operation in needed(nest, scope, work):
        name, load = operation.name, nest.load_of.get(operation.name)
        dimensions = set(nest.varies_along[name])
        if len(lanes) > 1 and dimensions & (flattened := {axis.name for axis in lanes}):
            is_ready = dimensions - {axis.name for axis in lanes[1:]} <= scope.axes
            if load and is_ready and name not in held and not nest.lies_flat(load):
                held[name] = spread = Spread(load)
                statements.append(spread)
            dimensions |= flattened  # A vector spans all of these, or none.
        if operation.contracts and name not in held and nest.axes_around(operation) <= scope.axes:
            product = _reduce(nest, Pass((operation,), ()))
            body = product.body(Scope(scope.axes, frozenset(known), held))
            statements += [*product.start, *body, *product.end]
            held[name] = total_of(nest, operation)
        is_computable = not operation.is_reduction and known.issuperset(operation.inputs)
        if dimensions <= scope.axes and (name in held or is_computable):
            known.add(name)
            source = held.get(name)
            if operation.is_scan and source is None:
                source = total_of(nest, operation)
                statements.append(
                    Accumulate(operation, source, (nest.by_name[operation.inputs[0]],))
                )
            statements.append(Let(operation, source))
            if load and name not in held:
                statements += _prefetches(nest, [load])
            if name in nest.cached and not _is_cache(held.get(name)):
                statements.append(Save(cache_for(nest, name), operation))
    return statements, Scope(scope.axes, frozenset(known), held)


def _is_cache(source: object) -> bool:
    return isinstance(source, Buffer) and source.name.endswith("_cached")


def _passes(nest: Nest, scope: Scope, launch: int) -> Block:
    """The passes over a row, and then the stores that come after them."""
    statements: list[Statement] = []
    for numbers in nest.turns:
        work = nest.joined(numbers)
        totals = {each: total_of(nest, each) for each in work.reductions}
        names = " and ".join(reduction.name for reduction in totals)
        if numbers[0] < launch:
            statements += [Comment(f"Combine the parts of {names}."), *from_parts(nest, totals)]
        else:
            hoisted, scope = _computed(nest, scope, work)
            passes, scope = (_in_blocks if nest.online else _whole_row)(nest, scope, numbers)
            statements += [*hoisted, *passes]
            if nest.split_axis and totals:
                return (*statements, *to_parts(nest, totals))
        scope = scope.with_results(totals)

    # If the last launch only stores the results, just one part needs to combine them. But a tile's
    # barrier is not put inside an `if`, which PoCL 3 gets wrong.
    if nest.split_axis and launch == len(nest.passes) and not nest.staged:
        return (OnlyFirst((nest.split_axis,), (*statements, *_last_stores(nest, scope, "worker"))),)
    return (*statements, *_last_stores(nest, scope, "worker", "task"))


def _whole_row(nest: Nest, scope: Scope, numbers: range) -> tuple[Block, Scope]:
    (number,) = numbers
    start, _, end = _reduce(nest.in_pass(number), nest.passes[number], number)
    (heading, *body), scope = _one_pass(nest, scope, number)
    return (heading, *start, *body, *end), scope


def _in_blocks(nest: Nest, scope: Scope, numbers: range) -> tuple[Block, Scope]:
    """These passes take turns on each block of the row. What they cache lasts for that block."""
    parts = [_reduce(nest.in_pass(number), nest.passes[number], number) for number in numbers]

    def each_block(scope: Scope) -> Block:
        return online_lowering.block(nest, scope, numbers, loops, _one_pass)

    statements = (
        *(statement for part in parts for statement in part.start),
        *online_lowering.start(nest, numbers),
        *loops(nest, nest.inner_axes[:1], scope, nest.joined(numbers), each_block),
        *(statement for part in parts for statement in part.end),
        *online_lowering.end(nest, scope, numbers, loops),
    )
    return statements, scope


def _one_pass(nest: Nest, scope: Scope, number: int) -> tuple[Block, Scope]:
    """Its loops, and the scope in which what it has cached can be read."""
    work = nest.passes[number]
    names = " and ".join(reduction.name for reduction in work.reductions)
    place = "block" if nest.online else "row"
    heading = Comment(
        f"Pass {number} over the {place}: {f'find {names}' if names else 'store it'}."
    )
    statements, scope = _computed(nest, scope, work)
    cached = tuple(each.name for each in needed(nest, scope, work) if each.name in nest.cached)
    after = scope.holding({name: cache_for(nest, name) for name in cached})
    nest = nest.in_pass(number)
    # A product reads each element once for each free index. So fill its cache first.
    if nest.tiled_products & {*work.reductions} and after != scope:
        fresh = Pass(
            (), (), tuple(name for name in cached if after.held[name] != scope.held.get(name))
        )
        statements += loops(nest, scope.inside(nest.row_axes), scope, fresh, lambda _: ())
        scope = after
    body = _reduce(nest, work, number).body(scope)
    if scans := {x: total_of(nest, x) for x in needed(nest, scope, work) if x.is_scan}:
        body = (Within(nest, (*declared(scans), *body)),)  # Each pass starts them again.
    return (heading, *statements, *body), after


def _last_stores(nest: Nest, scope: Scope, *roles: Role) -> Block:
    """Of those that share a row in these roles, the first stores its results."""
    sharing = tuple(a for a in nest.axes if a.is_reduced and a.role in roles)
    alike: dict[tuple[Axis, ...], list[Access]] = {}
    for store in nest.last_stores:
        alike.setdefault(nest.result_axes(store.dimensions), []).append(store)
    statements, scope = _computed(nest, scope, Pass((), nest.last_stores))
    for axes, stores in alike.items():
        work = Pass((), tuple(stores))
        body = (OnlyFirst(sharing, _stores(nest, work)),) if sharing else _stores(nest, work)
        statements += loops(nest, axes, scope, work, lambda _, body=body: body)  # type: ignore[misc]
    return tuple(statements)


def _stores(nest: Nest, work: Pass) -> Block:
    return (*map(Store, work.stores), *_prefetches(nest, work.stores))


# Rules 2, 3 and 4.


class _Reduction(NamedTuple):
    start: Block
    body: Callable[[Scope], Block]
    end: Block


def _reduce(nest: Nest, work: Pass, number: int | None = None) -> _Reduction:
    """The loops of one pass, or of one product."""
    first = work.reductions[0] if work.reductions else None
    if first in nest.tiled_products:
        nest = nest.with_register_tile(first)
    axes = nest.axes_of(first) if first else nest.row_axes
    cut, is_compensated = summation(nest, first)
    outside, inside = axes[:cut], axes[cut:]
    totals: Totals = {each: total_of(nest, each) for each in work.reductions}
    lost = lost_bits(totals) if is_compensated else {}
    in_blocks = [each for each in totals if each in lost or each.kind == "matmul"]
    # A product's tile stays in registers only if nothing else reads it. So even one block is apart.
    is_one_block = bool(first and first.contracts and not outside and totals[first].axes)
    has_blocks = is_one_block or (outside and inside)
    blocks = {each: accumulator(each, inside, "_block") for each in in_blocks if has_blocks}

    def each_element(_: Scope) -> Block:
        terms = {each: tuple(nest.by_name[name] for name in each.inputs) for each in totals}
        updates = (
            Accumulate(each, blocks[each], terms[each])
            if each in blocks
            else Accumulate(each, total, terms[each], lost.get(each))
            for each, total in totals.items()
        )
        hints = _prefetches(nest, (*nest.loads, *nest.stores), number) if number is not None else []
        return (*updates, *_stores(nest, work), *hints)

    def each_block(scope: Scope) -> Block:
        added = [
            Save(totals[x], block)
            if is_one_block
            else Accumulate(x, totals[x], (block,), lost.get(x))
            for x, block in blocks.items()
        ]
        picking = [axis for axis in inside if first and not first.combines(axis)]
        return (
            *declared(blocks),
            *loops(nest, scope.inside(inside), scope, work, each_element),
            *each_result(nest, picking, added),
        )

    def body(scope: Scope) -> Block:
        return loops(nest, scope.inside(outside), scope, work, each_block)

    start = tuple(map(Declare, totals.values())) if is_one_block else declared(totals, lost)
    return _Reduction(start, body, combined(nest, axes, totals))


# Hints.


def _prefetches(nest: Nest, accesses: Iterable[Access], in_pass: int | None = None) -> list[Fetch]:
    return [
        Fetch(access, hint.dimension, hint.distance, hint.level)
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
