"""Reductions on a CPU, where a row's elements are neighbours in memory or the row is short.

A long row has the lanes along it, as in the plain schedule. A short one would leave lanes idle, and
spend its time pooling them, so there each lane has a row of its own. Either way, a work item takes
many rows, and keeps what is dear for the later sweeps: softmax then computes each `exp` once.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from minifuser.codegen.cpu import pool_lanes
from minifuser.codegen.rounds import BLOCK, Sweep, Team, plan_sweeps, reduce_row
from minifuser.codegen.schedule import LANES, Scheduled, ceiling_divide
from minifuser.codegen.spelling import register_bytes
from minifuser.codegen.tuned.blocks import block_lengths, divide
from minifuser.codegen.tuned.parts import Parts
from minifuser.codegen.tuned.streams import look_for_traps, stores_to_stream, with_streams
from minifuser.codegen.tuned.vectors import FullVectors
from minifuser.ir import Value
from minifuser.ops.elementwise import DIVISION
from minifuser.ops.table import lookup

KEPT_BYTES = 128 << 10  # For one row. More would push the row itself out of the second cache.
WORTH_KEEPING = DIVISION  # A store and a load cost about as much as this many additions.


def schedule_rows(body: FullVectors) -> Scheduled:
    nest = body.nest
    kept = _dear_values(body) if len(nest.reduced) == 1 else {}
    vector_bytes = LANES * sum(register_bytes(value.type.dtype) for value in kept)
    room = min(KEPT_BYTES, body.target.local_memory_bytes) // max(vector_bytes, 1)
    if ceiling_divide(nest.row_size, LANES) > room:
        kept = {}
    blocks = divide(body, block_lengths(body, nest.kept, nest.row_size))
    keep, prefetch = _keeping(body, kept, f"cursor / {LANES}"), _prefetching(body, next_row=True)
    team = Team(LANES, pool_lanes, extend=lambda sweep: keep(sweep) + prefetch(sweep))
    team = replace(team, compensates=nest.row_size > BLOCK * LANES)
    body.streamed = stores_to_stream(body)
    each_row = look_for_traps(body) + reduce_row(body, team)
    lines = blocks.lines + with_streams(body, body.inside(nest.kept, each_row))
    summary = f"Each work item reduces a block of rows, {LANES} elements at a time."
    local_memory = tuple(f"__local {declaration}" for declaration in _arrays(body, kept, room))
    return Scheduled(summary, lines, blocks.count, local_memory=local_memory)


def schedule_row_parts(body: FullVectors, parts: Parts) -> Scheduled:
    team = Team(LANES, pool_lanes, extend=_prefetching(body, next_row=False))
    lines = body.unpack("row_task", body.nest.kept) + reduce_row(body, parts.team(team, "row_task"))
    summary = f"Each work item reduces {LANES} elements at a time."
    return parts.launched(Scheduled(summary, lines, body.nest.kept_size))


def schedule_short_rows(body: FullVectors) -> Scheduled:
    nest = body.nest
    body.short_loops.update(nest.reduced)
    kept = _dear_values(body) if len(nest.reduced) == 1 else {}
    blocks = divide(body, block_lengths(body, nest.kept, nest.row_size))
    team = Team(compensates=False, extend=_keeping(body, kept, body.index[nest.reduced[0]]))
    statements = _arrays(body, kept, nest.row_size) + reduce_row(body, team)
    outer = [loop for loop in nest.kept if loop is not body.along]
    summary = f"Each work item reduces a block of short rows, {LANES} at a time, one in each lane."
    return Scheduled(
        summary, blocks.lines + body.inside([*outer, body.along], statements), blocks.count
    )


def _dear_values(body: FullVectors) -> dict[Value, int]:
    """What a later sweep would have to work hard for again, with the sweep that first has it."""
    varying, results = body.varying(body.nest.reduced), {n.output for n in body.section.reductions}
    cost = {
        value: WORTH_KEEPING * (value in body.varying_loads and not body.is_contiguous(value))
        for value in body.section.loads
    }
    for value, node in body.producers.items():
        behind = max((cost[each] for each in node.inputs if each in varying), default=0)
        cost[value] = behind + lookup(node.kind).cost

    first_sweep: dict[Value, int] = {}
    kept = {}
    for sweep in plan_sweeps(body.section)[0]:
        needed = set(sweep.wanted)
        for value in reversed(body.values):
            if value not in needed or value not in varying or value in results:
                continue
            if value in first_sweep and cost[value] >= WORTH_KEEPING:
                kept[value] = first_sweep[value]
            else:
                first_sweep.setdefault(value, sweep.number)
                needed.update(body.producers[value].inputs if value in body.producers else ())
    return kept


def _arrays(body: FullVectors, kept: dict[Value, int], length: int) -> list[str]:
    return [f"{body.type(value)} {body.name(value)}_kept[{length}];" for value in kept]


def _keeping(body: FullVectors, kept: dict[Value, int], index: str) -> Callable[[Sweep], list[str]]:
    def put_by(sweep: Sweep) -> list[str]:
        values = [value for value, number in kept.items() if number == sweep.number]
        body.recalled |= {value: f"{body.name(value)}_kept[{index}]" for value in values}
        return [f"{body.recalled[value]} = {body.name(value)};" for value in values]

    return put_by


def _prefetching(body: FullVectors, next_row: bool) -> Callable[[Sweep], list[str]]:
    """Only the first sweep of a row waits for memory. So fetch the next row during the second."""
    section, sweeps = body.section, plan_sweeps(body.section)[0]

    def prefetches(sweep: Sweep) -> list[str]:
        if next_row and len(sweeps) > 1 and body.nest.kept_size > 1:
            if sweep.number != 1:
                return []
            return body.prefetches([*section.loads, *section.stores], next_of=body.nest.kept[-1])
        needed = body.needed(sweep.wanted, {node.output for node in section.reductions})
        return body.prefetches([*(v for v in section.loads if v in needed), *sweep.stores])

    return prefetches
