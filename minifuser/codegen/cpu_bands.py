"""The CPU schedule for reducing down columns, as in `x.sum(axis=0)`.

Each lane has a column of its own, so lanes never need to pool their results. But walking straight
down 16 columns would jump to a far address at each step, which the hardware cannot prefetch. So a
work item takes a *band* of many vectors, and goes across the whole band for each short block of
steps down. The running results wait in a small private array, one entry for each vector.
"""

from __future__ import annotations

import math

from minifuser.codegen.loops import LoopNest
from minifuser.codegen.rounds import (
    BLOCKED_LOOP,
    Sweep,
    combine,
    identity,
    is_float_sum,
    plan_sweeps,
)
from minifuser.codegen.schedule import LANES, Scheduled, ceiling_divide
from minifuser.codegen.sections import Section
from minifuser.codegen.statements import Body, Symbols
from minifuser.codegen.template import CodeTemplate
from minifuser.ir import Node

VECTORS = 32  # 2 kB of float32: a stretch long enough for the prefetcher to get ahead.
# Each step down is one more stream for each array, and a core follows only so many. With fewer,
# adding each block to the total takes more of the time.
STEPS_DOWN = 8

_BAND = CodeTemplate("""\
const long start = task % $bands * $width;
const int vectors = (min($size - start, ${width}L) + $lanes - 1) / $lanes;
$outer_indices
$sweeps""")

_ACROSS = CodeTemplate("""\
for (int v = 0; v < vectors; v++) {
    const long $index = start + v * $lanes;
    const int lanes = min($size - $index, ${lanes}L);
    $statements
}""")

_DOWN = CodeTemplate("""\
for (long $index = block; $index < stop; $index++) {
    $statements
}""")


def schedule_bands(symbols: Symbols, section: Section, nest: LoopNest) -> Scheduled:
    *outer, inner = nest.kept
    body = Body(symbols, section, nest, inner, LANES)
    sweeps, row_stores = plan_sweeps(section)
    finished: list[Node] = []
    lines = []
    for sweep in sweeps:
        lines += ["", sweep.heading(body), *_sweep(body, sweep, finished)]
        finished += sweep.reductions
    if row_stores:
        results = body.define([each.value for each in row_stores], {n.output for n in finished})
        lines += ["", _across(body, finished, results + body.stores(row_stores))]

    bands = ceiling_divide(inner.size, VECTORS * LANES)
    text = _BAND.format(
        bands=body.number("bands", bands),
        width=str(VECTORS * LANES),
        size=body.size(inner),
        lanes=str(LANES),
        outer_indices=body.unpack("task / bands", outer),
        sweeps=lines,
    )
    summary = f"Each work item reduces up to {VECTORS * LANES} neighbouring rows, one in each lane."
    tasks = bands * math.prod(loop.size for loop in outer)
    return Scheduled(summary, [*body.layout_lines(), text], tasks)


def _sweep(body: Body, sweep: Sweep, finished: list[Node]) -> list[str]:
    known = {node.output for node in finished}
    start_block = body.hoist(sweep.wanted, known, out_of=body.nest.reduced)
    statements = body.define(sweep.wanted, known) + body.stores(sweep.stores)
    before, end_block = [], []
    for node in sweep.reductions:
        name, type, start = body.name(node.output), body.type(node.output), identity(body, node)
        before += _private_array(type, f"{name}_band", start)
        if is_float_sum(node):
            before += _private_array(type, f"{name}_lost", start)
            start_block.append(f"{type} {name} = {start};")
            end_block.append(f"add_compensated_{type}(&{name}_band[v], &{name}_lost[v], {name});")
        else:
            start_block.append(f"{type} {name} = {name}_band[v];")
            end_block.append(f"{name}_band[v] = {name};")
        statements.append(f"{name} = {combine(body, node, name, body.name(node.inputs[0]))};")

    *outer, inner = body.nest.reduced
    down = _DOWN.format(index=body.index[inner], statements=statements)
    across = _across(body, finished, [*start_block, down, *end_block])
    blocks = BLOCKED_LOOP.format(size=body.size(inner), block_size=str(STEPS_DOWN), body=across)
    return [*before, body.inside(outer, blocks)]


def _private_array(type: str, name: str, start: str) -> list[str]:
    return [f"{type} {name}[{VECTORS}];", f"for (int v = 0; v < vectors; v++) {name}[v] = {start};"]


def _across(body: Body, finished: list[Node], statements: list[str]) -> str:
    """Run the statements for each vector of the band, with the earlier sweeps' results at hand."""
    recalled = [
        f"const {body.type(value)} {body.name(value)} = {body.name(value)}_band[v];"
        for value in (node.output for node in finished)
    ]
    return _ACROSS.format(
        index=body.index[body.along],
        size=body.size(body.along),
        lanes=str(LANES),
        statements=recalled + statements,
    )
