"""Schedule a matrix product of any shape: `x @ w`, or `x @ w.T`, and the work that follows it.

The nest has the rows i, the columns j, and the sum p. `in_1` is w. The lesson's tile suits one
shape. Yours must suit a result of only 16 columns, one of only 2 rows, and a large one.

- Registers: a tile has at most 24 vectors of sums. Those are the steps of all the loops of i and j
  that are inside p, with the 16 lanes as one step.
- Waste: a tile at an edge computes all its sums, needed or not. At most a fifth may be wasted.
- Accesses, and cache lines fetched: at most 10% more than the reference. A failure shows the limit.
- A product of about 500 by 1,000 by 500 must make 4 tasks or more, and fit 32 KiB of local memory.
  That is 32.8 kB. A panel takes the size of a whole block of p, even if the sum is shorter.

The counted sizes are small, with j and p multiples of 16. `nest.size("j")` gives a size, and
`traffic_of(nest)` counts as the grader does.

>>> naive = nest_of(np.matmul, (12, 16), (16, 64))
>>> traffic_of(product_schedule(naive)).accesses < 800  # The naive nest makes 25,344.
True
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from random import Random

from minifuser.loops import bind, reorder, split, stage, vectorise
from minifuser.loops.axes import LANES, ceiling_divide, round_up
from minifuser.loops.nest import Nest
from minifuser_course.counting import traffic_of
from minifuser_course.exercise import Case, Exercise
from minifuser_course.schedule_cases import RECIPES, Limit, counted_case, running_case

MOST_SUMS = 24  # AVX-512 has 32 vector registers, and the loads need the rest.


def product_schedule(nest: Nest) -> Nest:
    """The same nest, with a register tile that suits its shape, and a panel."""
    vectors = min(math.ceil(nest.size("j") / 16), 4) or 1
    rows = min(nest.size("i"), 24 // vectors) or 1
    nest = split(split(nest, "i", 16 * rows), "i", rows)
    nest = vectorise(split(nest, "j", 16 * vectors), "j")
    nest = reorder(split(nest, "p", 96), "i1", "j1", "p1", "i2", "p", "i", "j2", "j")
    nest = bind(bind(nest, "i1", "task"), "j1", "task")
    nest = bind(bind(nest, "i", "unrolled"), "j2", "unrolled")
    return stage(nest, "in_1", inside="p1")


def _limits(nest: Nest) -> Iterator[Limit]:
    inside = nest.axes[nest.axes.index(nest.axis("p")) + 1 :]
    rows, columns = (
        math.prod(axis.most_steps or 1 for axis in inside if axis.dimension.name == name)
        for name in "ij"
    )
    yield Limit("vectors of sums in a tile", rows * ceiling_divide(columns, LANES), most=MOST_SUMS)
    computed = round_up(nest.size("i"), rows) * round_up(nest.size("j"), columns)
    tiles = f"sums computed in whole tiles of {rows} rows by {columns} columns"
    yield Limit(tiles, computed, nest.size("i", "j") * 5 // 4)
    own, reference = traffic_of(nest), traffic_of(product_schedule(nest.history[0]))
    yield Limit("accesses", own.accesses, most=reference.accesses * 11 // 10)
    yield Limit("cache lines fetched", own.fetches, most=reference.fetches * 11 // 10)


def _fits(nest: Nest) -> Iterator[Limit]:
    """A panel that is too large for local memory has raised an error by now."""
    yield Limit("tasks", nest.tasks, least=4)


def cases(random: Random) -> Iterator[Case]:
    def text(product: str) -> str:
        return random.choice(["{}", "np.maximum({}, 0)", "{} * 2", "abs({})"]).format(product)

    rows = random.choice([24, 48])
    yield counted_case(text("x @ w"), _limits, x=(rows, 16), w=(16, 16))
    yield counted_case(text("x @ w"), _limits, x=(2, 16), w=(16, 64 * random.randint(1, 3)))
    yield counted_case(text("x @ w.T"), _limits, x=(6 * random.randint(2, 3), 32), w=(64, 32))
    side = random.randint(400, 600)
    yield counted_case(text("x @ w"), _fits, x=(side, 1000), w=(1000, side))
    rows, terms, columns = (random.randint(100, 140) for _ in range(3))
    shapes = {"x": (rows, terms), "w": (terms, columns)}
    yield running_case("product_schedule", random, text("x @ w"), **shapes)


EXERCISE = Exercise(
    "product_schedule",
    16,
    "hard",
    __doc__,
    (
        "Start from the lesson's last schedule. Choose the vectors first, since a narrow result "
        "has room for few. Then give the rows all the registers that are left.",
        "A panel of 1,000 rows does not fit. Split p, and stage inside p1. All the task's tiles "
        "should use one panel before the next is copied, so p1 goes outside the loop over tiles.",
        "Split i twice: i1 picks a task's rows, and i2 a tile of them. One good order is i1, j1, "
        "p1, i2, p, i, j2, j.",
    ),
    product_schedule,
    cases,
    example="matmul",
    tools=(
        *("math", "np", "bind", "reorder", "split", "stage", "vectorise"),
        *("nest_of", "traffic_of"),
    ),
    off_limits=RECIPES,
)
