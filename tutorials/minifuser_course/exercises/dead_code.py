"""Remove the nodes that no result needs.

A node for which `may_raise(node)` is true stays all the same, with all that it needs, because NumPy
would have raised its error. Those are mostly calls of NumPy itself, which print as `numpy::sinc`.
Keep the graph's inputs, and the order of the nodes.

`Graph(inputs, nodes, outputs)` makes a graph, from three tuples. A node may have several outputs.

>>> graph = mf.parse('''graph(%x : f32[3]):
...   %a : f32[3] = exp(%x)
...   %b : f32[3] = neg(%x)
...   return (%b)''')
>>> [node.name for node in without_dead_code(graph).nodes]
['b']
"""

from __future__ import annotations

from collections.abc import Iterator
from random import Random

from minifuser.ir import Graph
from minifuser.passes.dead_code import remove_dead_code
from minifuser_course.cases import (
    pass_cases,
    program_case,
)
from minifuser_course.exercise import Case, Exercise


def without_dead_code(graph: Graph) -> Graph:
    """The graph with only the nodes that matter."""
    return remove_dead_code(graph).graph


def cases(random: Random) -> Iterator[Case]:
    ops = ["add", "mul", "neg", "abs", "sum", "numpy::sinc"]
    yield from pass_cases(without_dead_code, random, ops, [2])
    text = "[np.exp(x) + 1, np.modf(x)[0] * np.unique_counts(x)[1][0]][1]"
    yield program_case("dead_code", random, text, x=(3, 7))


EXERCISE = Exercise(
    "dead_code",
    5,
    "easy",
    __doc__,
    (
        "Removing one node can make the nodes before it dead. Which way should you walk?",
        "Keep a set of needed values. It starts as the graph's outputs.",
        "From the last node back: keep one that defines a needed value, and need its inputs.",
    ),
    without_dead_code,
    cases,
    tools=("mf", "may_raise"),
    off_limits=(remove_dead_code,),
)
