"""What makes a whole graph one for PyTorch to run. A missing operator does not."""

from __future__ import annotations

from typing import Any

import torch
from torch import fx
from torch._ops import HigherOrderOperator, OpOverload
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils._pytree import tree_leaves

from minifuser.frontend.fallbacks import Fallback
from minifuser.ir import Origin
from minifuser.pytorch.dynamo.library import operator_of
from minifuser.pytorch.dynamo.sources import origin_of
from minifuser.pytorch.dynamo.tensors import NUMPY_DTYPES, SYMBOLIC
from minifuser.pytorch.dynamo.views import is_view


def first_line(graph: fx.Graph) -> Origin:
    return next(filter(None, map(origin_of, graph.nodes)), Origin("<torch.compile>", 1))


def obstacle_in(graph: fx.Graph, is_from_dynamo: bool = False) -> Fallback | None:
    """In Dynamo's own graph only the types count, since AOTAutograd will rewrite the calls."""
    for node in graph.nodes:
        results = tree_leaves(node.meta.get("example_value" if is_from_dynamo else "val"))
        causes = (*map(_wrong_with_result, results), not is_from_dynamo and _wrong_with_call(node))
        if cause := next(filter(None, causes), None):
            return Fallback(origin_of(node) or first_line(graph), cause)
    return None


def _wrong_with_result(result: Any) -> str | None:
    if isinstance(result, torch.Tensor):
        if result.dtype not in NUMPY_DTYPES:
            return f"NumPy has no {result.dtype}"
        if result.device.type != "cpu":
            return f"a tensor is on {result.device}, and not on the CPU"
        if result.layout != torch.strided or result.is_nested:
            return "a tensor is sparse or nested"
    if isinstance(result, (torch.Tensor, *SYMBOLIC)) and free_unbacked_symbols(result):
        return "a size or a number depends on the values in a tensor"
    return None


def _wrong_with_call(node: fx.Node) -> str | None:
    target = operator_of(node)
    if isinstance(target, HigherOrderOperator):
        return f"{target} takes a graph or an operator as its operand"
    if isinstance(target, OpOverload) and target._schema.is_mutable:
        return f"{target} writes to an operand"
    if isinstance(target, OpOverload) and "as_strided" in str(target):
        operand = node.all_input_nodes[0]
        if operand.op == "placeholder" or is_view(operand):
            return f"{target} may read outside its operand"
    return None
