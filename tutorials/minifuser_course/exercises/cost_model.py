"""Estimate the cycles that a product takes, without running it.

    sizes      "i" rows, "j" columns, and "p" terms in each sum
    setting    a register tile has "rows" by "vectors" sums, and a vector has 16 columns. A task
               has this many "tiles", one below another.
    cpu        its "cores", and how many vectors its "registers" hold

1. For each term, a tile makes a multiply-add for each of its sums, and a load for each of its rows
   and each of its vectors. A core does 2 multiply-adds and 2 loads in a cycle, at the same time.
   But a sum is ready only after 4 cycles, so no step is faster than that.
2. A tile needs a register for each sum, one for each vector of w, and one for x. Each register
   that is missing adds 2 cycles to every step.
3. For each term, a task takes a step in each of its tiles. It also copies one row of its panel,
   which takes 8 cycles for each vector.
4. A task at the edge of the result takes as long as a full one. The cores take one task each, in
   rounds, and a round with idle cores takes as long as any other.

>>> sizes, cpu = {"i": 100, "j": 64, "p": 10}, {"cores": 2, "registers": 32}
>>> product_cycles(sizes, {"rows": 6, "vectors": 4, "tiles": 8}, cpu)  # 2 * 10 * (8 * 12 + 32)
2560.0
"""

from __future__ import annotations

from collections.abc import Iterator
from random import Random

from minifuser.schedules.search import CHOICES, product_cycles
from minifuser_course.cases import call_case
from minifuser_course.exercise import Case, Exercise
from minifuser_course.schedule_cases import running_case


def drawn_problem(random: Random, most: int) -> tuple[dict[str, int], dict[str, int]]:
    sizes = {name: random.randint(most // 10 + 1, most) for name in "ijp"}
    return sizes, {"cores": random.choice([1, 2, 4, 8]), "registers": random.choice([8, 16, 32])}


def product_case(part: str, random: Random) -> Case:
    rows, terms, columns = (random.randint(20, 90) for _ in range(3))
    return running_case(part, random, "abs(x @ w)", x=(rows, terms), w=(terms, columns))


def cases(random: Random) -> Iterator[Case]:
    for most in [9, 99, 2000] * 50:
        sizes, cpu = drawn_problem(random, most)
        setting = {name: random.choice(values[:most]) for name, values in CHOICES.items()}
        yield call_case(product_cycles, sizes, setting, cpu)
    yield product_case("cost_model", random)


EXERCISE = Exercise(
    "cost_model",
    18,
    "easy",
    __doc__,
    (
        "Work from the inside: one step of a tile, then one task, then the rounds of tasks.",
        "Limits that hold at the same time combine with `max`. Costs that follow one another add.",
        "Round up three times: the tasks down the rows, those across the columns, and the rounds.",
    ),
    product_cycles,
    cases,
    example="matmul",
    tools=("math",),
)
