"""The inside of a reducing kernel, for both schedules.

Softmax needs a row's maximum before it can sum the exponentials, and that sum before it can
divide. So the kernel sweeps the row once for each *round* of reductions, and once more to store.
The row comes from memory once: the later sweeps find it in the cache.

A "row" is all the elements that make one result, along whichever axes they lie.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from minifuser.codegen.loops import Loop
from minifuser.codegen.spelling import literal
from minifuser.codegen.statements import Body
from minifuser.codegen.template import CodeTemplate
from minifuser.ir import Node, Value
from minifuser.loops.sections import Section, Store
from minifuser.ops.table import lookup

# A float sum adds this many terms plainly, as NumPy does at the bottom of its pairwise summation,
# and then adds that block to the total with compensation.
BLOCK = 16

BLOCKED_LOOP = CodeTemplate("""\
for (long block = $start; block < $stop; block += $block_size) {
    const long block_stop = min(block + $block_size, $stop);
    $body
}""")


@dataclass(frozen=True)
class Sweep:
    """One walk along the row."""

    number: int
    reductions: list[Node]
    stores: list[Store]

    @property
    def wanted(self) -> list[Value]:
        """What it must compute for each element."""
        return [node.inputs[0] for node in self.reductions] + [each.value for each in self.stores]

    def heading(self, body: Body) -> str:
        names = " and ".join(body.name(node.output) for node in self.reductions)
        return f"// Sweep the row {f'for {names}' if names else 'to store it'}."


def plan_sweeps(section: Section) -> tuple[list[Sweep], list[Store]]:
    """The sweeps in order, and the stores that come after them, of one number for the row."""
    rounds = dict.fromkeys(section.loads, 0)  # How many must finish before a value is known.
    for node in section.nodes:
        before = max((rounds[value] for value in node.inputs), default=0)
        rounds[node.output] = before + (node in section.reductions)
    last = max(rounds.values())

    row_shape = section.reductions[0].output.type.shape
    row_stores = [store for store in section.stores if store.value.type.shape == row_shape]
    element_stores = [store for store in section.stores if store not in row_stores]
    # If no stored element needs the last round's result, that round can store as it goes.
    storing_round = max([last - 1, *(rounds[store.value] for store in element_stores)])
    sweeps = [
        Sweep(
            number,
            [node for node in section.reductions if rounds[node.output] == number + 1],
            element_stores if number == storing_round else [],
        )
        for number in range(max(last, storing_round + 1))
    ]
    return sweeps, row_stores


@dataclass(frozen=True)
class Team:
    """Who shares a row: the lanes of a vector, the items of a work group, or one worker alone."""

    size: int = 1
    # Statements that leave every member with the whole row's result in the given variable.
    pool: Callable[[Body, Node, str], list[str]] = lambda body, node, variable: []
    walk: Callable[[Loop, str, str, list[str]], str] | None = None  # If not the body's own.
    leader: tuple[str, ...] = ()  # The conditions that pick one member to store a row's result.
    compensates: bool = True  # A member with only about a block of terms has no need to.
    # The tuned schedules add statements to each step of a sweep, and wrap the whole of it.
    extend: Callable[[Sweep], list[str]] = lambda sweep: []
    wrap: Callable[[Sweep, list[str]], list[str]] = lambda sweep, lines: lines


def reduce_row(body: Body, team: Team) -> list[str]:
    sweeps, row_stores = plan_sweeps(body.section)
    known: set[Value] = set()
    lines: list[str] = []
    for sweep in sweeps:
        lines += body.hoist(sweep.wanted, known, out_of=body.nest.reduced)
        statements = body.define(sweep.wanted, set(known)) + body.stores(sweep.stores)
        walked = _sweep(body, team, statements + team.extend(sweep), sweep.reductions)
        lines += ["", sweep.heading(body), *team.wrap(sweep, walked)]
        known.update(node.output for node in sweep.reductions)
    lines += body.define([store.value for store in row_stores], known)
    return lines + only_if(team.leader, body.stores(row_stores))


def only_if(conditions: tuple[str, ...], statements: list[str]) -> list[str]:
    test = f"if ({' && '.join(conditions)}) " if conditions else ""
    return [test + statement for statement in statements]


def _sweep(body: Body, team: Team, statements: list[str], reductions: list[Node]) -> list[str]:
    *outer, inner = body.nest.reduced
    before, start_block, end_block, after = [], [], [], []
    for node in reductions:
        name, type, start = body.name(node.output), body.type(node.output), identity(body, node)
        before.append(f"{type} {name} = {start};")
        accumulator = name
        if is_float_sum(node) and team.compensates:
            accumulator = f"{name}_block"
            before.append(f"{type} {name}_lost = {start};")
            start_block.append(f"{type} {accumulator} = {start};")
            end_block.append(f"add_compensated_{type}(&{name}, &{name}_lost, {accumulator});")
        combined = combine(body, node, accumulator, body.counted(node, start))
        statements.append(f"{accumulator} = {combined};")
        after += team.pool(body, node, name)

    walk, (first, stop) = team.walk or body.walk, body.bounds_of(inner)
    if start_block:
        block = [*start_block, walk(inner, "block", "block_stop", statements), *end_block]
        size = str(BLOCK * team.size)
        text = BLOCKED_LOOP.format(start=first, stop=stop, block_size=size, body=block)
    else:
        text = walk(inner, first, stop, statements)
    return [*before, *body.inside(outer, [text]), *after]


def combine(body: Body, reduction: Node, left: str, right: str) -> str:
    return body.apply(lookup(reduction.kind).combiner, reduction.output.type.dtype, left, right)


def identity(body: Body, reduction: Node) -> str:
    start, dtype = lookup(reduction.kind).identity, reduction.output.type.dtype
    assert start is not None
    return f"({body.type(reduction.output)})({literal(start(dtype), dtype)})"


def is_float_sum(reduction: Node) -> bool:
    return reduction.kind == "sum" and reduction.output.type.dtype.kind == "f"


def must_keep_order(reductions: tuple[Node, ...]) -> bool:
    """In another order, the product of 1e30, 1e-30, 1e30, 1e-30 is inf * 0, so NaN."""
    return any(n.kind == "prod" and n.output.type.dtype.kind == "f" for n in reductions)
