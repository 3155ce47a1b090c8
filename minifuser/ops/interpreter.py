"""Run a graph in NumPy, one node at a time. This defines what every graph means."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from minifuser.errors import MinifuserError
from minifuser.ir import Graph, Node, TensorType, Value
from minifuser.ir.symbol import FUSION_GROUP, Symbol
from minifuser.ir.types import PYTHON_SCALARS
from minifuser.ops.lint import lint
from minifuser.ops.specialize import argument_types, specialize
from minifuser.ops.table import called_function, lookup

NodeRunner = Callable[[Node, Sequence[Any]], list[Any]]

# For an op whose meaning needs a later folder. autodiff/backward.py adds `Gradient`.
NODE_RUNNERS: dict[Symbol, NodeRunner] = {}


class ResultTypeChanged(MinifuserError):
    """A library call gave a result of another type than when it was traced."""


def interpret(graph: Graph, *args: Any) -> Any:
    """Run a graph, from any step, in NumPy. Gives its result, or a tuple if there are several."""
    lint(graph)
    if function := called_function(graph):
        return function(*args)
    results = run_graph(specialize(graph, argument_types(graph, args)), args)
    return results[0] if len(results) == 1 else tuple(results)


def run_graph(graph: Graph, args: Sequence[Any], run: NodeRunner | None = None) -> list[Any]:
    """Run a graph that has all its types. `run` may stand in for `run_node`, to watch or meddle."""
    values: dict[Value, Any] = dict(zip(graph.inputs, args, strict=True))
    for node in graph.nodes:
        results = (run or run_node)(node, [values[value] for value in node.inputs])
        values.update(zip(node.outputs, results, strict=True))
        for value in graph.last_uses[node]:
            del values[value]
    return [values[value] for value in graph.outputs]


def run_node(node: Node, operands: Sequence[Any]) -> list[Any]:
    if node.kind is FUSION_GROUP:
        return run_graph(node.subgraph, operands)
    if node.kind in NODE_RUNNERS:
        return NODE_RUNNERS[node.kind](node, operands)
    op = lookup(node.kind)
    with np.errstate(all="ignore"):
        results = flatten_results(op.numpy(*operands, **node.attributes.as_dict()))
    if op.infer is None:
        _check_types(node, results)
    return scalars_as_arrays(results)


def scalars_as_arrays(items: Iterable[Any]) -> list[Any]:
    """A graph has no NumPy scalars: in it, `np.float32(1)` is an array with no axes."""
    return [np.asarray(each) if isinstance(each, np.generic) else each for each in items]


def flatten_results(result: Any) -> list[Any]:
    if isinstance(result, tuple | list):
        return [leaf for item in result for leaf in flatten_results(item)]
    return [result]


def _check_types(node: Node, results: list[Any]) -> None:
    """The shape that `np.unique` gave on one run says nothing about the next."""
    if len(results) == len(node.outputs) and all(map(_surely_has_type, results, node.outputs)):
        return
    numeric = (np.ndarray, np.generic, int, float, complex)
    found = [TensorType.of(r).brief() if isinstance(r, numeric) else repr(r) for r in results]
    declared = [value.type.brief() for value in node.outputs]
    if found != declared:
        raise ResultTypeChanged(
            f"{node.origin}: {node.kind} gave {', '.join(found)}, not {', '.join(declared)}"
        )


def _surely_has_type(result: Any, value: Value) -> bool:
    """A quick test, which passes nearly every result."""
    expected = value.type
    if expected.weak:
        return type(result) is PYTHON_SCALARS[expected.dtype.kind]
    is_array = isinstance(result, np.ndarray | np.generic)
    return is_array and (result.shape, result.dtype) == (expected.shape, expected.dtype)
