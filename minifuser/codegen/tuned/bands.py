"""Reductions down columns on a CPU, as in `x.sum(axis=0)`.

Each lane has a column of its own, so lanes never need to pool their results. But walking straight
down 16 columns would jump to a far address at each step, which the hardware cannot prefetch. So a
work item takes a *band* of many vectors, and goes across the whole band for each short block of
steps down. The running results wait in a small private array, one entry for each vector.
"""

from __future__ import annotations

import math

from minifuser.codegen.loops import Loop
from minifuser.codegen.rounds import (
    BLOCK,
    BLOCKED_LOOP,
    Sweep,
    combine,
    identity,
    is_float_sum,
    only_if,
    plan_sweeps,
)
from minifuser.codegen.schedule import LANES, Scheduled, ceiling_divide
from minifuser.codegen.spelling import register_bytes
from minifuser.codegen.tuned.blocks import block_count, divide, even_length
from minifuser.codegen.tuned.parts import Parts, in_phase, split_rows
from minifuser.codegen.tuned.vectors import FullVectors
from minifuser.ir import Node

BAND_BYTES = 16 << 10  # For all the running results of a band: half of a first cache.
# Each step down is one more stream for each array, and a core follows only so many. With fewer
# steps, adding each block to the total takes more of the time.
STREAMS = 4


def band_vectors(body: FullVectors) -> int:
    """A float sum has two running results."""
    sizes = (
        register_bytes(n.output.type.dtype) * (1 + is_float_sum(n)) for n in body.section.reductions
    )
    return max(BAND_BYTES // (LANES * sum(sizes)), 1)


def _band_lengths(body: FullVectors) -> dict[Loop, int]:
    bands = ceiling_divide(body.along.size, band_vectors(body) * LANES)
    return dict.fromkeys(body.nest.kept, 1) | {body.along: even_length(body, body.along, bands)}


def band_count(body: FullVectors) -> int:
    return math.prod(block_count(body, *each) for each in _band_lengths(body).items())


def schedule_bands(body: FullVectors, part_count: int) -> Scheduled:
    lengths, bands = _band_lengths(body), band_count(body)
    # The last band may have one vector more.
    vectors = body.number("vectors", lengths[body.along] // LANES + 1)
    owner = f"row_task * {vectors} + v"
    owners = bands * (lengths[body.along] // LANES + 1)
    parts = split_rows(body, part_count, bands, owners) if part_count > 1 else None
    blocks = divide(body, lengths, "row_task" if parts else "task")

    sweeps, row_stores = plan_sweeps(body.section)
    finished: list[Node] = []
    lines = []
    for sweep in sweeps:
        declarations, walked = _sweep(body, sweep, finished)
        walked = _in_parts(body, parts, owner, sweep, walked) if parts else walked
        lines += ["", sweep.heading(body), *declarations, *walked]
        finished += sweep.reductions
    if row_stores:
        results = body.define([each.value for each in row_stores], {n.output for n in finished})
        stores = _across(body, finished, results + body.stores(row_stores))
        lines += ["", *only_if(("part == 0",) if parts else (), stores)]

    outer = [loop for loop in body.nest.kept if loop is not body.along]
    summary = "Each work item reduces a band of neighbouring rows, one in each lane."
    scheduled = Scheduled(summary, blocks.lines + body.inside(outer, lines), bands)
    return parts.launched(scheduled) if parts else scheduled


def _sweep(body: FullVectors, sweep: Sweep, finished: list[Node]) -> tuple[list[str], list[str]]:
    """The declarations of its running results, and its loops."""
    known = {node.output for node in finished}
    start_block = body.hoist(sweep.wanted, known, out_of=body.nest.reduced)
    loads = [value for value in body.section.loads if value in body.needed(sweep.wanted, known)]
    statements = body.define(sweep.wanted, known) + body.stores(sweep.stores)
    declarations, resets, end_block = [], [], []
    for node in sweep.reductions:
        name, type, start = body.name(node.output), body.type(node.output), identity(body, node)
        for array in (f"{name}_band", f"{name}_band_lost")[: 1 + is_float_sum(node)]:
            declarations.append(f"{type} {array}[{band_vectors(body) + 1}];")
            resets.append(f"for (int v = 0; v < vectors; v++) {array}[v] = {start};")
        if is_float_sum(node):
            start_block.append(f"{type} {name} = {start};")
            end_block.append(
                f"add_compensated_{type}(&{name}_band[v], &{name}_band_lost[v], {name});"
            )
        else:
            start_block.append(f"{type} {name} = {name}_band[v];")
            end_block.append(f"{name}_band[v] = {name};")
        statements.append(f"{name} = {combine(body, node, name, body.name(node.inputs[0]))};")

    *outer, inner = body.nest.reduced
    streams = sum(bool(inner.strides[value]) for value in loads)
    # A band of one vector has nowhere to go but down.
    steps = max(STREAMS // max(streams, 1), 1) if body.width == LANES else BLOCK
    statements += body.prefetches([*loads, *sweep.stores], next_of=inner, steps=steps)
    down = body.walk(inner, "block", "block_stop", statements)
    across = _across(body, finished, [*start_block, down, *end_block])
    first, stop = body.bounds_of(inner)
    blocks = BLOCKED_LOOP.format(start=first, stop=stop, block_size=str(steps), body=across)
    return declarations, resets + body.inside(outer, [blocks])


def _in_parts(
    body: FullVectors, parts: Parts, owner: str, sweep: Sweep, walked: list[str]
) -> list[str]:
    saves, gathers = [], []
    for node in sweep.reductions:
        name = body.name(node.output)
        saves.append(f"{parts.slot(node, owner)} = {name}_band[v];")
        gathers += [*parts.gathered(node, owner), f"{name}_band[v] = {name};"]
    if not saves:
        return walked
    return in_phase(sweep, walked + _across(body, [], saves)) + _across(body, [], gathers)


def _across(body: FullVectors, finished: list[Node], statements: list[str]) -> list[str]:
    """Run the statements for each vector of the band, with the earlier sweeps' results at hand."""
    recalled = [
        f"const {body.type(value)} {body.name(value)} = {body.name(value)}_band[v];"
        for value in (node.output for node in finished)
    ]
    vector = f"const int v = (cursor - {body.bounds_of(body.along)[0]}) / {LANES};"
    return body.inside([body.along], [vector, *recalled, *statements])
