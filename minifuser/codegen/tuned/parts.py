"""Share a few long rows among many work groups, as `x.sum()` needs, on a CPU or a GPU.

Work groups cannot wait for one another, so the kernel is launched once for each round of
reductions, and once more. In each *phase*, a work group first combines what all the parts of its
row left in scratch memory in the earlier phases, and then sweeps its own part:

    if (phase == 0) { sweep this part for max_1; leave it in scratch; return; }
    max_1 = the greatest of all the parts
    if (phase == 1) { sweep this part for sum_4; leave it in scratch; return; }
    ...

The parts do not depend on the number of cores, and are combined in order, so a sum never varies
from one run to the next.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from minifuser.codegen.loops import Loop
from minifuser.codegen.rounds import (
    Sweep,
    Team,
    combine,
    identity,
    is_float_sum,
    must_keep_order,
    only_if,
    plan_sweeps,
)
from minifuser.codegen.schedule import Scheduled, ceiling_divide
from minifuser.codegen.spelling import register_bytes
from minifuser.codegen.statements import LOOP, Body
from minifuser.codegen.template import CodeTemplate
from minifuser.codegen.tuned.blocks import block_count, divide, even_length
from minifuser.ir import Node

_PHASE = CodeTemplate("""\
if (phase == $number) {
    $lines
    return;
}""")

WIDEST_VECTOR_BYTES = 128  # Each array in scratch memory starts at a multiple of this.


@dataclass(frozen=True)
class Parts:
    """Each row is cut along one of its loops."""

    body: Body
    count: int
    lines: list[str]  # They define `part`, its bounds, and `row_task`, which replaces `task`.

    def slot(self, node: Node, owner: str, part: str = "part") -> str:
        return f"{self.body.name(node.output)}_parts[{part} * owners + {owner}]"

    def gathered(self, node: Node, owner: str) -> list[str]:
        """Statements that declare a reduction's result, from those of all the parts."""
        body = self.body
        name, type, start = body.name(node.output), body.type(node.output), identity(body, node)
        term, lines = self.slot(node, owner, "other"), [f"{type} {name} = {start};"]
        step = f"{name} = {combine(body, node, name, term)};"
        if is_float_sum(node):
            lines.append(f"{type} {name}_lost = {start};")
            step = f"add_compensated_{type}(&{name}, &{name}_lost, {term});"
        count = body.number("parts", self.count)
        return [*lines, LOOP.format(index="other", start="0", stop=count, step="++", body=step)]

    def team(self, team: Team, owner: str) -> Team:
        """The same team, sweeping only its part."""

        def wrap(sweep: Sweep, lines: list[str]) -> list[str]:
            name = self.body.name
            saves = [
                f"{self.slot(node, owner)} = {name(node.output)};" for node in sweep.reductions
            ]
            gathers = [line for node in sweep.reductions for line in self.gathered(node, owner)]
            return in_phase(sweep, lines + only_if(team.leader, saves)) + gathers

        return replace(team, wrap=wrap, leader=(*team.leader, "part == 0"))

    def launched(self, one_part: Scheduled) -> Scheduled:
        rounds = sum(bool(sweep.reductions) for sweep in plan_sweeps(self.body.section)[0])
        return replace(
            one_part,
            summary=f"{one_part.summary} A row is shared out in parts, in {rounds + 1} launches.",
            lines=self.lines + one_part.lines,
            tasks=one_part.tasks * self.count,
            phases=rounds + 1,
        )


def in_phase(sweep: Sweep, lines: list[str]) -> list[str]:
    """A sweep that only stores comes last, so only the last phase gets that far."""
    return [_PHASE.format(number=str(sweep.number), lines=lines)] if sweep.reductions else lines


def parts_wanted(body: Body, tasks: int, enough_tasks: int, shortest: int) -> int:
    """As many as give the device enough tasks, unless that leaves a part under `shortest`."""
    if must_keep_order(body.section.reductions):
        return 1
    count = max(min(enough_tasks // tasks, body.nest.row_size // shortest), 1)
    return max(_parts_of(body, loop, count) for loop in body.nest.reduced)


def _parts_of(body: Body, loop: Loop, wanted: int) -> int:
    return block_count(body, loop, even_length(body, loop, wanted))


def split_rows(body: Body, count: int, tasks: int, owners: int) -> Parts:
    """One part takes `tasks` work groups, and leaves `owners` results for each reduction."""
    loop = max(body.nest.reduced, key=lambda loop: _parts_of(body, loop, count))
    lines = [
        f"const long part = task / {body.number('tasks_per_part', tasks)};",
        "const long row_task = task % tasks_per_part;",
    ]
    blocks = divide(body, {loop: even_length(body, loop, count)}, "part")
    body.number("owners", owners)
    for node in body.section.reductions:
        name, type = f"{body.name(node.output)}_parts", body.type(node.output)
        offset = body.number(f"{name}_offset", body.symbols.scratch_bytes)
        lines.append(f"__global {type} *{name} = (__global {type} *)(scratch + {offset});")
        size = blocks.count * owners * body.lanes * register_bytes(node.output.type.dtype)
        body.symbols.scratch_bytes += (
            ceiling_divide(size, WIDEST_VECTOR_BYTES) * WIDEST_VECTOR_BYTES
        )
    return Parts(body, blocks.count, lines + blocks.lines)
