"""Add up the numbers of a work group in a tree, for any number of workers.

Each worker has put a number in its slot of local memory. Return a list of rounds, each a pair
`(active, gap)`. A round runs this, and then all the workers wait at a barrier:

    if (worker < active) slots[worker] += slots[worker + gap];

At the end, slot 0 must hold the sum, with each number in it once. No worker may go past the last
slot, and no round may have a race. Use the fewest rounds that are possible. The lesson's tree works
only for a power of two.

>>> tree_rounds(8)
[(4, 4), (2, 2), (1, 1)]
>>> len(tree_rounds(5))
3
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from random import Random

from minifuser.schedules.given_tree import tree_rounds
from minifuser_course.exercise import Case, Exercise, Solution, Wrong
from minifuser_course.schedule_cases import running_case


def _is_round(pair: object) -> bool:
    match pair:
        case int(active), int(gap):
            return active >= 0 and gap >= 0
    return False


def _check(workers: int, solution: Solution) -> None:
    rounds = solution(workers)
    if not isinstance(rounds, list) or not all(map(_is_round, rounds)):
        raise Wrong("a list of pairs of whole numbers, none of them negative", repr(rounds))
    if len(rounds) > (fewest := (workers - 1).bit_length()):
        raise Wrong(f"{fewest} round(s)", repr(rounds))
    slots = [[worker] for worker in range(workers)]  # Whose numbers each slot has summed.
    for active, gap in rounds:
        where = f"in the round {(active, gap)} of {rounds}"
        if active and active + gap > workers:
            raise Wrong(f"slots 0 to {workers - 1}", f"slot {active - 1 + gap}, {where}")
        if 0 < gap < active:
            raise Wrong(
                "no race", f"worker 0 reads slot {gap} while worker {gap} writes it, {where}"
            )
        slots[:active] = [slots[worker] + slots[worker + gap] for worker in range(active)]
    if sorted(slots[0]) != list(range(workers)):
        raise Wrong("each worker's number once", f"those of {sorted(slots[0])}, from {rounds}")


def cases(random: Random) -> Iterator[Case]:
    for workers in (*range(1, 10), *random.sample(range(10, 1025), 40)):
        yield Case(f"tree_rounds({workers})", partial(_check, workers))
    shape = (random.randint(2, 9), random.randint(300, 900))
    yield running_case("tree_reduction", random, "x.sum(1)", x=shape)


EXERCISE = Exercise(
    "tree_reduction",
    17,
    "easy",
    __doc__,
    (
        "Keep a count of the slots that still matter. A round can halve it, but no more.",
        "With 5 slots, one has no partner in the first round. It still matters afterwards.",
        "Round the gap up. The workers that add are then the count less the gap, so none of them "
        "writes a slot that another reads.",
    ),
    tree_rounds,
    cases,
    example="softmax --skip fuse",
)
