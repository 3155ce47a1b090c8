"""The inside of a reducing kernel, for both schedules.

Softmax needs a row's maximum before it can sum the exponentials, and that sum before it can
divide. So the kernel sweeps the row once for each *round* of reductions, and once more to store.
The row comes from memory once: the later sweeps find it in the cache.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from minifuser.codegen.spelling import literal
from minifuser.codegen.statements import Body
from minifuser.codegen.template import CodeTemplate
from minifuser.ir import Node, Value
from minifuser.ops.table import lookup

# A float sum adds this many terms plainly, as NumPy does at the bottom of its pairwise summation,
# and then adds that block to the total with compensation.
BLOCK = 16

_LOOP = CodeTemplate("""\
for (long $index = $first; $index < $stop; $index += $step) {
    $body
}""")

_BLOCKED_LOOP = CodeTemplate("""\
for (long block = 0; block < $size; block += $block_size) {
    const long stop = min(block + $block_size, $size);
    $start_block
    $loop
    $end_block
}""")


@dataclass(frozen=True)
class Team:
    """Who shares a row: the lanes of a vector, the items of a work group, or one worker alone."""

    size: int = 1
    first: str = "0"  # Where this worker starts in the row.
    in_lanes: bool = False
    # Statements that leave every member with the whole row's result in the given variable.
    pool: Callable[[Body, Node, str], list[str]] = lambda body, node, variable: []
    # Wraps a store so that one member does it.
    leader_only: str = "$store"


def reduce_row(body: Body, team: Team) -> list[str]:
    section = body.section
    varying = body.varying(body.nest.reduced)
    rounds = _rounds(body)
    last = max(rounds.values())
    row_shape = section.reductions[0].output.type.shape
    element_stores = [store for store in section.stores if store.value.type.shape != row_shape]
    # If no stored element needs the last round's result, that round can store as it goes.
    storing_round = max([last - 1, *(rounds[store.value] for store in element_stores)])

    known: set[Value] = set()
    lines: list[str] = []
    for number in range(last + 1):
        ready = [value for value in body.values if rounds[value] == number and value not in varying]
        lines += body.define(ready, known)
        reductions = [node for node in section.reductions if rounds[node.output] == number + 1]
        stores = element_stores if number == storing_round else []
        if reductions or stores:
            wanted = [*(node.inputs[0] for node in reductions), *(store.value for store in stores)]
            statements = body.define(wanted, set(known)) + [body.store(store) for store in stores]
            names = " and ".join(body.name(node.output) for node in reductions)
            lines += ["", f"// Sweep the row {f'for {names}' if names else 'to store it'}."]
            lines += _sweep(body, team, statements, reductions)
            known.update(node.output for node in reductions)

    for store in section.stores:
        if store not in element_stores:
            statement = body.store(store, lanes="1" if team.in_lanes else "lanes")
            lines.append(CodeTemplate(team.leader_only).format(store=statement))
    return lines


def _rounds(body: Body) -> dict[Value, int]:
    """For each value, how many rounds must finish before it can be computed."""
    rounds = dict.fromkeys(body.section.loads, 0)
    for node in body.section.nodes:
        before = max((rounds[value] for value in node.inputs), default=0)
        rounds[node.output] = before + (node in body.section.reductions)
    return rounds


def _sweep(body: Body, team: Team, statements: list[str], reductions: list[Node]) -> list[str]:
    before, start_block, end_block, after = [], [], [], []
    for node in reductions:
        name, type, start = body.name(node.output), body.type(node.output), _identity(body, node)
        before.append(f"{type} {name} = {start};")
        accumulator = name
        if node.kind == "sum" and node.output.type.dtype.kind == "f":
            accumulator = f"{name}_block"
            before.append(f"{type} {name}_lost = {start};")
            start_block.append(f"{type} {accumulator} = {start};")
            end_block.append(f"add_compensated_{type}(&{name}, &{name}_lost, {accumulator});")
        term = body.name(node.inputs[0])
        if team.in_lanes:
            term = f"first_lanes_{type}({term}, lanes, {start})"
        statements.append(f"{accumulator} = {combine(body, node, accumulator, term)};")
        after += team.pool(body, node, name)
    return [*before, _loops(body, team, statements, start_block, end_block), *after]


def _loops(
    body: Body, team: Team, statements: list[str], start_block: list[str], end_block: list[str]
) -> str:
    *outer, inner = body.nest.reduced
    index, size = body.index[inner], body.size(inner)
    first, stop = team.first, size
    if start_block:
        first, stop = f"block + {first}".removesuffix(" + 0"), "stop"
    if team.in_lanes:
        statements = [f"const int lanes = min({stop} - {index}, {team.size}L);", *statements]
    text = _LOOP.format(index=index, first=first, stop=stop, step=str(team.size), body=statements)
    if start_block:
        text = _BLOCKED_LOOP.format(
            size=size,
            block_size=str(BLOCK * team.size),
            start_block=start_block,
            loop=text,
            end_block=end_block,
        )
    for loop in reversed(outer):
        text = _LOOP.format(
            index=body.index[loop], first="0", stop=body.size(loop), step="1", body=text
        )
    return text


def combine(body: Body, reduction: Node, left: str, right: str) -> str:
    return body.apply(lookup(reduction.kind).combiner, reduction.output.type.dtype, left, right)


def _identity(body: Body, node: Node) -> str:
    identity, dtype = lookup(node.kind).identity, node.output.type.dtype
    assert identity is not None
    return f"({body.type(node.output)})({literal(identity(dtype), dtype)})"


def must_keep_order(reductions: tuple[Node, ...]) -> bool:
    """In another order, the product of 1e30, 1e-30, 1e30, 1e-30 is inf * 0, so NaN."""
    return any(n.kind == "prod" and n.output.type.dtype.kind == "f" for n in reductions)
