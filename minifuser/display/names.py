"""Labels in the user's own words: a kernel after its functions, and a value after its variable.

They are only for a reader. The IR's names stay as they are, and `forbid` takes those.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import groupby

from minifuser.compile import Compilation
from minifuser.ir import Graph, Node, Value
from minifuser.ir.origin import printable
from minifuser.ir.symbol import CONSTANT
from minifuser.ops.table import base_of

MOST_FUNCTIONS = 3  # In one name. Those with the most ops are kept.
# The traced function's own ops are named too, once they are this share of all. A residual's one
# `add` is not worth a word, but an optimiser's update is.
LEAST_SHARE = 1 / 3


def functions_of(nodes: Iterable[Node]) -> str:
    """Such as `linear + gelu`. It is empty if the traced function calls none for these nodes."""
    ops = [(node, _functions_around(node)) for node in nodes if node.kind is not CONSTANT]
    inner = [stack for _, stack in ops if len(stack) > 1]
    if not inner:
        return ""
    fewest = 1 if len(ops) - len(inner) >= LEAST_SHARE * len(ops) else 2
    counts = Counter(
        "gradient of " * node.is_backward + stack[-1] for node, stack in ops if len(stack) >= fewest
    )
    kept = dict(counts.most_common(MOST_FUNCTIONS))
    name = " + ".join(each for each in counts if each in kept) + " + …" * (len(counts) > len(kept))
    callers = {stack[-2] if len(stack) > 2 else "" for stack in inner}
    if len(counts) == len(callers) == 1 and (caller := callers.pop()):
        name = f"{name} in {caller}"  # `linear` alone could be anywhere.
    return printable(name)


def kernel_title(number: int, nodes: Iterable[Node]) -> str:
    functions = functions_of(nodes)
    return f"Kernel {number}, {functions}" if functions else f"Kernel {number}"


def region_title(number: int, region: Compilation) -> str:
    functions = functions_of(region.steps[0].graph.nodes) if region.steps else ""
    return f"Region {number}, {functions}" if functions else f"Region {number}"


def variable_of(node: Node) -> str:
    """The variable that takes its result, even in a caller, or else the function that returns it.

    After `hidden = gelu(x)`, the last op of `gelu` is `hidden`. In `f(gelu(x))` it is `gelu`.
    """
    stack = node.origin._stack if node.origin and not node.is_backward else ()
    name = ""
    for depth, frame in reversed([*enumerate(stack)]):
        if frame.variable or not frame.returns:
            return printable(frame.variable or name)
        if depth and frame.function.isidentifier():
            name = frame.function
    return printable(name)


def result_labels(compilation: Compilation) -> list[str]:
    """One for each of the graph's outputs, which keep their order through all the passes."""
    traced = compilation.steps[0].graph
    labels = [_label(value, traced) for value in traced.outputs]
    unnamed = labels.count("")
    return [
        label or f"result {at}" if unnamed > 1 else label or "result"
        for at, label in enumerate(labels)
    ]


def value_labels(compilation: Compilation) -> Mapping[str, str]:
    """By the names in the last graph, for the values that have one."""
    graph = compilation.steps[-1].graph
    labels = {node.name: variable_of(node) for node in graph.flat_nodes()}
    results = zip(graph.outputs, result_labels(compilation), strict=False)
    labels |= {base_of(value, graph.producers).name: label for value, label in results}
    return {name: label for name, label in labels.items() if label}


def _label(value: Value, graph: Graph) -> str:
    node = graph.producers.get(value)
    stem = value.name.partition(".")[0]
    if node and node.origin and node.origin._updates and value is node.outputs[0]:
        return f"new {node.origin._updates}"
    if node is None or len(node.outputs) > 1:  # The gradients, for example, are `d_x` and `d_y`.
        return stem
    return variable_of(node) or ("" if stem in (node.kind.unqualified, "const") else stem)


def _functions_around(node: Node) -> list[str]:
    """Outermost first. A lambda, a comprehension or a recursive call is a part of its caller."""
    names = [frame.function for frame in node.origin._stack] if node.origin else []
    return [name for name, _ in groupby([*names[:1], *filter(str.isidentifier, names[1:])])]
