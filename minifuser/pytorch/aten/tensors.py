"""PyTorch's rules for dtypes, which are not NumPy's. A tensor here is an array, or its tracer."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Sequence
from functools import reduce, wraps
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from minifuser.frontend.operands import leaves_of, map_leaves
from minifuser.frontend.trace import is_tracing
from minifuser.frontend.tracer import StandIn, Tracer, call
from minifuser.ir.types import DType

# TorchScript has a dtype as a number, and so does this front end.
DTYPE_CODES = {
    "uint8": 0, "int8": 1, "int16": 2, "int32": 3, "int64": 4,
    "float16": 5, "float32": 6, "float64": 7, "bool": 11,
}  # fmt: skip
SHORT_NAMES = {
    "byte": "uint8", "char": "int8", "short": "int16", "int": "int32", "long": "int64",
    "half": "float16", "float": "float32", "double": "float64", "bool": "bool",
}  # fmt: skip
FLOAT, LONG, BOOL = np.dtype(np.float32), np.dtype(np.int64), np.dtype(bool)
_CATEGORIES = {"b": 0, "u": 1, "i": 1, "f": 2}


def is_tensor(item: Any) -> bool:
    return isinstance(item, np.ndarray | np.generic)


def is_number(item: Any) -> bool:
    return isinstance(item, int | float) and not is_tensor(item)


def numpy_call(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """For the functions that a tracer cannot intercept, such as `np.zeros`."""
    return call(function, *args, **kwargs) if is_tracing() else function(*args, **kwargs)


def as_tensor(item: Any, dtype: DType | None = None) -> Any:
    """An array, never a NumPy scalar. A fixed number stays a real array, even while tracing."""
    if not isinstance(item, StandIn):
        return np.asarray(item, dtype)
    if isinstance(item, Tracer) and item.is_scalar:
        item = Tracer.new(item.value)
    return call(np.asarray, item, dtype)


def dtype_for(code: Any, default: DType) -> DType:
    if code is None:
        return default
    for name, known in DTYPE_CODES.items():
        if code == known:
            return np.dtype(name)
    raise TypeError(f"the dtype with PyTorch's number {code} is not supported")


def can_hold(target: DType, source: DType) -> bool:
    return _CATEGORIES[source.kind] <= _CATEGORIES[target.kind]


def result_type(*operands: Any) -> DType:
    """Tensors with axes decide. Those without, and then numbers, count only if of a higher kind."""
    tensors = [each for each in operands if is_tensor(each)]
    numbers = [each for each in operands if not is_tensor(each)]
    ranks = (
        [each.dtype for each in tensors if each.ndim],
        [each.dtype for each in tensors if not each.ndim],
        [_number_type(each) for each in numbers],
    )
    common = (reduce(_promoted, dtypes) for dtypes in ranks if dtypes)
    return max(common, key=lambda dtype: _CATEGORIES[dtype.kind])


def _number_type(number: Any) -> DType:
    if not is_number(number):
        raise TypeError(f"expected a tensor or a number, not {number.__class__.__name__}")
    return BOOL if isinstance(number, bool) else LONG if isinstance(number, int) else FLOAT


def _promoted(one: DType, other: DType) -> DType:
    """int64 with float32 is float32, where NumPy makes float64."""
    if _CATEGORIES[one.kind] != _CATEGORIES[other.kind]:
        return other if can_hold(other, one) else one
    return np.promote_types(one, other)


def promoted(*operands: Any, to_float: bool = False) -> list[Any]:
    """All in their common dtype. With `to_float`, integers become float32."""
    dtype = result_type(*operands)
    if to_float and dtype.kind != "f":
        dtype = FLOAT
    return [converted(each, dtype) for each in operands]


def converted(operand: Any, dtype: DType) -> Any:
    if type(operand) is complex or (is_tensor(operand) and operand.dtype.kind == "c"):
        raise TypeError("complex numbers are not supported")
    if is_tensor(operand):
        return operand if operand.dtype == dtype else operand.astype(dtype)
    if dtype.kind in "iu" and dtype != LONG:  # PyTorch wraps around where NumPy would raise.
        return as_tensor(operand, LONG).astype(dtype)
    return as_tensor(operand, dtype)


def floating(tensor: Any) -> Any:
    if tensor.dtype.kind != "f":
        raise TypeError(f"expected a tensor of floats, not of {tensor.dtype}")
    return tensor


def axis_of(dim: Any, rank: int) -> int:
    """A tensor with no axes may be asked about axis 0 or -1."""
    return normalize_axis_index(operator.index(dim), max(rank, 1))


def sizes_of(given: Sequence[Any]) -> tuple[int, ...]:
    """`x.view(2, 3)` and `x.view([2, 3])` are the same."""
    listed = given[0] if len(given) == 1 and isinstance(given[0], list | tuple) else given
    return tuple(map(operator.index, listed))


def per_channel(vector: Any, input: Any) -> Any:
    """Shaped to broadcast along axis 1 of `input`. None stays None."""
    return None if vector is None else vector.reshape(-1, *[1] * (input.ndim - 2))


def in_float32(function: Callable[..., Any]) -> Callable[..., Any]:
    """PyTorch computes each operator on float16 in float32, and rounds once at its end."""
    signature = inspect.signature(function)

    @wraps(function)
    def widened(*args: Any, **kwargs: Any) -> Any:
        tensors = [each for each in leaves_of((args, kwargs)) if is_tensor(each)]
        has_half = any(each.dtype == np.float16 for each in tensors)
        is_half = has_half and result_type(*tensors) == np.float16
        if not is_half or signature.bind(*args, **kwargs).arguments.get("dtype") is not None:
            return function(*args, **kwargs)
        args, kwargs = _recast((args, kwargs), np.float16, FLOAT)
        return _recast(function(*args, **kwargs), FLOAT, np.float16)

    return widened


def _recast(item: Any, old: Any, new: Any) -> Any:
    return map_leaves(lambda x: x.astype(new) if is_tensor(x) and x.dtype == old else x, item)
