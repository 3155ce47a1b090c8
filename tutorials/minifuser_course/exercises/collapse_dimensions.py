"""Merge nested loops wherever one loop would visit the same elements in the same order.

The loops come from the outermost to the innermost. Each is a pair: its size, and a tuple with each
operand's stride along it. Return as few as you can, in the same form. Never reorder them.
No loop has size 1.

>>> collapse([(3, (5, 5)), (5, (1, 1))])  # Two contiguous 3x5 arrays.
[(15, (1, 1))]
>>> collapse([(3, (5, 0)), (5, (1, 1))])  # The second is one row, broadcast.
[(3, (5, 0)), (5, (1, 1))]
"""

from __future__ import annotations

from collections.abc import Iterator
from random import Random

from minifuser.ir.types import Shape
from minifuser.loops.naive import collapse
from minifuser_course.cases import (
    call_case,
    program_case,
)
from minifuser_course.exercise import Case, Exercise


def _loops(random: Random) -> list[tuple[int, Shape]]:
    strides = [random.choice([0, 1, 1, 2, -1]) for _ in range(random.randint(1, 3))]
    loops = []
    for size in random.choices([2, 3, 5, 7], k=random.randint(0, 5)):
        loops.append((size, tuple(strides)))
        strides = [random.choice([*[step * size] * 6, step * size + 1, 0, 1]) for step in strides]
    return loops[::-1]


def cases(random: Random) -> Iterator[Case]:
    for _ in range(500):
        yield call_case(collapse, _loops(random), normal=lambda loops: [*map(tuple, loops)])
    text = "(x[:, 1:] * y).sum((2, 3)), x + 1"
    yield program_case("collapse_dimensions", random, f"({text})", x=(2, 4, 5, 7), y=(5, 7))


EXERCISE = Exercise(
    "collapse_dimensions",
    8,
    "medium",
    __doc__,
    (
        "After the inner loop's last step, where would one more step take an operand?",
        "Two loops merge if each operand's outer stride is its inner stride times the inner size.",
        "The merged loop has the product of the sizes and the inner strides. It may merge again.",
    ),
    collapse,
    cases,
)
