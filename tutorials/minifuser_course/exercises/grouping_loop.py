"""Write the fuser's main loop.

`tiers` is a list of lists of pairs of ops: vertical fusions first, and then horizontal ones.
`try_merge(pair)` merges the groups of the two ops if it may, and says whether it did. A merge can
remove the objection to another, so a pair that was refused may be allowed later.

Go on until no pair in any tier can merge. The earlier tiers hold the better merges, so turn to a
tier only when nothing in those before it can merge.

>>> merged = []
>>> def try_merge(pair):  # "late" is refused until "early" has merged.
...     may = pair not in merged and (pair != "late" or "early" in merged)
...     merged.extend([pair] * may)
...     return may
>>> grow_groups([["late", "early"], ["horizontal"]], try_merge)
>>> merged
['early', 'late', 'horizontal']
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from random import Random

from minifuser.passes.fuse import grow_groups
from minifuser_course.cases import kernels, program_case
from minifuser_course.exercise import Case, Exercise, Solution, Wrong


def _check(tiers: list[list[str]], waits_for: dict[str, str], solution: Solution) -> None:
    merged: list[str] = []
    tier_of = {pair: number for number, tier in enumerate(tiers) for pair in tier}
    budget = iter(range(10_000))

    def ready() -> list[str]:
        return [p for p in tier_of if p not in merged and waits_for.get(p) in (None, *merged)]

    def try_merge(pair: str) -> bool:
        if next(budget, None) is None:
            raise Wrong("the loop ends", f"it goes on and on, after merging {merged}")
        if pair not in ready():
            return False
        is_new_turn = not merged or tier_of[merged[-1]] != tier_of[pair]
        if is_new_turn and tier_of[ready()[0]] < tier_of[pair]:
            raise Wrong(f"{ready()[0]} merges first", f"{pair} merged, after {merged}")
        merged.append(pair)
        return True

    solution([list(tier) for tier in tiers], try_merge)
    if ready():
        raise Wrong(f"{ready()[0]} merges too", f"the loop ended after merging {merged}")


def cases(random: Random) -> Iterator[Case]:
    for _ in range(300):
        pairs = list("abcdefgh"[: random.randint(1, 8)])
        cuts = sorted(random.choices(range(len(pairs) + 1), k=random.randint(0, 2)))
        tiers = [pairs[a:b] for a, b in zip([0, *cuts], [*cuts, len(pairs)], strict=True)]
        waits_for = {pair: random.choice(pairs) for pair in pairs if random.random() < 0.5}
        rules = "".join(f"; {pair} may merge only after {w}" for pair, w in waits_for.items())
        yield Case(f"the tiers {tiers}{rules}", partial(_check, tiers, waits_for))
    text = "np.tanh(x * y) + x, np.exp(x) / np.exp(x).sum(1, keepdims=True)"
    yield program_case("grouping_loop", random, f"({text})", kernels(1), x=(3, 7), y=(3, 7))


EXERCISE = Exercise(
    "grouping_loop",
    6,
    "medium",
    __doc__,
    (
        "Write a helper that tries every pair of one tier, and says if any merged.",
        "After a tier has merged something, the tiers before it may have work again.",
        "Keep the number of a tier. Go back to 0 after a merge, and on by 1 after none.",
    ),
    grow_groups,
    cases,
)
