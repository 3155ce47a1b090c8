"""A kernel for `x.sum(1)` whose workers add up their parts in a tree that the user gives.

It is used only when `Options.replace` has a `tree_reduction`.
"""

from __future__ import annotations

from minifuser.loops.nest import Nest, Step
from minifuser.loops.transformations import bind, split
from minifuser.parts import part
from minifuser.schedules.plain import workers_for
from minifuser.schedules.variant import Choice, Variant

TREE_PART = "tree_reduction"
_BARRIER = "barrier(CLK_LOCAL_MEM_FENCE);"


@part(TREE_PART)
def tree_rounds(workers: int) -> list[tuple[int, int]]:
    """For each round: how many workers add, and how far away the slot that each one reads is."""
    rounds, live = [], workers
    while live > 1:
        gap = (live + 1) // 2
        rounds.append((live - gap, gap))
        live = gap
    return rounds


def is_plain_sum(nest: Nest) -> bool:
    """Whether a reduction of a matrix only adds up the rows of one array."""
    kinds = [each.kind for each in nest.operations]
    is_sum = kinds == ["load", "sum"] and nest.operations[0].dtype == nest.operations[1].dtype
    return is_sum and len(nest.stores) == 1 and nest.reduces_innermost


def with_given_tree(nest: Nest) -> Choice:
    (load,), (store,), workers = nest.loads, nest.stores, workers_for(nest)
    row = f"{nest.value(load.start)} + task * {nest.stride(load, 'i')}"
    result = f"{nest.value(store.start)} + task * {nest.stride(store, 'i')}"
    lines = [
        f"__local float slots[{workers}];",
        "float part = 0;",
        f"for (long r = worker; r < {nest.size('r')}; r += {workers})",
        f"    part += {load.array}[{row} + r * {nest.stride(load, 'r')}];",
        "slots[worker] = part;",
        _BARRIER,
    ]
    for active, gap in tree_rounds(workers):
        lines += [f"if (worker < {active:d}) slots[worker] += slots[worker + {gap:d}];", _BARRIER]
    lines.append(f"if (worker == 0) {store.array}[{result}] = slots[0];")

    reason = f"A replacement for {TREE_PART} gave the rounds of its tree."
    shared = bind(split(bind(nest, "i", "task"), "r", workers), "r", "worker")
    given = shared.changed(verbatim="\n".join(lines), last_step=Step("given", reason, (), nest))
    return given, Variant("given", reason)
