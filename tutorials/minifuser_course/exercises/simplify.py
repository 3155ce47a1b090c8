"""Drop the float arithmetic that changes nothing, bit for bit, and no other.

Each of these looks as if it were x, or 0. Some are, for every x, infinities and -0.0 included:

    x * 1     1 * x     x / 1     x + 0.0     x + -0.0     -0.0 + x     x - 0.0     x - -0.0
    -(-x)     x * 0     x - x

Where one is exactly x, and x has the same `.type` as the node's result, strides included, remove
the node and let its readers read x. `literal(graph, value)` gives a constant's number, or
None.

>>> graph = mf.parse('''graph(%x : f32[3]):
...   %one : f32[] = Constant[value=f32{1.0}]()
...   %a : f32[3] = mul(%x, %one)
...   %b : f32[3] = exp(%a)
...   return (%b)''')
>>> simplified(graph).nodes[-1]
%b : f32[3] = exp(%x)
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from random import Random

from minifuser.ir import Graph, Node, Value
from minifuser.passes.simplify import simplify
from minifuser_course.cases import (
    pass_cases,
    program_case,
)
from minifuser_course.exercise import Case, Exercise
from minifuser_course.tools import (
    literal,
)

_RIGHT_IDENTITIES = {"mul": "1.0", "div": "1.0", "add": "-0.0", "sub": "0.0"}


def simplified(graph: Graph) -> Graph:
    """The graph without the nodes that only hand on an operand."""
    new = {value: value for value in graph.inputs}
    kept: dict[Value, Node] = {}
    for old in graph.nodes:
        node = replace(old, inputs=tuple(new[value] for value in old.inputs))
        same = _handed_on(graph, node, kept)
        if same and same.type == node.output.type and same.type.dtype.kind == "f":
            new[old.output] = same
        else:
            new.update((value, value) for value in node.outputs)
            kept[node.outputs[0]] = node
    return Graph(graph.inputs, tuple(kept.values()), tuple(new[v] for v in graph.outputs))


def _handed_on(graph: Graph, node: Node, kept: dict[Value, Node]) -> Value | None:
    if node.kind == "neg" and (inner := kept.get(node.inputs[0])) and inner.kind == "neg":
        return inner.inputs[0]
    orders = [node.inputs, node.inputs[::-1]] if node.kind in ("mul", "add") else [node.inputs]
    for x, other in orders if node.kind in _RIGHT_IDENTITIES else ():
        if str(literal(graph, other)) == _RIGHT_IDENTITIES[node.kind]:
            return x
    return None


def cases(random: Random) -> Iterator[Case]:
    yield from pass_cases(simplified, random, ["add", "sub", "mul", "div", "neg"], [0.0, -0.0, 1])
    yield program_case("simplify", random, "(x[::2] * 1).T + (-(-y) - 0.0) / 1", x=(5, 7), y=(3,))


EXERCISE = Exercise(
    "simplify",
    5,
    "medium",
    __doc__,
    (
        "Try each on np.float32([0.0, -0.0, np.inf]). Four of the eleven fail.",
        "0.0 == -0.0 is true in Python. `np.signbit` tells them apart.",
        "Walk from first to last, with a dict from old values to their stand-ins. For -(-x), look "
        "at the new node behind the operand.",
    ),
    simplified,
    cases,
    tools=("np", "mf", "replace", "literal"),
    off_limits=(simplify,),
)
