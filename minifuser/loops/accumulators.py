"""The statements around a reduction's loops: to start its accumulators, and to combine them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from minifuser.loops.axes import Axis, Dimension
from minifuser.loops.buffers import Buffer, partial_results
from minifuser.loops.nest import Nest
from minifuser.loops.operations import Operation
from minifuser.loops.tree import (
    Accumulate,
    Barrier,
    Block,
    Combine,
    Declare,
    Loop,
    OnlyFirst,
    Save,
    Statement,
    walk,
)

Totals = dict[Operation, Buffer]


def loop_over(nest: Nest, axis: Axis, body: Block) -> Loop:
    if axis.role == "unrolled" and not nest.is_written_out(axis):
        return Loop(axis._replace(role="serial"), (), ended_together(nest, body))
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


def each_result(nest: Nest, axes: Sequence[Axis], statements: Iterable[Statement]) -> Block:
    """Run the statements for each slot of an accumulator that these axes pick."""
    body = tuple(statements)
    for axis in reversed(axes):
        if body and axis.role != "lanes":
            body = (loop_over(nest, axis, body),)
    return body


def declared(*buffers: Totals) -> Block:
    return tuple(Declare(buffer, each) for some in buffers for each, buffer in some.items())


def lost_bits(totals: Totals) -> Totals:
    """For each float sum, where Kahan's summation keeps the bits that did not fit in the total."""
    sums = {each: total for each, total in totals.items() if each.is_float_sum}
    return {each: total._replace(name=f"{each.name}_lost") for each, total in sums.items()}


def combined(nest: Nest, axes: Sequence[Axis], totals: Totals) -> Block:
    """Lanes or workers that have shared a sum put their results together."""
    statements = (
        Combine(each, total, axis)
        for each, total in totals.items()
        for axis in reversed(axes)
        if each.combines(axis) and not axis.is_sequential
    )
    picking = [axis for axis in axes if not any(each.combines(axis) for each in totals)]
    return each_result(nest, picking, statements)


def to_parts(nest: Nest, totals: Totals) -> Block:
    """Tasks cannot wait for one another. So each saves its result, and the launch ends."""
    saves = (Save(partial_results(nest, each), total) for each, total in totals.items())
    saving = each_result(nest, [axis for axis in nest.inner_axes if axis.is_kept], saves)
    sharing = tuple(axis for axis in nest.bound_to("worker") if not axis.is_kept)
    return (OnlyFirst(sharing, saving),) if sharing else saving


def from_parts(nest: Nest, totals: Totals) -> Block:
    """A later launch takes the parts in order, so a sum never varies from one run to the next."""
    split, lost = nest.split_axis, lost_bits(totals)
    assert split is not None
    part = Axis("part", Dimension("part", "reduced", f"tasks_{split.name}"))
    updates = []
    for each, total in totals.items():
        own = partial_results(nest, each)
        others = own._replace(axes=tuple(part if axis == split else axis for axis in own.axes))
        updates.append(Accumulate(each, total, (others,), lost.get(each)))
    kept = [axis for axis in nest.inner_axes if axis.is_kept]
    return (*declared(totals, lost), *each_result(nest, kept, [Loop(part, (), tuple(updates))]))
