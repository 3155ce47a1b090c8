"""An operator that the table lacks becomes a library call, which PyTorch runs between kernels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import fx

from minifuser.frontend.operands import as_tracer
from minifuser.frontend.trace import current_trace, is_tracing
from minifuser.frontend.tracer import Tracer
from minifuser.ir import Attributes, TensorType
from minifuser.pytorch.dynamo.tensors import as_array, as_tensor, layout_of

# It holds nothing. A random operator reads that of the one before, so they draw in their order.
TOKEN = TensorType.make(bool, ())


def operator_of(node: fx.Node) -> Any:
    """One that may raise or print, as `linalg`'s checks do, comes wrapped to keep its place."""
    return node.args[1] if node.target is torch.ops.higher_order.with_effects else node.target


@dataclass(frozen=True, eq=False)
class Operator:
    """One node of a graph, as a function from arrays to arrays and a token."""

    node: fx.Node
    tensors: Sequence[fx.Node]
    others: dict[fx.Node, Any]  # Sizes, which are fixed for a plan.
    wanted: Sequence[int] | None  # Of several results, those that are used.
    seed: int | None  # To check a graph, each run of it must draw the same numbers.

    library = "PyTorch"  # For `explain` to say.

    @property
    def __name__(self) -> str:
        return str(operator_of(self.node))

    def __call__(self, *arrays: Any) -> list[Any]:
        values = self.others | dict(zip(self.tensors, map(as_tensor, arrays), strict=False))
        args, kwargs = fx.map_arg((self.node.args, self.node.kwargs), values.__getitem__)
        operator: Any = self.node.target
        if self.seed is None:
            result = operator(*args, **kwargs)
        else:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(self.seed)
                result = operator(*args, **kwargs)
        results = map(
            as_array, [result] if self.wanted is None else [result[i] for i in self.wanted]
        )
        # The plan may write over what a library call returns, so that must be no view.
        fresh = (x.copy() if any(np.may_share_memory(x, y) for y in arrays) else x for x in results)
        return [*fresh, np.array(True)]


def call_in_pytorch(
    operator: Operator, operands: Sequence[Any], types: Sequence[TensorType]
) -> list[Any]:
    """The graph says the types of the results, so a trace need not run it."""
    if not is_tracing():
        return operator(*map(np.asarray, operands))
    trace, name = current_trace(), operator.__name__.removesuffix(".default")
    inputs = [as_tracer(each).value for each in operands]
    outputs = [trace.value(name.split(".")[1], type.packed()) for type in types]
    outputs.append(trace.value("done", TOKEN))
    arguments = ", ".join(f"_{at}" for at in range(len(inputs)))
    attributes = Attributes({"arguments": arguments, "function": operator})
    trace.emit_node(f"user::{name}", inputs, outputs, attributes)
    return [*map(Tracer.new, outputs)]


def in_axis_order(array: Any, type: TensorType) -> Any:
    """Some operators rely on the layout that PyTorch would have given an operand."""
    actual = layout_of(array)
    moving = [axis for axis in type.axis_order if type.shape[axis] > 1 and type.strides[axis]]
    is_in_order = moving == [axis for axis in actual.axis_order if axis in moving]
    if is_in_order and all(actual.strides[axis] > 0 for axis in moving):
        return array
    return array.transpose(type.axis_order).copy().transpose(np.argsort(type.axis_order).tolist())
