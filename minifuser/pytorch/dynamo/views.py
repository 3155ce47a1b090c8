"""Leave the views at the end of a graph to PyTorch.

If a graph returns `y` and `y.t()`, the two must share memory, with just PyTorch's strides. So we
compute only `y`, and PyTorch takes the view.
"""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

from torch import fx


class Ending(NamedTuple):
    # The tensors that the results are views of, and the sizes that those need.
    bases: list[fx.Node]
    finish: Any  # A function from those to the results.


def is_view(node: fx.Node) -> bool:
    """A piece of a `split` is one too."""
    if node.target is operator.getitem:
        return is_view(node.all_input_nodes[0])
    return getattr(node.target, "is_view", False)


def ending_of(graph: fx.Graph) -> Ending:
    ending = fx.Graph()
    copies: dict[fx.Node, fx.Node] = {}
    bases = []

    def copy(node: fx.Node) -> fx.Node:
        if node not in copies:
            if is_view(node):
                copies[node] = ending.node_copy(node, copy)
            else:
                bases.append(node)
                copies[node] = ending.placeholder(node.name)
        return copies[node]

    (output,) = graph.find_nodes(op="output")
    ending.output(fx.map_arg(output.args[0], copy))
    return Ending(bases, fx.GraphModule({}, ending).forward)
