"""Decide whether a broadcast value is cheaper stored than fused.

In `x + exp(bias)`, the value `exp(bias)` has `size` elements, of `itemsize` bytes and `work`
additions each. Fused, it is computed `uses` times, once for each element of x. Count both ways in
additions, and return True only if storing costs strictly less:

    fusing     each computation beyond the first `size` costs (work - FREE_ADDITIONS), since a
               loop that waits for memory does that many for each element in the meantime
    storing    each byte is written and then read, at ADDITIONS_PER_BYTE each time,
               and one more kernel costs ADDITIONS_PER_LAUNCH

>>> is_cheaper_stored(size=1000, uses=1_000_000, work=16, itemsize=4)
True
>>> is_cheaper_stored(size=1000, uses=1_000_000, work=1, itemsize=4)
False
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from random import Random

from minifuser.passes.costs import (
    ADDITIONS_PER_BYTE,
    ADDITIONS_PER_LAUNCH,
    FREE_ADDITIONS,
    worth_recomputing,
)
from minifuser.passes.profit import is_cheaper_stored
from minifuser_course.cases import kernels, program_case
from minifuser_course.exercise import Case, Exercise, Solution, Wrong


def _storing(size: int, itemsize: int) -> int:
    return 2 * size * itemsize * ADDITIONS_PER_BYTE + ADDITIONS_PER_LAUNCH


def _check(size: int, uses: int, work: int, itemsize: int, solution: Solution) -> None:
    expected = is_cheaper_stored(size, uses, work, itemsize)
    if (got := solution(size, uses, work, itemsize)) != expected:
        fusing, storing = (work - FREE_ADDITIONS) * (uses - size), _storing(size, itemsize)
        raise Wrong(f"{expected}, as fusing costs {fusing:,} and storing {storing:,}", repr(got))


def cases(random: Random) -> Iterator[Case]:
    for _ in range(200):
        size, itemsize = random.randrange(1, 10 ** random.randint(1, 6)), random.choice([1, 4, 8])
        extra_work = random.choice([1, 1, 3, 12, 28])
        # Where the two ways cost the same, any slip in either shows.
        even = size + _storing(size, itemsize) // extra_work
        for uses in (size + 1, even, even + 1, 7 * even):
            for work in (extra_work + FREE_ADDITIONS, 1):
                shown = f"is_cheaper_stored({size=}, {uses=}, {work=}, {itemsize=})"
                yield Case(shown, partial(_check, size, uses, work, itemsize))
    run = partial(program_case, "profit_rule", random, x=(301, 503), bias=(503,))
    yield run("x + np.exp(bias)", kernels(2))
    yield run("x + bias * 2", kernels(1))


EXERCISE = Exercise(
    "profit_rule",
    6,
    "easy",
    __doc__,
    (
        "Write the two costs down as two variables, and compare them.",
        "Stored, the value is still computed `size` times. Only the rest is the price of fusing.",
        "A stored value crosses to memory twice.",
    ),
    is_cheaper_stored,
    cases,
    example="unfused_recomputation",
    tools=("ADDITIONS_PER_BYTE", "ADDITIONS_PER_LAUNCH", "FREE_ADDITIONS"),
    off_limits=(worth_recomputing,),
)
