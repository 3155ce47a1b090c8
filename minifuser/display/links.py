"""What ties a line of source, a node and a line of a kernel together."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from minifuser.codegen.kernel import Kernel
from minifuser.compile import Compilation
from minifuser.ir import Node, Origin
from minifuser.ir.symbol import FUSION_GROUP
from minifuser.ops.table import is_literal
from minifuser.passes.steps import Step

# By a node's root: the later nodes that computed the same thing, and were merged into it.
Repeats = Mapping[str, Sequence[Node]]


class Link(NamedTuple):
    roots: tuple[str, ...] = ()  # The values of the traced graph that it descends from.
    origins: tuple[Origin, ...] = ()

    def lights(self, other: Link) -> bool:
        """Choosing a line of source highlights all its nodes. Anything else highlights one node."""
        if self.roots and other.roots:
            return not set(self.roots).isdisjoint(other.roots)
        return any(origin in other.origins for origin in self.origins)


def nodes_by_name(compilation: Compilation) -> dict[str, Node]:
    """By the name of a result: the node as it is in the last step that has it."""
    nodes = (node for step in compilation.steps for node in step.graph.flat_nodes())
    return {value.name: node for node in nodes for value in node.outputs}


def repeats_by_step(compilation: Compilation) -> dict[Step, Repeats]:
    """Those that have been merged once each step is done."""
    steps = compilation.steps
    found: dict[Step, Repeats] = {steps[0]: {}}
    for before, step in pairwise(steps):
        repeats = dict(found[before])
        pairs = [each.nodes for each in step.decisions if each.step == "common_subexpressions"]
        nodes = {node.name: node for node in before.graph.nodes} if pairs else {}
        for first, repeat in pairs:
            root = _root(nodes[first])
            repeats[root] = (*repeats.get(root, ()), nodes[repeat])
        found[step] = repeats
    return found


def link_of(nodes: Iterable[Node], repeats: Repeats, readers: Iterable[Node] = ()) -> Link:
    """A node stands for its repeats too, and a group for its ops.

    After `a = x * 2; c = b + 2` there is just one constant 2, but each use of it belongs to one
    line. So a constant stands only for the repeats on the lines of these `readers`.
    """
    nodes = list(nodes)
    members = [each for node in nodes for each in _ops_in(node)]
    members += [repeat for node in members for repeat in repeats.get(_root(node), ())]
    if all(map(is_literal, nodes)) and (readers := list(readers)):
        lines = link_of(readers, repeats).origins
        members = [node for node in members if node.origin in lines] or members
    origins = dict.fromkeys(node.origin for node in members if node.origin)
    return Link(tuple(dict.fromkeys(map(_root, members))), tuple(origins))


def kernel_links(compilation: Compilation) -> list[list[Link]]:
    """For each kernel, a link for each line of its source."""
    last = compilation.steps[-1]
    repeats = repeats_by_step(compilation)[last]
    links = {v.name: link_of([n], repeats) for n in last.graph.flat_nodes() for v in n.outputs}
    found = []
    for kernel in compilation.kernels:
        group = kernel.group.subgraph
        for node in filter(is_literal, group.nodes):
            links[node.name] = link_of([node], repeats, group.users[node.output])
        names = kernel.line_values
        found.append([links.get(name, Link((name,))) if name else Link() for name in names])
    return found


def nodes_in_line(kernel: Kernel, line: str) -> list[Node]:
    """The ops in one line of pseudo-code, such as both of those in `out_0[i] = exp(-sum_3)`.

    They are the value on the left and those behind it, back to the values named on the right.
    """
    if not (statement := re.match(r"\s*(\w+)(?:\[.*?\])? \S?= (.*)", line)):
        return []
    group, names = kernel.group.subgraph, kernel._names
    values = {name: value for table in names for value, name in table.items()}
    # An accumulator is named after its value, as `matmul_3_all` is.
    target, *named = (
        values.get(word) or values.get(word.rpartition("_")[0])
        for word in (statement[1], *re.findall(r"\w+", statement[2]))
    )
    found: dict[Node, None] = {}
    is_only_a_start = not any(named)  # As in `sum_3 = 0`.
    pending = [target] if target else []
    while pending:
        node = group.producers.get(pending.pop())
        if node and node not in found and not is_literal(node):
            found[node] = None
            pending += [x for x in node.inputs if x not in named and not is_only_a_start]
    return list(found)


def _ops_in(node: Node) -> list[Node]:
    """A group's constants are left out, since other groups share them."""
    if node.kind is not FUSION_GROUP:
        return [node]
    return [member for member in node.subgraph.nodes if not is_literal(member)]


def _root(node: Node) -> str:
    return node.ancestor or node.name
