"""Work out now the single numbers that do not depend on the arguments.

Fold a node if it has inputs, each of them is a constant with no axes or has been folded, its result
has no axes, and `may_raise(node)` is false, as it is not for a call such as `numpy::sinc`. Leave
the constants that it read, for `dead_code`.

`literal(graph, value)` gives a constant's number, or None. `evaluate(node, numbers)` runs a node,
and `as_constant(node, number)` makes the node to put in its place.

>>> graph = mf.parse('''graph():
...   %four : f32[] = Constant[value=f32{4.0}]()
...   %two : f32[] = sqrt(%four)
...   return (%two)''')
>>> with_constants_folded(graph).nodes[-1]
%two : f32[] = Constant[value=f32{2.0}]()
"""

from __future__ import annotations

from collections.abc import Iterator
from random import Random

from minifuser.ir import Graph
from minifuser.ops.table import may_raise
from minifuser.passes.fold_constants import fold_constants
from minifuser_course.cases import (
    kernels,
    pass_cases,
    program_case,
)
from minifuser_course.exercise import Case, Exercise
from minifuser_course.tools import (
    as_constant,
    evaluate,
    literal,
)


def with_constants_folded(graph: Graph) -> Graph:
    """The graph with a constant for each number that is known when compiling."""
    known = {v: number for v in graph.producers if (number := literal(graph, v)) is not None}
    nodes = []
    for node in graph.nodes:
        is_known = node.inputs and all(value in known for value in node.inputs)
        if is_known and not may_raise(node) and not node.output.type.rank:
            known[node.output] = evaluate(node, [known[value] for value in node.inputs])
            nodes.append(as_constant(node, known[node.output]))
        else:
            nodes.append(node)
    return Graph(graph.inputs, tuple(nodes), graph.outputs)


def cases(random: Random) -> Iterator[Case]:
    ops = ["add", "sub", "div", "neg", "sqrt", "numpy::sinc"]
    yield from pass_cases(with_constants_folded, random, ops, [0, 3, 0.7])
    text = "x * np.sqrt(np.ones((), 'f4') * 2) + np.zeros(7, 'f4') - x.mean()"
    yield program_case("fold_constants", random, text, kernels(1), x=(3, 7))


EXERCISE = Exercise(
    "fold_constants",
    5,
    "medium",
    __doc__,
    (
        "`literal` looks in the old graph, so it knows nothing of what you have just folded.",
        "Keep a dict from values to numbers. A number may be 0, so test with `is not None`.",
        "`as_constant` keeps the node's own value, so no other node needs to change.",
    ),
    with_constants_folded,
    cases,
    tools=("mf", "as_constant", "evaluate", "literal", "may_raise"),
    off_limits=(fold_constants,),
)
