"""Write the body of a kernel that reduces along rows, such as the whole of softmax.

Return OpenCL statements, as one string, for the work item `task`, which owns one row. Every value
is a `float`. The arrays are `in_0`, ... for `group.inputs`, and `out_0`, ... for `group.outputs`.
`is_reduction(node)` finds the nodes of kind sum, prod, max and min. There may be several, and one
may need another's result. They all reduce the last axis of one shape: that of their operand.

A result has that shape, or one number for each row. For either, and for each input, element `j` of
your row of `n` is at `position(value, shape, f"task * {n} + j")`. `expression(node, operand_names)`
gives C for any node but a reduction. `maximum_float(a, b)` and `minimum_float(a, b)` keep a NaN, as
NumPy does, and `INFINITY` is defined.

>>> group = mf.parse('''graph(%x : f32[3,5]):
...   %total : f32[3,1] = sum[axes=[1]](%x)
...   return (%total)''')
>>> all(part in reduction_kernel(group) for part in ("for", "in_0[", "out_0["))
True
"""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from functools import partial
from random import Random

import numpy as np

from minifuser.ir import Graph
from minifuser_course.cases import kernels, numbers, program_case
from minifuser_course.exercise import Case, Exercise
from minifuser_course.random_programs import broadcast_from, random_expression, random_shape
from minifuser_course.tools import expression, is_reduction, position

_REDUCTIONS = {
    "sum": ("0", "{} + {}"),
    "prod": ("1", "{} * {}"),
    "max": ("-INFINITY", "maximum_float({}, {})"),
    "min": ("INFINITY", "minimum_float({}, {})"),
}


def reduction_kernel(group: Graph) -> str:
    """The statements that one work item runs."""
    shape = next(filter(is_reduction, group.nodes)).inputs[0].type.shape
    element = f"task * {shape[-1]} + j"
    names = {value: f"v{at}" for at, value in enumerate((*group.inputs, *group.producers))}
    # All that can be computed for one element so far. Each pass over the row does it again.
    known = [
        f"float {names[value]} = in_{at}[{position(value, shape, element)}];"
        for at, value in enumerate(group.inputs)
    ]

    def row_pass(last_lines: list[str]) -> str:
        body = textwrap.indent("\n".join(known + last_lines), "    ")
        return f"for (long j = 0; j < {shape[-1]}; j++) {{\n{body}\n}}"

    lines = []
    for node in group.nodes:
        name, operands = names[node.output], [names[value] for value in node.inputs]
        if is_reduction(node):
            start, step = _REDUCTIONS[node.kind]
            lines.append(f"float {name} = {start};")
            lines.append(row_pass([f"{name} = {step.format(name, *operands)};"]))
        else:
            known.append(f"float {name} = {expression(node, operands)};")
    stores = [
        f"out_{at}[{position(value, shape, element)}] = {names[value]};"
        for at, value in enumerate(group.outputs)
    ]
    return "\n".join([*lines, row_pass(stores)])


def cases(random: Random) -> Iterator[Case]:
    run = partial(program_case, "reduction_kernel", random, then=kernels(1))
    yield run("x.sum(1)", x=(3, 5))
    yield run("(y * x).prod(1)", x=(3, 5), y=(5,))
    yield run("(np.log(x * 0).max(1), (1 / abs(x * 0)).min(1))  # Infinities.", x=(3, 5))
    yield run("((x - 9).max(1), (x + 9).min(1))", x=(3, 5))
    # `a < b ? a : b` keeps a NaN only if it comes last, and `fmin` never does.
    with_nans = np.where(np.eye(4, 3), np.nan, numbers(random, (4, 3))).astype(np.float32)
    for kind in ("max", "min"):
        yield run(f"x.{kind}(1)  # A NaN is first, second or last in a row.", x=with_nans)
    softmax = "(lambda e: e / e.sum(1, keepdims=True))(np.exp(x.T - x.T.max(1, keepdims=True)))"
    yield run(softmax, x=(37, 7))
    for rank, kind in zip((2, 3, 3), random.sample(["sum", "max", "min"], 3), strict=True):
        shape = random_shape(random, rank)
        # Softmax is the same whatever is taken for its maximum. Here each reduction shows.
        first = f"{random_expression(random, 'x.T', 'y')}.{kind}(-1, keepdims=True)"
        elements = random_expression(random, "x.T", ["np.tanh(r)"])
        second = f"(e * z).{random.choice(['sum', 'max', 'min'])}(-1)"
        text = f"(r := {first}, e := {elements}, {second})"
        yield run(text, x=shape[::-1], y=broadcast_from(random, shape), z=(*shape[:-1], 1))


EXERCISE = Exercise(
    "reduction_kernel",
    9,
    "hard",
    __doc__,
    (
        "Get `x.sum(1)` to pass first: an accumulator, a loop over j, and a store.",
        "Give each reduction a loop of its own, with its accumulator declared outside. Inside, "
        "load the inputs and compute again every node before it that is no reduction.",
        "A last loop computes everything and stores. To store a row's number n times does no harm.",
    ),
    reduction_kernel,
    cases,
    example="softmax",
    tools=("mf", "expression", "is_reduction", "position"),
    needs_device=True,
)
