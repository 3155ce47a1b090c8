"""Tell whether merging two groups would make a cycle.

`readers(group)` gives the groups that read its results. There is no cycle so far. Merging `first`
and `second` makes one if a path leads from the first to the second through some other group.

A graph may be thousands of groups deep, and have very many paths. So do not recurse, and do not
visit a group twice. Groups can go in sets.

>>> readers = {"a": ["b", "c"], "b": ["c"], "c": []}
>>> has_detour("a", "b", readers.get), has_detour("a", "c", readers.get)
(False, True)
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from random import Random
from typing import Any

from minifuser.passes.legality import has_detour
from minifuser_course.cases import (
    kernels,
    program_case,
)
from minifuser_course.exercise import Case, Exercise, Solution, Wrong


def _case(first: Any, second: Any, readers: dict[Any, list[Any]], shown: str = "") -> Case:
    def check(solution: Solution) -> None:
        budget = iter(range(3 * sum(map(len, readers.values())) + 10))

        def counted(group: Any) -> list[Any]:
            if next(budget, None) is None:
                raise Wrong("a visit or so to each group", "many visits to the same groups")
            return list(readers[group])

        expected = has_detour(first, second, readers.__getitem__)
        if (got := solution(first, second, counted)) != expected:
            raise Wrong(expected, got)

    return Case(f"has_detour({first!r}, {second!r}, readers), with {shown or readers}", check)


def cases(random: Random) -> Iterator[Case]:
    for _ in range(400):
        names = random.sample("abcdefg", random.randint(2, 7))
        edges = [pair for pair in combinations(names, 2) if random.random() < 0.4]
        readers = {name: [to for source, to in edges if source == name] for name in names}
        first, second = sorted(random.sample(names, 2), key=names.index)
        yield _case(first, second, readers)
    chain = {at: [at + 1] * (at < 5000) for at in range(5001)}
    ladder = {at: [at + 1, at + 2] * (at < 60) for at in range(63)}
    for large in (
        _case(0, 5000, chain, "0 read by 1, 1 by 2, and so on to 5000"),
        _case(0, 62, ladder, "each of 0 to 59 read by the next two, and no way to 62"),
    ):
        yield replace(large, is_whole_program=True)
    text = "(lambda a: np.tanh(np.sort(a)) + a)(x * 2 + 1)"
    yield program_case("cycle_check", random, text, kernels(2), x=(3, 7))


EXERCISE = Exercise(
    "cycle_check",
    6,
    "medium",
    __doc__,
    (
        "The direct edge from `first` to `second` is harmless. Where should the search start?",
        "Start from the other readers of `first`, and see if `second` can be reached.",
        "Keep a list of groups to visit, and a set of those that have ever been on it.",
    ),
    has_detour,
    cases,
    example="unfused_cycle",
)
