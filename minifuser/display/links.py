"""What ties a line of source, a node and a line of a kernel together."""

from __future__ import annotations

from typing import NamedTuple

from minifuser.compile import Compilation
from minifuser.ir import Node, Origin
from minifuser.ir.symbol import FUSION_GROUP


class Link(NamedTuple):
    roots: tuple[str, ...] = ()  # The values of the traced graph that it descends from.
    origins: tuple[Origin, ...] = ()

    def lights(self, other: Link) -> bool:
        """Choosing a line of source highlights all its nodes. Anything else highlights one node."""
        if self.roots and other.roots:
            return not set(self.roots).isdisjoint(other.roots)
        return any(origin in other.origins for origin in self.origins)


def link_of(*nodes: Node) -> Link:
    members = [
        member
        for node in nodes
        for member in (node.subgraph.nodes if node.kind is FUSION_GROUP else (node,))
    ]
    roots = dict.fromkeys(node.ancestor or node.name for node in members)
    return Link(tuple(roots), tuple(dict.fromkeys(node.origin for node in members if node.origin)))


def kernel_links(compilation: Compilation) -> list[list[Link]]:
    """For each kernel, a link for each line of its source."""
    nodes = compilation.steps[-1].graph.flat_nodes()
    links = {value.name: link_of(node) for node in nodes for value in node.outputs}
    return [
        [links.get(name, Link((name,))) if name else Link() for name in kernel.line_values]
        for kernel in compilation.kernels
    ]
