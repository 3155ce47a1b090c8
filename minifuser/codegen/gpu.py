"""The GPU schedule: thousands of work items, each with one element at a time.

Neighbouring work items touch neighbouring elements, so that the hardware can serve a whole work
group with a few wide memory accesses. This is called coalescing.
"""

from __future__ import annotations

from minifuser.codegen.loops import LoopNest
from minifuser.codegen.rounds import Team, combine, must_keep_order, reduce_row
from minifuser.codegen.schedule import Scheduled, ceiling_divide
from minifuser.codegen.sections import Section
from minifuser.codegen.statements import Body, Symbols
from minifuser.codegen.template import CodeTemplate
from minifuser.ir import Node

# A few warps: enough to hide the wait for memory, and few enough for any GPU.
GROUP_SIZE = 128

_ITEM = CodeTemplate("""\
const long item = task * $group_size + get_local_id(0);
if (item < $count) {
    $indices
    $statements
}""")

_POOL = CodeTemplate("""\
$shared[worker] = $name;
barrier(CLK_LOCAL_MEM_FENCE);
for (int gap = $half; gap > 0; gap /= 2) {
    if (worker < gap) $shared[worker] = $combined;
    barrier(CLK_LOCAL_MEM_FENCE);
}
$name = $shared[0];""")


def schedule_gpu(symbols: Symbols, section: Section, nest: LoopNest, group_limit: int) -> Scheduled:
    group_size = min(GROUP_SIZE, 1 << (group_limit.bit_length() - 1))  # `_POOL` halves it.
    if nest.reduces_innermost and not must_keep_order(section.reductions):
        return _group_per_row(symbols, section, nest, group_size)

    body = Body(symbols, section, nest, nest.kept[-1], lanes=1)
    if section.reductions:
        summary = "Each work item reduces one row. Neighbouring rows are neighbours in memory."
        statements = reduce_row(body, Team())
    else:
        summary = "Each work item computes one element."
        statements = body.define(body.values, set()) + body.stores(section.stores)
    text = _ITEM.format(
        group_size=str(group_size),
        count=body.number("items", nest.kept_size),
        indices=body.unpack("item", nest.kept),
        statements=statements,
    )
    tasks = ceiling_divide(nest.kept_size, group_size)
    return Scheduled(summary, [*body.layout_lines(), text], tasks, group_size)


def _group_per_row(
    symbols: Symbols, section: Section, nest: LoopNest, group_size: int
) -> Scheduled:
    body = Body(symbols, section, nest, nest.reduced[-1], lanes=1)

    def pool(body: Body, node: Node, name: str) -> list[str]:
        shared = f"{name}_shared"
        combined = combine(body, node, f"{shared}[worker]", f"{shared}[worker + gap]")
        return [
            _POOL.format(shared=shared, name=name, half=str(group_size // 2), combined=combined)
        ]

    team = Team(group_size, first="worker", pool=pool, leader_only="if (worker == 0) $store")
    lines = ["const int worker = get_local_id(0);", *body.unpack("task", nest.kept)]
    lines += reduce_row(body, team)
    local_memory = tuple(
        f"__local {body.type(node.output)} {body.name(node.output)}_shared[{group_size}];"
        for node in section.reductions
    )
    summary = f"Each group of {group_size} work items reduces one row, and pools in local memory."
    return Scheduled(
        summary, [*body.layout_lines(), *lines], nest.kept_size, group_size, local_memory
    )
