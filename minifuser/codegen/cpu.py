"""The CPU schedule: few cores, wide vectors.

Each work item is a work group of its own, which the driver hands to a free core. It walks memory
in order, so that the hardware prefetches, and computes a whole vector at each step.
"""

from __future__ import annotations

import math

from minifuser.codegen.cpu_bands import schedule_bands
from minifuser.codegen.loops import Loop, LoopNest
from minifuser.codegen.rounds import Team, combine, must_keep_order, reduce_row
from minifuser.codegen.schedule import LANES, Scheduled, ceiling_divide
from minifuser.codegen.sections import Section
from minifuser.codegen.statements import Body, Symbols
from minifuser.codegen.template import CodeTemplate
from minifuser.ir import Node, Value

# Long enough to hide the cost of starting a work item, short enough to share work out evenly.
RUN = 4096
# From this many elements on, idle lanes cost more than building one more variant of a kernel.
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


def schedule_cpu(symbols: Symbols, section: Section, nest: LoopNest) -> Scheduled:
    if not section.reductions:
        return _runs(symbols, section, nest)
    row, column = nest.reduced[-1], nest.kept[-1]
    loops = (column, row) if nest.reduces_innermost else (row, column)
    if _loop_for_lanes(loops, section) is row and not must_keep_order(section.reductions):
        return _rows(symbols, section, nest)
    return schedule_bands(symbols, section, nest)


def _loop_for_lanes(loops: tuple[Loop, ...], section: Section) -> Loop:
    """The innermost, unless it leaves most lanes idle, as the 3 colours of a large image would."""
    long_loops = [loop for loop in loops if loop.size >= LANES]
    return long_loops[-1] if long_loops and math.prod(section.shape) >= LARGE else loops[-1]


def _runs(symbols: Symbols, section: Section, nest: LoopNest) -> Scheduled:
    along = _loop_for_lanes(nest.kept, section)
    depth = nest.kept.index(along)
    outer, short = nest.kept[:depth], nest.kept[depth + 1 :]
    body = Body(symbols, section, nest, along, LANES)

    known: set[Value] = set()
    hoisted = body.hoist(body.values, known, out_of=(along, *short))
    statements = body.define(body.values, known) + body.stores(section.stores)
    runs = ceiling_divide(along.size, RUN)
    text = _RUN.format(
        runs=body.number("runs", runs),
        run=str(RUN),
        size=body.size(along),
        outer_indices=body.unpack("task / runs", outer),
        hoisted=hoisted,
        index=body.index[along],
        lanes=str(LANES),
        statements=body.inside(short, "\n".join(statements)),
    )
    unit = "short rows" if short else "elements"
    summary = f"Each work item takes a run of up to {RUN} {unit}, {LANES} at a time."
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
