"""Give a gradient the shape of an operand that was broadcast.

An element that was used many times gets the sum of the gradients of all its uses. `g` is a `Var`
with the broadcast shape, `g.shape`. Return one with `shape`. It is no array, but it has:

    g.sum(axes=[0, 2])      sums over these axes, given in rising order, and keeps each with size 1
    g.reshape(shape=(5,))

>>> options = mf.Options(replace={"undo_broadcast": undo_broadcast})
>>> loss = lambda bias: (np.ones((4, 3), np.float32) + bias).sum()
>>> mf.jit(mf.grad(loss), options=options)(np.zeros(3, np.float32)).tolist()
[4.0, 4.0, 4.0]
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from random import Random

import numpy as np

from minifuser.autodiff.derivatives import undo_broadcast
from minifuser_course.cases import gradient_case, numbers
from minifuser_course.exercise import Case, Exercise


def cases(random: Random) -> Iterator[Case]:
    for _ in range(60):
        whole = tuple(random.choices([1, 2, 3, 3, 5], k=random.randint(1, 4)))
        shape = tuple(random.choice([size, 1]) for size in whole[random.randint(0, len(whole)) :])
        g, expected = numbers(random, whole), np.zeros(math.prod(shape), np.float32)
        np.add.at(expected, np.broadcast_to(np.arange(expected.size).reshape(shape), whole), g)
        text, a = f"a + np.ones({whole}, 'f4')", numbers(random, shape)
        yield gradient_case("undo_broadcast", text, g, (expected.reshape(shape),), a=a)


EXERCISE = Exercise(
    "undo_broadcast",
    14,
    "medium",
    __doc__,
    (
        "Broadcasting does two things: it adds axes on the left, and it stretches those of size 1.",
        "Pad `shape` with ones on the left, and compare it with `g.shape` axis by axis.",
        "Sum over the axes that differ, and then reshape to drop the added ones.",
    ),
    undo_broadcast,
    cases,
    example="training_step",
    tools=("np", "mf"),
)
