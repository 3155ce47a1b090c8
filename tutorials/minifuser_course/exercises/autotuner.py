"""Find a good schedule among thousands, when you may try only a few.

`choices` gives the values that each knob may take, in rising order. A *setting* is a dictionary
with one value for each knob. `cost(setting)` says how slow it is, and you may call that `budget`
times. Return the best setting that you can find. Rely neither on the knobs' names nor on their
number. If you want chance, use `Random(0)`, so that your grade is the same on every run.

The grader draws 100 products and CPUs, and its cost is the lesson's model. It knows the best
setting for each. Yours may cost 4% more than that on average. Random search alone is not enough.

>>> choices = {"rows": [*range(1, 17)], "vectors": [1, 2, 3, 4]}
>>> best_setting(choices, lambda s: abs(s["rows"] - 6) + abs(s["vectors"] - 4), 50)
{'rows': 6, 'vectors': 4}
"""

from __future__ import annotations

import itertools
import statistics
from collections.abc import Iterator
from functools import partial
from random import Random

from minifuser.schedules.search import BUDGET, CHOICES, best_setting, is_setting, product_cycles
from minifuser_course.exercise import Case, Exercise, Solution, Wrong
from minifuser_course.exercises.cost_model import drawn_problem, product_case

PROBLEMS = 100  # With so many, luck moves the average by only some tenths of a percent.
MOST_EXCESS = 0.04

Problem = tuple[dict[str, int], dict[str, int]]


def excess(solution: Solution, problem: Problem) -> float:
    """How much more than the best setting the solution's costs, as a share of the best."""
    (sizes, cpu), calls = problem, itertools.count(1)

    def checked(setting: dict[str, int]) -> float:
        if not is_setting(setting, CHOICES):
            raise Wrong(f"a setting from {CHOICES}", repr(setting))
        return product_cycles(sizes, setting, cpu)

    def cost(setting: dict[str, int]) -> float:
        if next(calls) > BUDGET:
            raise Wrong(f"at most {BUDGET} calls of cost", "one more")
        return checked(setting)

    found = solution({name: list(values) for name, values in CHOICES.items()}, cost, BUDGET)
    settings = (dict(zip(CHOICES, x, strict=True)) for x in itertools.product(*CHOICES.values()))
    return checked(found) / min(product_cycles(sizes, each, cpu) for each in settings) - 1


def _check(problems: list[Problem], solution: Solution) -> None:
    excesses = [excess(solution, each) for each in problems]
    if (mean := statistics.mean(excesses)) > MOST_EXCESS:
        sizes, cpu = problems[excesses.index(max(excesses))]
        worst = f"The worst was {max(excesses):.0%} over, for {sizes} on {cpu}."
        raise Wrong(f"at most {MOST_EXCESS:.0%} over the best, on average", f"{mean:.1%}. {worst}")


def cases(random: Random) -> Iterator[Case]:
    problems = [drawn_problem(random, 2000) for _ in range(PROBLEMS)]
    yield Case(f"{PROBLEMS} searches, each with a budget of {BUDGET}", partial(_check, problems))
    yield product_case("autotuner", random)


EXERCISE = Exercise(
    "autotuner",
    18,
    "medium",
    __doc__,
    (
        "Keep a dictionary of the settings that you have tried. Never pay for one twice.",
        "Spend a part of the budget at random, to find a good region. Spend the rest near the best "
        "settings so far.",
        "Changing one knob at a time gets stuck: more vectors may pay only with fewer rows. Move "
        "all the knobs a little at once, and start from any of the best few.",
    ),
    best_setting,
    cases,
    example="matmul",
    tools=("math", "Random"),
)
