"""Write the C expression for where an element lies in an array.

Each step is a pair of strings: a loop's index, and the array's stride along that loop. A stride is
a number, or the name of a variable. The position is the sum of each index times its stride.

People read this code. So leave out a term whose stride is "0", which is a broadcast, and leave out
the multiplication where it is "1".

>>> position_of([("i0", "row_stride"), ("i1", "1")])
'i0 * row_stride + i1'
"""

from __future__ import annotations

from collections.abc import Iterator
from random import Random

from minifuser.codegen.indices import position_of
from minifuser_course.cases import (
    call_case,
    program_case,
)
from minifuser_course.exercise import Case, Exercise


def _terms(text: str) -> list[list[str]]:
    """Spaces and the order of terms and factors are free."""
    return sorted(sorted(term.split("*")) for term in str(text).replace(" ", "").split("+"))


def cases(random: Random) -> Iterator[Case]:
    strides = ["0", "0", "1", "10", "21", "-1", "stride_0", "stride_1"]
    for _ in range(200):
        steps = [(f"i{depth}", random.choice(strides)) for depth in range(random.randint(0, 4))]
        yield call_case(position_of, steps, normal=_terms)
    text = "x.transpose(2, 0, 1)[::-2] * y - y.sum()"
    yield program_case("strided_indexing", random, text, x=(3, 19, 5), y=(3, 1))


EXERCISE = Exercise(
    "strided_indexing",
    8,
    "easy",
    __doc__,
    (
        'Make a list of terms, and join it with " + ".',
        "What if no term is left? An array with no axes has one element, and C needs its place.",
        'Compare whole strings: "10" is neither "1" nor "0".',
    ),
    position_of,
    cases,
    needs_device=True,
)
