"""The CPU schedule: few cores, wide vectors.

Each work item is a work group of its own, which the driver hands to a free core. It walks memory
in order, so that the hardware prefetches, and computes a whole vector at each step.
"""

from __future__ import annotations

import math

from minifuser.codegen.loops import LoopNest
from minifuser.codegen.rounds import Team, combine, must_keep_order, reduce_row
from minifuser.codegen.schedule import Scheduled, ceiling_divide
from minifuser.codegen.sections import Section
from minifuser.codegen.statements import Body, Symbols
from minifuser.codegen.template import CodeTemplate
from minifuser.ir import Node, Value

# OpenCL's widest vector. It is the same on every device, so sums come out the same too.
LANES = 16
# Long enough to hide the cost of starting a work item, short enough to share work out evenly.
RUN = 4096
# A large array with a shorter inner loop than this would leave most lanes idle.
SHORT = 8
LARGE = 1 << 16

_RUN = CodeTemplate("""\
const long start = task % $runs * $run;
const long stop = min(start + $run, $size);
$outer_indices
$hoisted
for (long $index = start; $index < stop; $index += $lanes) {
    const int lanes = min(stop - $index, ${lanes}L);
    $statements
}""")

_COLUMNS = CodeTemplate("""\
const long $index = task % $bands * $lanes;
const int lanes = min($size - $index, ${lanes}L);
$outer_indices
$rounds""")


def schedule_cpu(symbols: Symbols, section: Section, nest: LoopNest) -> Scheduled:
    if not section.reductions:
        return _runs(symbols, section, nest)
    rows_are_short = nest.reduced[-1].size < SHORT and nest.kept[-1].size >= LARGE // SHORT
    if nest.reduces_innermost and not rows_are_short and not must_keep_order(section.reductions):
        return _rows(symbols, section, nest)
    return _columns(symbols, section, nest)


def _runs(symbols: Symbols, section: Section, nest: LoopNest) -> Scheduled:
    *outer, inner = nest.kept
    body = Body(symbols, section, nest, inner, LANES)
    runs = ceiling_divide(inner.size, RUN)
    known: set[Value] = set()
    varying = body.varying([inner])
    hoisted = body.define([value for value in body.values if value not in varying], known)
    statements = body.define(body.values, known) + [body.store(store) for store in section.stores]
    text = _RUN.format(
        runs=body.number("runs", runs),
        run=str(RUN),
        size=body.size(inner),
        outer_indices=body.unpack("task / runs", outer),
        hoisted=hoisted,
        index=body.index[inner],
        lanes=str(LANES),
        statements=statements,
    )
    summary = f"Each work item takes a run of up to {RUN} elements, {LANES} at a time."
    tasks = runs * math.prod(loop.size for loop in outer)
    return Scheduled(summary, [*body.layout_lines(), text], tasks)


def _rows(symbols: Symbols, section: Section, nest: LoopNest) -> Scheduled:
    body = Body(symbols, section, nest, nest.reduced[-1], LANES)
    team = Team(LANES, in_lanes=True, pool=_pool_lanes)
    lines = [*body.unpack("task", nest.kept), *reduce_row(body, team)]
    summary = f"Each work item reduces one row, {LANES} elements at a time."
    return Scheduled(summary, [*body.layout_lines(), *lines], nest.kept_size)


def _pool_lanes(body: Body, node: Node, name: str) -> list[str]:
    """Combine each lane with the one 8 away, then 4, 2 and 1, and all hold the result."""
    partners = ("".join(f"{lane ^ gap:x}" for lane in range(LANES)) for gap in (8, 4, 2, 1))
    return [f"{name} = {combine(body, node, name, f'{name}.s{order}')};" for order in partners]


def _columns(symbols: Symbols, section: Section, nest: LoopNest) -> Scheduled:
    *outer, inner = nest.kept
    body = Body(symbols, section, nest, inner, LANES)
    bands = ceiling_divide(inner.size, LANES)
    text = _COLUMNS.format(
        index=body.index[inner],
        bands=body.number("bands", bands),
        lanes=str(LANES),
        size=body.size(inner),
        outer_indices=body.unpack("task / bands", outer),
        rounds=reduce_row(body, Team()),
    )
    summary = f"Each work item reduces {LANES} neighbouring rows, one in each lane."
    tasks = bands * math.prod(loop.size for loop in outer)
    return Scheduled(summary, [*body.layout_lines(), text], tasks)
