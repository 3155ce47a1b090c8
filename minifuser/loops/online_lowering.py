"""The statements of the online form, which online_form.py explains.

Its arithmetic is ordinary operations, which `online` has added to the nest. This file places them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from minifuser.loops.accumulators import combined, each_result, lost_bits
from minifuser.loops.axes import Axis
from minifuser.loops.buffers import Buffer, summation, tile_for, total_of
from minifuser.loops.nest import Nest, Rescaling
from minifuser.loops.operations import Pass
from minifuser.loops.scope import Loops, Scope
from minifuser.loops.tiles import covering, with_inner_axes
from minifuser.loops.tree import (
    Accumulate,
    Block,
    Comment,
    Declare,
    Let,
    Loop,
    Need,
    Save,
    Statement,
    When,
    Within,
)

OnePass = Callable[[Nest, Scope, int], tuple[Block, Scope]]


def start(nest: Nest, numbers: range) -> Block:
    if not (rescaling := _rescaling(nest, numbers)):
        return ()
    base, lowest = _base(nest, rescaling), nest.by_name[rescaling.lowest]
    saves = each_result(nest, nest.result_axes(()), [Save(base, lowest)])
    return (Declare(base), Within(nest, (Let(lowest), *saves)))


def block(nest: Nest, scope: Scope, numbers: range, loops: Loops, one_pass: OnePass) -> Block:
    """Each pass in turn. Once the maximum has seen the block, the sums so far are rescaled."""
    rescaling, parts = _rescaling(nest, numbers), []
    skip = nest.online.skip if nest.online and rescaling else None
    test: Block = ()
    for number in numbers:
        if rescaling and skip and number == skip.from_pass:
            with_base = scope.holding({rescaling.maximum: _base(nest, rescaling)})
            test = _is_needed(nest, with_base, loops)
        statements, scope = one_pass(nest, scope, number)
        if rescaling and number == 0:
            statements += _rescale(nest, scope, rescaling, loops)
            scope = scope.holding({rescaling.maximum: _base(nest, rescaling)})
        parts.append(statements)
    always = skip.from_pass if skip else len(parts)
    skipped = tuple(statement for part in parts[always:] for statement in part)
    return (
        *(x for part in parts[:always] for x in part),
        *test,
        *[When(True, skipped)] * bool(skip),
    )


def end(nest: Nest, scope: Scope, numbers: range, loops: Loops) -> Block:
    if not (rescaling := _rescaling(nest, numbers)):
        return ()
    maximum = nest.by_name[rescaling.maximum]
    scope = scope.with_results({maximum: total_of(nest, maximum)})
    comment = Comment("If a row is all -inf, NumPy finds exp(-inf - -inf), which is NaN.")
    return (comment, _scaled(nest, scope, rescaling, rescaling.last_factor, loops))


def _rescaling(nest: Nest, numbers: range) -> Rescaling | None:
    return nest.online.rescaling if nest.online and numbers[0] == 0 else None


def _base(nest: Nest, rescaling: Rescaling) -> Buffer:
    """What the sums so far have subtracted: the maximum so far, but never -inf."""
    return total_of(nest, nest.by_name[rescaling.maximum])._replace(
        name=f"{rescaling.maximum}_base"
    )


def _rescale(nest: Nest, scope: Scope, rescaling: Rescaling, loops: Loops) -> Block:
    maximum, base = nest.by_name[rescaling.maximum], _base(nest, rescaling)
    totals = {maximum: total_of(nest, maximum)}
    scope = scope.with_results(totals).holding({rescaling.old_base: base})
    moved = Save(base, nest.by_name[rescaling.new_base])
    return (
        *combined(nest, nest.axes_of(maximum), totals),
        Comment("The maximum may have grown. Rescale the sums so far to match."),
        _scaled(nest, scope, rescaling, rescaling.factor, loops, moved),
    )


def _scaled(
    nest: Nest, scope: Scope, rescaling: Rescaling, factor: str, loops: Loops, *more: Statement
) -> Within:
    """Multiply each sum by a factor, of which each row has its own."""
    times = nest.by_name[factor]._replace(kind="prod")
    factors = _base(nest, rescaling)._replace(name="factors")
    saves = (Save(factors, nest.by_name[factor]), *more)
    own = nest.changed(staged=())
    body = loops(own, nest.result_axes(()), scope, Pass((), (), (factor,)), lambda _: saves)
    for each in (nest.by_name[name] for name in rescaling.sums):
        totals = {each: total_of(nest, each)}
        number = next(at for at, work in enumerate(nest.passes) if each in work.reductions)
        is_compensated = summation(nest.in_pass(number), nest.passes[number].reductions[0])[1]
        buffers = [*totals.values(), *(lost_bits(totals).values() if is_compensated else ())]
        updates = [Accumulate(times, buffer, (factors,)) for buffer in buffers]
        body += each_result(nest, nest.result_axes(nest.varies_along[each.name]), updates)
    return Within(nest, (Declare(factors), *body))


def _is_needed(nest: Nest, scope: Scope, loops: Loops) -> Block:
    """Look for an element that counts, and stop at the first. Failing that, for one not finite."""
    assert nest.online and nest.online.skip
    skip = nest.online.skip

    def search(own: Nest, axes: Sequence[Axis], scope: Scope, test: str) -> Block:
        body = loops(own, axes, scope, Pass((), (), (test,)), lambda _: (Need(own.by_name[test]),))
        stopping = (
            replace(x, body=(When(False, x.body),)) if isinstance(x, Loop) else x for x in body
        )
        return (Within(own, tuple(stopping)),)

    own = nest.in_pass(0).changed(cached=())
    statements = search(own, own.row_axes[1:], scope, skip.counts)
    for test in skip.not_finite:
        region = covering(nest, tile_for(nest, test, may_pack=False), scope)
        own = with_inner_axes(nest, scope, region)
        statements += (When(False, search(own, region, Scope(scope.axes), test.value)),)
    return (
        Comment("Does this block change any sum? Far below the maximum, exp gives 0."),
        Need(None),
        *statements,
    )
