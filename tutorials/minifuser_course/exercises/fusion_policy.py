"""The capstone: a better fusion policy than the compiler's own.

One merge can rule out another, so the order in which the fuser tries them decides what gets stored.
You get every `Pair`, in the order of the program. Return lists of them, as the tiers of the
grouping_loop exercise. A pair that you leave out is never tried. The fuser still checks each merge,
so a policy can be slow, but never wrong.

    pair.one, pair.other    two nodes, each with .kind, .inputs and .output
    pair.value              what `other` reads from `one`; or, for siblings, what both read
    pair.are_siblings

Your score is the bytes that a set of programs moves, with each kernel counted as 250 kB more.
`minifuser course check . fusion_policy` lists the programs and their scores. You earn the share of
the way from the order of the program to the reference policy that you go, and pass at 90%. It is
possible to go further than all the way.

>>> isinstance(better_order([]), list)
True
"""

from __future__ import annotations

from collections.abc import Iterator
from random import Random

import numpy as np

import minifuser as mf
from minifuser.passes.costs import ADDITIONS_PER_BYTE, ADDITIONS_PER_LAUNCH
from minifuser.passes.fuse import Pair, order_merges
from minifuser.passes.options import Target
from minifuser.runtime.compilation import compile_graph
from minifuser_course.cases import (
    function_of,
    program_case,
)
from minifuser_course.exercise import Case, Exercise, Solution

BYTES_PER_KERNEL = ADDITIONS_PER_LAUNCH // ADDITIONS_PER_BYTE
SHAPE = (301, 503)
PROGRAMS = (
    "(x * x, x + y, y - 1)",
    "(x.sum(1), (x * x).sum(1), x.max(1))",
    "(x > x.mean(1)[:, None]).sum(0)",
    "np.where(x > x.max(1)[:, None] / 2, np.float32(1), -1).sum(0)",
    "(y * x.sum(1)[:, None]).sum(0)",
    "((x - x.mean(0)) * (y - y.mean(0))).sum(1)",
    "(np.tanh(y / abs(x).max(0)).max(1), y.min(1))",
    "(x / x.sum(1)[:, None] + y.max(0), y.min(0))",
)


def better_order(pairs: list[Pair]) -> list[list[Pair]]:
    """The pairs to try, in tiers."""
    return [sorted(pairs, key=lambda pair: -pair.value.type.nbytes + pair.are_siblings)]


def _in_program_order(pairs: list[Pair]) -> list[list[Pair]]:
    return [[pair for pair in pairs if not pair.are_siblings]]


def _results(policy: Solution) -> list[tuple[int, int]]:
    """Kernels and bytes for each program, on a device that is the same for everyone."""
    x, y = np.empty((2, *SHAPE), np.float32)
    options, results = mf.Options(replace={"fusion_policy": policy}), []
    for text in PROGRAMS:
        graph = mf.explain(function_of(text, "x", "y"), x, y).steps[0].graph
        last = compile_graph(text, graph, Target(), options, {}).steps[-1]
        results.append((last.kernel_count, last.bytes_moved))
    return results


def _total(results: list[tuple[int, int]]) -> int:
    return sum(count * BYTES_PER_KERNEL + moved for count, moved in results)


def score(solution: Solution) -> tuple[float, str]:
    policies = {"program order": _in_program_order, "the compiler": order_merges}
    policies |= {"the reference": better_order, "yours": solution}
    results = {name: _results(policy) for name, policy in policies.items()}
    lines = [f"Kernels and MB moved, with x and y of shape {SHAPE}:"]
    lines.append("".join(f"{name:>15}" for name in results))
    for at, text in enumerate(PROGRAMS):
        cells = (f"{each[at][0]:>9} {each[at][1] / 1e6:5.2f}" for each in results.values())
        lines.append(f"{''.join(cells)}   {text}")
    start, _, reference, own = totals = [*map(_total, results.values())]
    lines.append("".join(f"{total / 1e6:15.2f}" for total in totals) + "   the score")
    share = (start - own) / (start - reference)
    lines.append(f"You went {share:.0%} of the way.")
    return 1 if share >= 0.9 else max(share, 0), "\n".join(lines)


def cases(random: Random) -> Iterator[Case]:
    for text in PROGRAMS[3:5]:
        yield program_case("fusion_policy", random, text, x=(7, 19), y=(7, 19))


EXERCISE = Exercise(
    "fusion_policy",
    13,
    "capstone",
    __doc__,
    (
        "Start with `return [pairs]`, and run `minifuser explain` on a program that scores badly.",
        "Where a chain of ops joins two reductions that cannot merge, some value has to be stored. "
        "Which is it now, and which would be cheapest?",
        "The pair that is tried last is the one refused. `pair.value.type.nbytes` is its cost.",
    ),
    better_order,
    cases,
    tools=("is_reduction",),
    off_limits=(order_merges,),
    score=score,
)
