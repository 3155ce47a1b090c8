"""Write the heart of `split`: put a new loop around an old one.

A nest's loops come as a list of names and steps, from the outermost. A loop runs from the index of
the loop of its own dimension that is next outside it, up to that loop's next index.

    [("i", 1)]                 for i in range(size)
    [("i1", 64), ("i", 1)]     for i1 in range(0, size, 64): for i in range(i1, i1 + 64)

Return a new list, in which the loop called `name` takes only `factor` steps at a time. The new loop
stands directly around it. Its name is the dimension's, and then the number of loops that this
dimension had before. A dimension's name has no digits, and may have several letters.

>>> split_loop([("i", 1), ("j", 1)], "j", 16)
[('i', 1), ('j1', 16), ('j', 1)]
>>> split_loop([("i1", 16), ("i", 1)], "i1", 4)
[('i2', 64), ('i1', 16), ('i', 1)]
"""

from __future__ import annotations

from collections.abc import Iterator
from random import Random

from minifuser.loops.orders import split_loop
from minifuser_course.cases import call_case
from minifuser_course.exercise import Case, Exercise
from minifuser_course.schedule_cases import running_case


def drawn_loops(random: Random, splits: int) -> list[tuple[str, int]]:
    names = random.choice([["i"], ["i", "j"], ["i", "j", "p"], ["i", "r", "rr"], ["i_j", "r"]])
    loops = [(name, 1) for name in names]
    for _ in range(splits):
        loops = split_loop(loops, random.choice(loops)[0], random.randint(2, 9))
    return loops


def cases(random: Random) -> Iterator[Case]:
    for splits in [0, 1, 2, 3, 5] * 20:
        loops = drawn_loops(random, splits)
        yield call_case(split_loop, loops, random.choice(loops)[0], random.randint(2, 32))
    yield running_case("split_loop", random, "x * x + 1", x=(random.randint(5000, 9000),))


EXERCISE = Exercise(
    "split_loop",
    15,
    "easy",
    __doc__,
    (
        "The old loop does not change. Only the new loop around it limits its steps.",
        "If the old loop's step is 16 and it is to take 4 steps, how far does the new loop move?",
        '`name.rstrip("0123456789")` is the dimension. Compare whole dimensions: r is not rr.',
    ),
    split_loop,
    cases,
    example="relu_tanh",
)
