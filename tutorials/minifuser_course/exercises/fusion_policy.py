"""The capstone: a better fusion policy than the compiler's own.

One merge can rule out another, so the order in which the fuser tries them decides what gets stored.
You get every `Pair`, in the order of the program. Return lists of them, as the tiers of the
grouping_loop exercise. A pair that you leave out is never tried. The fuser still checks each merge,
so a policy can be slow, but never wrong.

    pair.one, pair.other    two nodes, each with .kind, .inputs and .output
    pair.value              what `other` reads from `one`; or what both read
    pair.are_siblings       whether both read it, which makes it a horizontal fusion

Your score is the bytes that a set of programs moves, with each kernel counted as 250 kB more.
`minifuser course check . fusion_policy` lists the programs and their scores. You earn the share of
the way from the compiler's policy to the reference that you go, and pass at 90%. It is possible to
go further than all the way.

>>> isinstance(better_order([]), list)
True
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from random import Random

import numpy as np

import minifuser as mf
from minifuser.compile import compile_graph
from minifuser.ir import Node, Value
from minifuser.passes.costs import ADDITIONS_PER_BYTE, ADDITIONS_PER_LAUNCH
from minifuser.passes.fuse import Pair, order_merges
from minifuser.passes.options import Target
from minifuser_course.cases import function_of, program_case
from minifuser_course.exercise import Case, Exercise, Solution
from minifuser_course.tools import is_reduction

BYTES_PER_KERNEL = ADDITIONS_PER_LAUNCH // ADDITIONS_PER_BYTE
SHAPE = (301, 503)
PROGRAMS = (
    "(x * x, x + y, y - 1)",
    "(x.sum(1), (x * x).sum(1), x.max(1))",
    "(y * x.sum(1)[:, None]).sum(0)",
    "(np.tanh(y / abs(x).max(0)).max(1), y.min(1))",
    "(x / x.sum(1)[:, None] + y.max(0), y.min(0))",
    "((x - x.mean(0)) * (y - y.mean(0))).sum(1)",
    "(x > x.mean(1)[:, None]).sum(0, 'f4')",
    "np.where(x + y > (x * y).max(1)[:, None], z, 0).sum(0)",
    "np.where((x > x.mean(1)[:, None]) & (y > y.mean(1)[:, None]), z, -z).max(0)",
    "((x * y * z > (x + y + z).mean(1)[:, None]) * np.float32(2)).sum(0)",
    "(np.rint(x / abs(x + y).max(1)[:, None] * 99 - y).astype('i1') * z).sum(0)",
    "((x + x.max(1)[:, None]) * (y + y.max(1)[:, None]) * (z + z.max(1)[:, None])).sum(0)",
)


def better_order(pairs: list[Pair]) -> list[list[Pair]]:
    """The pairs to try, in tiers."""
    group_of = {node: frozenset([node]) for pair in pairs for node in (pair.one, pair.other)}
    order: list[Pair] = []
    while True:  # Play the merges through, each time joining the groups that share the most.
        shared: dict[frozenset[frozenset[Node]], dict[Value, Pair]] = defaultdict(dict)
        for pair in pairs:
            groups = frozenset((group_of[pair.one], group_of[pair.other]))
            axes = {n.attributes["axes"] for group in groups for n in group if is_reduction(n)}
            if len(groups) == 2 and len(axes) <= 1:
                shared[groups].setdefault(pair.value, pair)
        if not shared:
            return [order, pairs]
        best = max(shared, key=lambda groups: sum(map(_bytes_saved, shared[groups].values())))
        order += shared[best].values()
        merged = frozenset().union(*best)
        group_of |= dict.fromkeys(merged, merged)


def _bytes_saved(pair: Pair) -> int:
    return pair.value.type.nbytes * (1 if pair.are_siblings else 2)


def _results(policy: Solution) -> list[tuple[int, int]]:
    """Kernels and bytes for each program, on a device that is the same for everyone."""
    arrays = np.empty((3, *SHAPE), np.float32)
    options, results = mf.Options(replace={"fusion_policy": policy}), []
    for text in PROGRAMS:
        graph = mf.explain(function_of(text, *"xyz"), *arrays).steps[0].graph
        last = compile_graph(text, graph, Target(), options, {}).steps[-1]
        results.append((last.kernel_count, last.bytes_moved))
    return results


def _total(results: list[tuple[int, int]]) -> int:
    return sum(count * BYTES_PER_KERNEL + moved for count, moved in results)


def score(solution: Solution) -> tuple[float, str]:
    policies = {"the compiler": order_merges, "the reference": better_order, "yours": solution}
    results = {name: _results(policy) for name, policy in policies.items()}
    lines = ["".join(f"{name:>15}" for name in results), "  kernels    MB" * len(results)]
    for at, text in enumerate(PROGRAMS):
        cells = (f"{each[at][0]:>9} {each[at][1] / 1e6:5.2f}" for each in results.values())
        lines.append(f"{''.join(cells)}   {text}")
    start, reference, own = totals = [*map(_total, results.values())]
    lines.append("".join(f"{total / 1e6:15.2f}" for total in totals) + "   the score")
    share = max((start - own) / (start - reference), 0)
    lines.append(f"x, y and z are f32{list(SHAPE)}. You went {share:.0%} of the way.")
    return 1 if share >= 0.9 else share, "\n".join(lines)


def cases(random: Random) -> Iterator[Case]:
    for text in PROGRAMS[2:5]:
        yield program_case("fusion_policy", random, text, x=(7, 19), y=(7, 19))


EXERCISE = Exercise(
    "fusion_policy",
    13,
    "capstone",
    __doc__,
    (
        "Start with `return [pairs]`. Put a program that scores badly in a file, as `def f(x, y)`, "
        "and run: minifuser explain mine.py:f 'f32[301,503]' 'f32[301,503]' --course .",
        "Where a chain of ops joins two reductions that cannot merge, the pair that is tried last "
        "is refused, and its value stored. Which would be cheapest? See `pair.value.type.nbytes`.",
        "A cut may also make both sides read the same inputs. Play the merges through yourself, "
        "and weigh all that two whole groups share, not one pair.",
    ),
    better_order,
    cases,
    example="kmeans_step",
    tools=("is_reduction",),
    off_limits=(order_merges,),
    score=score,
)
