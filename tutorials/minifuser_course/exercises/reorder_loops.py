"""Write the heart of `reorder`: change the order of some loops, if that is legal.

`names` has all the loops, from the outermost. Those in `moved` share the places that they held, in
the order of `moved`. Every other loop keeps its place. Return a new list.

The loops of one dimension, such as i2, i1 and i, must keep the order that they have in `names`,
since each starts from the index of the one around it. If they would not, raise ValueError. The
numbers do not tell you that order: splitting i1 gives i2, i1, i, and splitting i gives i1, i2, i.

>>> reorder_loops(["i1", "i", "j1", "j"], ["j1", "i"])
['i1', 'j1', 'i', 'j']
>>> reorder_loops(["i", "j", "p"], ["p", "i"])
['p', 'j', 'i']
"""

from __future__ import annotations

from collections.abc import Iterator
from random import Random

from minifuser.loops.orders import reorder_loops
from minifuser_course.cases import call_case
from minifuser_course.exercise import Case, Exercise
from minifuser_course.exercises.split_loop import drawn_loops
from minifuser_course.schedule_cases import running_case


def cases(random: Random) -> Iterator[Case]:
    for splits in [0, 1, 2, 3, 4] * 60:
        names = [name for name, _ in drawn_loops(random, splits)]
        moved = random.sample(names, random.randint(1, min(len(names), 4)))
        yield call_case(reorder_loops, names, moved)
    side = random.randint(370, 400)  # Large enough for the compiler to tile it.
    yield running_case("reorder_loops", random, "a + b.T", a=(side, side), b=(side, side))


EXERCISE = Exercise(
    "reorder_loops",
    15,
    "easy",
    __doc__,
    (
        "Walk along `names`. At each loop that is in `moved`, take the next name of `moved`.",
        "A loop that moves may pass one that does not. So test the whole new order, not `moved`.",
        "For each dimension, list its loops in the old order and in the new. The lists must match.",
    ),
    reorder_loops,
    cases,
    example="attention",
)
