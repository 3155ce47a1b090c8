"""Four reductions and two scans. `mean`, `var`, `any`, `argmax` and the rest are made of these.

A reduction keeps its dtype, and keeps each reduced axis with size 1. Its result then broadcasts
against its operand, which is what lets softmax stay in one kernel.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from minifuser.ir import Node
from minifuser.ir.attributes import AttributeKind
from minifuser.ir.types import Array, DType, Shape, TensorType
from minifuser.ops.layouts import elementwise_type
from minifuser.ops.record import Op, Role


def kept_shape(shape: Shape, axes: Shape) -> Shape:
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape))


def _reduction(name: str, combiner: str, ufunc: np.ufunc, identity: Callable[[DType], Any]) -> Op:
    def infer(x: TensorType, axes: Shape) -> TensorType:
        if list(axes) != sorted(set(axes) & set(range(x.rank))):
            raise ValueError(f"{list(axes)} must be axes of {x.brief()}, in rising order")
        order = elementwise_type(x.dtype, (x,)).strides
        return TensorType.make(x.dtype, kept_shape(x.shape, axes), order).packed()

    def numpy(x: Array, axes: Shape) -> Any:
        start: dict[str, Any] = {} if x.size else {"initial": identity(x.dtype)}
        return ufunc.reduce(x, axes, x.dtype, keepdims=True, **start)

    attributes = {"axes": AttributeKind.INTS}
    op = Op(name, Role.REDUCTION, 1, infer, numpy, attributes, is_exact=name in ("max", "min"))
    return replace(op, combiner=combiner, identity=identity)


def _scan(name: str, combiner: str, ufunc: np.ufunc, identity: Callable[[DType], Any]) -> Op:
    def infer(x: TensorType, axes: Shape) -> TensorType:
        if len(axes) != 1 or axes[0] not in range(x.rank):
            raise ValueError(f"{list(axes)} must be one axis of {x.brief()}")
        return elementwise_type(x.dtype, (x,))

    def numpy(x: Array, axes: Shape) -> Any:
        return ufunc.accumulate(x, axes[0], x.dtype)

    op = Op(name, Role.SCAN, 1, infer, numpy, {"axes": AttributeKind.INTS})
    return replace(op, combiner=combiner, identity=identity)


def row_shape(node: Node) -> Shape:
    """One element for each row of a reduction or a scan: [8,1], for [8,64] along axis 1."""
    return kept_shape(node.inputs[0].type.shape, node.attributes["axes"])


def _extremes(dtype: DType) -> tuple[Any, Any]:
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (False, True) if dtype.kind == "b" else (-np.inf, np.inf)


REDUCTIONS = (
    _reduction("sum", "add", np.add, lambda dtype: 0),
    _reduction("prod", "mul", np.multiply, lambda dtype: 1),
    _reduction("max", "maximum", np.maximum, lambda dtype: _extremes(dtype)[0]),
    _reduction("min", "minimum", np.minimum, lambda dtype: _extremes(dtype)[1]),
)
SCANS = (
    # 0.0 + -0.0 is 0.0, so only -0.0 leaves every first element as it is.
    _scan("cumsum", "add", np.add, lambda dtype: -0.0 if dtype.kind == "f" else 0),
    _scan("cumprod", "mul", np.multiply, lambda dtype: 1),
)
