"""The plain GPU schedule: thousands of work items, each with one element at a time.

Neighbouring work items touch neighbouring elements, so that the hardware can serve a whole work
group with a few wide memory accesses. This is called coalescing.
"""

from __future__ import annotations

from minifuser.codegen.loops import Loop, LoopNest
from minifuser.codegen.rounds import Team, combine, must_keep_order, reduce_row
from minifuser.codegen.schedule import Scheduled, ceiling_divide
from minifuser.codegen.statements import LOOP, Body, Symbols
from minifuser.codegen.template import CodeTemplate
from minifuser.ir import Node
from minifuser.loops.sections import Section
from minifuser.passes.options import Target

# A few warps: enough to hide the wait for memory, and few enough for any GPU.
GROUP_SIZE = 128

_ITEM = CodeTemplate("""\
const long item = $task * $group_size + get_local_id(0);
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


def schedule_gpu(symbols: Symbols, section: Section, nest: LoopNest, target: Target) -> Scheduled:
    if nest.reduces_innermost and not must_keep_order(section.reductions):
        body = Body(symbols, section, nest, nest.reduced[-1], lanes=1)
        return group_per_row(body, work_group(body, group_size_for(target)))
    body = Body(symbols, section, nest, nest.kept[-1], lanes=1)
    return item_per_row(body, Team(), group_size_for(target))


def group_size_for(target: Target) -> int:
    """A power of two, since `_POOL` halves it."""
    return min(GROUP_SIZE, 1 << (target.max_work_group_size.bit_length() - 1))


def item_per_row(body: Body, team: Team, group_size: int, task: str = "task") -> Scheduled:
    """Where nothing is reduced, a row is one element."""
    section, nest = body.section, body.nest
    if section.reductions:
        summary, statements = "Each work item reduces one row.", reduce_row(body, team)
    else:
        summary = "Each work item computes one element."
        statements = body.define(body.values, set()) + body.stores(section.stores)
    text = _ITEM.format(
        task=task,
        group_size=str(group_size),
        count=body.number("items", nest.kept_size),
        indices=body.unpack("item", nest.kept),
        statements=statements,
    )
    tasks = ceiling_divide(nest.kept_size, group_size)
    return Scheduled(summary, [text], tasks, group_size)


def group_per_row(body: Body, team: Team, task: str = "task") -> Scheduled:
    lines = ["const int worker = get_local_id(0);", *body.unpack(task, body.nest.kept)]
    lines += reduce_row(body, team)
    local_memory = tuple(
        f"__local {body.type(node.output)} {body.name(node.output)}_shared[{team.size}];"
        for node in body.section.reductions
    )
    summary = f"Each group of {team.size} work items reduces one row, and pools in local memory."
    return Scheduled(summary, lines, body.nest.kept_size, team.size, local_memory)


def work_group(body: Body, size: int) -> Team:
    def pool(body: Body, node: Node, name: str) -> list[str]:
        shared = f"{name}_shared"
        combined = combine(body, node, f"{shared}[worker]", f"{shared}[worker + gap]")
        return [_POOL.format(shared=shared, name=name, half=str(size // 2), combined=combined)]

    def walk(loop: Loop, start: str, stop: str, statements: list[str]) -> str:
        first = f"{start} + worker".removeprefix("0 + ")
        index, step = body.index[loop], f" += {size}"
        return LOOP.format(index=index, start=first, stop=stop, step=step, body=statements)

    return Team(size, pool, walk, leader=("worker == 0",))
