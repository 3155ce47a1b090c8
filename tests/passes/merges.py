"""Put one merge before the fuser's rules, with no other pass in the way."""

from functools import reduce

import numpy as np

import minifuser as mf
from minifuser.passes.groups import Grouping


def traced(function, *shapes):
    """Its graph on float32 arrays. Each node is named after the variable that it is assigned to."""
    return mf.explain(function, *(np.zeros(shape, np.float32) for shape in shapes)).steps[0].graph


def proposed(graph, first, second):
    """The grouping and the candidate, for two groups that are each given as "a b c"."""
    grouping, nodes = Grouping(graph), {node.name: node for node in graph.nodes}

    def merged(one, other):
        candidate = grouping.candidate(one, other)
        grouping.merge(candidate)
        return candidate.merged

    groups = [
        reduce(merged, (grouping.group_of[nodes[name]] for name in names.split()))
        for names in (first, second)
    ]
    return grouping, grouping.candidate(*groups)


def reason_of(refusal):
    return refusal and refusal.reason
