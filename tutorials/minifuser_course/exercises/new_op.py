"""Write the record of a new op: `np.heaviside(a, b)`, the step function.

It is 0 where a < 0, 1 where a > 0, and b where a == 0. Where a is NaN, it is NaN.

`elementwise_op(name, numpy_function, f="...")` makes the record, with `f` as its OpenCL for floats.
There, $a and $b are the operands and $T is their type, which may be a vector such as float16. So
write a number as ($T)1, and choose with `condition ? x : y`, which works on each lane.

>>> heaviside_op().name
'heaviside'
>>> float(heaviside_op().numpy(0.0, 0.5))
0.5
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from random import Random

import numpy as np

from minifuser.ops.elementwise import elementwise_op
from minifuser.ops.record import Op
from minifuser.ops.table import OPS
from minifuser_course.cases import (
    kernels,
    program_case,
)
from minifuser_course.exercise import Case, Exercise, Solution, Wrong


def heaviside_op() -> Op:
    """The record of the op "heaviside"."""
    opencl = "$a < ($T)0 ? ($T)0 : $a > ($T)0 ? ($T)1 : $a == ($T)0 ? $b : $a"
    return elementwise_op("heaviside", np.heaviside, f=opencl)


def _check_record(solution: Solution) -> None:
    op = solution()
    if not isinstance(op, Op) or (op.name, op.arity) != ("heaviside", 2):
        raise Wrong("the record of an op called heaviside, with two operands", op)
    if op.opencl.get("f") is OPS["heaviside"].opencl["f"]:
        raise Wrong("OpenCL of your own", "the compiler's own record")


def cases(random: Random) -> Iterator[Case]:
    yield Case("heaviside_op()", _check_record)
    run = partial(program_case, "heaviside", random, then=kernels(1))
    for a in (2.5, -2.5, 0.0, -0.0, 1e-30, -1e-30, np.inf, -np.inf, np.nan):
        case = run("np.heaviside(a, b)", a=np.full(1, a, np.float32), b=(1,))
        yield replace(case, shown=f"np.heaviside(a, b), with a = {a}")
    for b in (np.inf, np.nan):  # `(a > 0) + (a == 0) * b` is NaN for these, whatever a is.
        case = run(
            "np.heaviside(a, b)", a=np.array([-1, 0, 1], np.float32), b=np.full(3, b, np.float32)
        )
        yield replace(case, shown=f"np.heaviside(a, b), with a = [-1, 0, 1] and b = {b}")
    yield run("np.heaviside(np.rint(x), y) * x + y", x=(7, 19), y=(19,))


EXERCISE = Exercise(
    "new_op",
    3,
    "easy",
    __doc__,
    (
        "There are four cases, so three nested `? :` will do.",
        "Every comparison with NaN is false. What is left when <, > and == have all failed?",
        'It starts elementwise_op("heaviside", np.heaviside, f="$a < ($T)0 ? ($T)0 : ...").',
    ),
    heaviside_op,
    cases,
    example="step_function",
    tools=("np", "elementwise_op"),
    replaces="heaviside",
    needs_device=True,
)
