"""Write the body of the kernel for a group of elementwise ops. It is then built and run.

Return OpenCL statements, as one string. They compute one element of each result: the one numbered
`task`, counting row by row. Every value is a `float`, and all the results have one shape. The
arrays are `in_0`, `in_1`, ... for `group.inputs`, and `out_0`, ... for `group.outputs`.

    position(value, shape, "task")    C for the place of that element in a value's array
    expression(node, operand_names)   C for a node, constants included

Make up C names of your own, since a value's name may be `add.1`, or `int`.

>>> group = mf.parse('''graph(%x : f32[3]):
...   %y : f32[3] = tanh(%x)
...   return (%y)''')
>>> expression(group.nodes[0], ["v0"])
'tanh(v0)'
>>> all(part in elementwise_kernel(group) for part in ("in_0[", "tanh(", "out_0["))
True
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from random import Random

from minifuser.ir import Graph
from minifuser_course.cases import (
    kernels,
    program_case,
)
from minifuser_course.exercise import Case, Exercise
from minifuser_course.random_programs import broadcast_from, random_expression, random_shape
from minifuser_course.tools import (
    expression,
    position,
)


def elementwise_kernel(group: Graph) -> str:
    """The statements that one work item runs."""
    shape = group.outputs[0].type.shape
    names = {value: f"v{at}" for at, value in enumerate((*group.inputs, *group.producers))}
    lines = [
        f"float {names[value]} = in_{at}[{position(value, shape, 'task')}];"
        for at, value in enumerate(group.inputs)
    ]
    for node in group.nodes:
        operands = [names[value] for value in node.inputs]
        lines.append(f"float {names[node.output]} = {expression(node, operands)};")
    lines += (
        f"out_{at}[{position(value, shape, 'task')}] = {names[value]};"
        for at, value in enumerate(group.outputs)
    )
    return "\n".join(lines)


def cases(random: Random) -> Iterator[Case]:
    run = partial(program_case, "elementwise_kernel", random, then=kernels(1))
    yield run("-x", x=(5,))
    yield run("x - y * 2", x=(3, 5), y=(3, 5))
    yield run("(x - y, x * y - x)", x=(3, 5), y=(5,))
    yield run("np.tanh(x.T[::-1]) / y", x=(3, 7), y=(7, 1))
    cell = "(lambda c: (np.tanh(c) * mf.sigmoid(o), c))(c * mf.sigmoid(f) + np.tanh(g))"
    yield run(cell, c=(7, 3, 19), f=(7, 3, 19), g=(3, 19), o=(7, 1, 19))
    for rank in (1, 2, 3):
        shape = random_shape(random, rank)
        results = random_expression(random, "x.T", "yz"), random_expression(random, "x.T", "z")
        y, z = broadcast_from(random, shape), random.choice([shape, shape[-1:]])
        yield run(f"({', '.join(results)})", x=shape[::-1], y=y, z=z)


EXERCISE = Exercise(
    "elementwise_kernel",
    7,
    "medium",
    __doc__,
    (
        "There are three kinds of line: a load for each input, one for each node, and the stores.",
        "First make a dict from each value to a C name. `group.producers` has those of the nodes.",
        "A load reads like `float v0 = in_0[...];`. Results have strides too, so use `position`.",
    ),
    elementwise_kernel,
    cases,
    example="lstm_cell",
    tools=("mf", "expression", "position"),
    needs_device=True,
)
