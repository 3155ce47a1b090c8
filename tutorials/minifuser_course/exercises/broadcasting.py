"""Work out the shape that any number of shapes broadcast to, without NumPy's help.

Line the shapes up at their right ends. On each axis the sizes must be equal, except that a size of
1, or a missing axis, fits any other. If they do not fit, raise ValueError.

>>> broadcast_shape((3, 1), (5,))
(3, 5)
>>> broadcast_shape()
()
"""

from __future__ import annotations

from collections.abc import Iterator
from random import Random

import numpy as np

from minifuser.ops.layouts import broadcast_shape
from minifuser_course.cases import (
    call_case,
    kernels,
    program_case,
)
from minifuser_course.exercise import Case, Exercise


def cases(random: Random) -> Iterator[Case]:
    for _ in range(600):
        sizes, count = [0, 1, 1, 1, 3, 3, 5], random.choice([0, 1, 2, 2, 2, 3, 4])
        shapes = [tuple(random.choices(sizes, k=random.randint(0, 3))) for _ in range(count)]
        yield call_case(broadcast_shape, *shapes)
    text = "np.where(x > 0, y, z) * x"
    yield program_case("broadcasting", random, text, kernels(1), x=(3, 1, 7), y=(5, 1), z=(7,))


EXERCISE = Exercise(
    "broadcasting",
    4,
    "easy",
    __doc__,
    (
        "Pad the shorter shapes with ones on the left. Then each axis is a problem of its own.",
        "The largest size is not always the answer: try (0,) with (1,).",
        "On one axis, take the set of sizes and drop the 1. At most one size may be left.",
    ),
    broadcast_shape,
    cases,
    off_limits=(np.broadcast_shapes,),
)
