"""The plain CPU schedule: few cores, wide vectors. Large arrays get one from tuned/ instead.

Each work item is a work group of its own, which the driver hands to a free core. It walks memory
in order, so that the hardware prefetches, and computes a whole vector at each step.
"""

from __future__ import annotations

import math

from minifuser.codegen.loops import LoopNest
from minifuser.codegen.rounds import Team, combine, must_keep_order, reduce_row
from minifuser.codegen.schedule import LANES, Scheduled, ceiling_divide
from minifuser.codegen.statements import Body, Symbols
from minifuser.ir import Node, Value
from minifuser.loops.sections import Section

# Long enough to hide the cost of starting a work item, short enough to share work out evenly.
RUN = 4096


def schedule_cpu(symbols: Symbols, section: Section, nest: LoopNest) -> Scheduled:
    if nest.reduces_innermost and not must_keep_order(section.reductions):
        body = Body(symbols, section, nest, nest.reduced[-1], LANES)
        lines = [*body.unpack("task", nest.kept), *reduce_row(body, Team(LANES, pool_lanes))]
        summary = f"Each work item reduces one row, {LANES} elements at a time."
        return Scheduled(summary, lines, nest.kept_size)

    *outer, inner = nest.kept
    body = Body(symbols, section, nest, inner, LANES)
    if section.reductions:
        run, hoisted, statements = LANES, [], reduce_row(body, Team())
        summary = f"Each work item reduces {LANES} neighbouring rows, one in each lane."
    else:
        known: set[Value] = set()
        run, hoisted = RUN, body.hoist(body.values, known, out_of=[inner])
        statements = body.define(body.values, known) + body.stores(section.stores)
        summary = f"Each work item takes a run of up to {RUN} elements, {LANES} at a time."
    runs = ceiling_divide(inner.size, run)
    lines = [
        f"const long start = task % {body.number('runs', runs)} * {run};",
        f"const long stop = min(start + {run}, {body.size(inner)});",
        *body.unpack("task / runs", outer),
        *hoisted,
        body.walk(inner, "start", "stop", statements),
    ]
    tasks = runs * math.prod(loop.size for loop in outer)
    return Scheduled(summary, lines, tasks)


def pool_lanes(body: Body, node: Node, name: str) -> list[str]:
    """Combine each lane with the one 8 away, then 4, 2 and 1, and all hold the result."""
    partners = ("".join(f"{lane ^ gap:x}" for lane in range(LANES)) for gap in (8, 4, 2, 1))
    return [f"{name} = {combine(body, node, name, f'{name}.s{order}')};" for order in partners]
