"""Write the derivative rule for division.

Given `y = a / b`, and the gradient `g` of the loss with respect to y, return the gradients with
respect to a and b. All four are `Var`s, whose operators add nodes to the graph; NumPy's functions
do not work on them. Do not worry about broadcasting: that is undone afterwards.

>>> options = mf.Options(replace={"derivative_rule": divide_rule})
>>> gradients = mf.jit(mf.grad(lambda a, b: a / b, (0, 1)), options=options)
>>> [float(each) for each in gradients(np.float32(6), np.float32(2))]
[0.5, -1.5]
"""

from __future__ import annotations

from collections.abc import Iterator
from random import Random

import numpy as np

from minifuser.autodiff.derivatives import divide_rule
from minifuser_course.cases import gradient_case, numbers
from minifuser_course.exercise import Case, Exercise
from minifuser_course.random_programs import random_shape


def cases(random: Random) -> Iterator[Case]:
    rows, columns = random_shape(random, 2)
    for left, right in [((), ()), ((3,), (3,)), ((rows, columns), (columns,))]:
        a, g = numbers(random, left), numbers(random, left)
        b = np.asarray(numbers(random, right) + np.float32(5))
        if left:  # With a = 0, `y * y / a` is no way to write `y / b`. And b may be negative.
            a.flat[0], b[1] = 0, -b[1]
        d_b = (-g * a / b**2).sum(tuple(range(len(left) - len(right))))
        yield gradient_case("derivative_rule", "a / b", g, (g / b, d_b), a=a, b=b)


EXERCISE = Exercise(
    "derivative_rule",
    14,
    "easy",
    __doc__,
    (
        "By the chain rule, each gradient is g times the slope of y in that operand.",
        "The slope of a / b in b is negative.",
        "You are given y, which can spare you an operation.",
    ),
    divide_rule,
    cases,
    example="training_step",
    tools=("np", "mf"),
)
