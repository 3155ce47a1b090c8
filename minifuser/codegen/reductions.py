"""OpenCL for accumulators: to start one, to add to it, and to combine those of lanes or workers."""

from __future__ import annotations

from minifuser.codegen.context import Context
from minifuser.codegen.expressions import applied
from minifuser.codegen.indices import has_done_lanes, slot
from minifuser.codegen.spelling import literal
from minifuser.codegen.template import CodeTemplate
from minifuser.loops.axes import LANES
from minifuser.loops.buffers import Buffer
from minifuser.loops.operations import Operation
from minifuser.loops.tree import Accumulate, Combine, Declare
from minifuser.ops.table import lookup

# Without `volatile`, in a loop of trees Intel's runtime may give each one the same result.
_TREE = CodeTemplate("""\
$shared[worker] = $total;
barrier(CLK_LOCAL_MEM_FENCE);
for (int gap = $half; gap > 0; gap /= 2) {
    if (worker < gap) $shared[worker] = $combined;
    barrier(CLK_LOCAL_MEM_FENCE);
}
$total = *(volatile __local $type *)$shared;
barrier(CLK_LOCAL_MEM_FENCE);  // All must have read it before it is used again.""")


def declaration(context: Context, declare: Declare) -> list[str]:
    buffer, type = declare.buffer, context.type(declare.buffer.dtype)
    if buffer.space == "local":
        context.local_arrays[type, buffer.name] = buffer.slots
        return []
    lines = [f"{type} {buffer.name}{f'[{buffer.slots}]' * bool(buffer.axes)};"]
    if declare.reduction is None:
        return lines
    start = _identity(context, declare.reduction)
    if not buffer.axes:
        return [f"{type} {buffer.name} = {start};"]
    lines += ["#pragma unroll"] * all(axis.in_tile for axis in buffer.axes)
    return [*lines, f"for (int at = 0; at < {buffer.slots}; at++) {buffer.name}[at] = {start};"]


def accumulation(context: Context, step: Accumulate) -> str:
    reduction, total = step.reduction, slot(context, step.total)
    term, *other = (
        slot(context, each) if isinstance(each, Buffer) else _masked(context, reduction, each.name)
        for each in step.term
    )
    if other and step.lost is None:
        type = context.type(reduction.dtype)
        return f"{total} = {context.call('multiply_add', type, term, *other, total)};"
    term = applied(context, "mul", reduction.dtype, term, *other) if other else term
    if step.lost is None:
        return f"{total} = {_combined(context, reduction, total, term)};"
    type, lost = context.type(reduction.dtype), slot(context, step.lost)
    return context.call("add_compensated", type, f"&{total}", f"&{lost}", term) + ";"


def _masked(context: Context, reduction: Operation, term: str) -> str:
    """Lanes that are spare, or that were counted in the step before, must not count."""
    type, identity = context.type(reduction.dtype), _identity(context, reduction)
    for axis in filter(reduction.combines, context.nest.bound_to("lanes")):
        if axis.fixed_length != LANES:
            term = context.call("first_lanes", type, term, axis.fixed_length or "lanes", identity)
        # To see an element twice does `max` no harm, unless it has been overwritten meanwhile.
        is_harmless = reduction.kind in ("max", "min") and not context.nest.is_in_place
        if has_done_lanes(context) and not is_harmless:
            term = context.call("fresh_lanes", type, term, "done", identity)
    return term


def combination(context: Context, combine: Combine) -> list[str]:
    reduction, total = combine.reduction, slot(context, combine.total)
    if combine.axis.role == "lanes":  # Each lane with the one 8 away, then 4, 2 and 1.
        partners = ("".join(f"{lane ^ gap:x}" for lane in range(LANES)) for gap in (8, 4, 2, 1))
        pairs = (_combined(context, reduction, total, f"{total}.s{order}") for order in partners)
        return [f"{total} = {pair};" for pair in pairs]
    type, workers = context.type(reduction.dtype), context.nest.workers
    shared = f"shared_{type}"
    context.local_arrays[type, shared] = workers
    combined = _combined(context, reduction, f"{shared}[worker]", f"{shared}[worker + gap]")
    tree = _TREE.format(
        type=type, shared=shared, total=total, half=str(workers // 2), combined=combined
    )
    return tree.splitlines()


def _combined(context: Context, reduction: Operation, left: str, right: str) -> str:
    return applied(context, lookup(reduction.kind).combiner, reduction.dtype, left, right)


def _identity(context: Context, reduction: Operation) -> str:
    return f"({context.type(reduction.dtype)})({literal(reduction.identity, reduction.dtype)})"
