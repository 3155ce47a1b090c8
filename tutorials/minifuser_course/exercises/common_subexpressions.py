"""Compute each thing once.

Two nodes are the same if they have the same kind, the same inputs in the same order, the same
attributes and the same types of results. Keep the first, and let whatever read the second read it.
That may make further nodes the same. `repr(node.attributes)` will do for comparing attributes.

`replace(node, inputs=...)` copies a node with other inputs. A node may have several outputs.

>>> graph = mf.parse('''graph(%x : f32[3]):
...   %a : f32[3] = exp(%x)
...   %b : f32[3] = exp(%x)
...   %c : f32[3] = add(%a, %b)
...   return (%c)''')
>>> without_repeats(graph).nodes[-1]
%c : f32[3] = add(%a, %a)
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import replace
from random import Random

from minifuser.ir import Graph, Node
from minifuser.passes.common_subexpressions import merge_common_subexpressions
from minifuser_course.cases import (
    pass_cases,
    program_case,
)
from minifuser_course.exercise import Case, Exercise


def without_repeats(graph: Graph) -> Graph:
    """The graph with no two nodes the same."""
    new = {value: value for value in graph.inputs}
    first_seen: dict[Hashable, Node] = {}
    for old in graph.nodes:
        node = replace(old, inputs=tuple(new[value] for value in old.inputs))
        types = tuple(value.type for value in node.outputs)
        twin = first_seen.setdefault((node.kind, node.inputs, repr(node.attributes), types), node)
        new.update(zip(old.outputs, twin.outputs, strict=True))
    return Graph(graph.inputs, tuple(first_seen.values()), tuple(new[v] for v in graph.outputs))


def cases(random: Random) -> Iterator[Case]:
    yield from pass_cases(without_repeats, random, ["sub", "neg", "sum"], [])
    yield from pass_cases(without_repeats, random, ["mul"], [0.0, -0.0, 2])
    layouts = "(x.copy('C').ravel(), x.copy('F').T.ravel())"  # Only their types tell them apart.
    yield program_case("common_subexpressions", random, layouts, x=(3, 7))
    text = "np.exp(x - x.mean()) / np.exp(x - x.mean()).sum() + np.unique_counts(x)[0][0]"
    yield program_case("common_subexpressions", random, text, x=(3, 7))


EXERCISE = Exercise(
    "common_subexpressions",
    5,
    "medium",
    __doc__,
    (
        "One walk from first to last is enough, with a dict from old values to their stand-ins.",
        "Look up a node's inputs in that dict before you ask whether you have seen the node.",
        "A second dict, from (kind, inputs, attributes, types) to a node. Mind the outputs too.",
    ),
    without_repeats,
    cases,
    tools=("mf", "replace"),
    off_limits=(merge_common_subexpressions,),
)
