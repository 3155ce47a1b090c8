"""Functions that make, copy or convert arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from minifuser.frontend.library_calls import record_library_call
from minifuser.frontend.operands import (
    as_operand,
    as_tracer,
    cast,
    depends_on_data,
    dummy,
    example_of,
    map_leaves,
    pinned,
    supported,
)
from minifuser.frontend.rules.registry import Data, rule
from minifuser.frontend.trace import current_trace
from minifuser.frontend.tracer import Tracer
from minifuser.ir import TensorType
from minifuser.ir.types import DTYPE_NAMES

# A short range is best a constant: that needs no kernel where a view or a library call reads it.
MAX_STORED_RANGE = 4096


def filled(layout: TensorType, fill: Any) -> Tracer:
    """A new array. It is only a broadcast until something needs it in memory."""
    trace = current_trace()
    value = trace.broadcast(cast(as_operand(fill), layout.dtype), layout.shape)
    return Tracer.new(trace.copy(value, layout))


def _new_layout(shape: Any, dtype: Any, order: str | None) -> TensorType:
    shape = np.empty(shape, np.dtype([])).shape  # NumPy checks it. These elements take no bytes.
    if order not in ("C", "F", None):
        raise ValueError("only 'C' or 'F' order is permitted")
    axes = range(len(shape))
    return TensorType.dense(supported(dtype), shape, axes[::-1] if order == "F" else axes)


def _layout_like(a: Tracer, dtype: Any, order: str | None) -> TensorType:
    dtype = a.dtype if dtype is None else dtype
    if order in ("K", None):
        return a.layout.packed(supported(dtype))
    if order == "A":
        order = "F" if a.T.layout.is_contiguous and not a.layout.is_contiguous else "C"
    return _new_layout(a.shape, dtype, order)


@rule(np.full)
def full(shape: Any, fill_value: Data, dtype: Any = None, order: str = "C") -> Any:
    if dtype is None:
        fill_value = as_tracer(fill_value)
    return filled(
        _new_layout(shape, fill_value.dtype if dtype is None else dtype, order), fill_value
    )


@rule(np.zeros, np.empty)
def zeros(shape: Any, dtype: Any = None, order: str = "C") -> Any:
    return filled(_new_layout(shape, dtype, order), 0)


@rule(np.ndarray)
def ndarray(shape: Any, dtype: Any = None, *, order: str = "C") -> Any:
    return zeros(shape, dtype, order)


@rule(np.ones)
def ones(shape: Any, dtype: Any = None, order: str = "C") -> Any:
    return filled(_new_layout(shape, dtype, order), 1)


@rule(np.full_like)
def full_like(
    a: Tracer, fill_value: Data, dtype: Any = None, order: str = "K", *, shape: Any = None
) -> Any:
    layout = _layout_like(a, dtype, order)
    if shape is not None:
        if not layout.is_contiguous:
            return NotImplemented
        layout = _new_layout(shape, layout.dtype, "F" if order == "F" else "C")
    return filled(layout, fill_value)


@rule(np.zeros_like, np.empty_like)
def zeros_like(a: Tracer, dtype: Any = None, order: str = "K", *, shape: Any = None) -> Any:
    return full_like(a, 0, dtype, order, shape=shape)


@rule(np.ones_like)
def ones_like(a: Tracer, dtype: Any = None, order: str = "K", *, shape: Any = None) -> Any:
    return full_like(a, 1, dtype, order, shape=shape)


@rule(np.arange)
def arange(*bounds: Any, dtype: Any = None) -> Any:
    """Integers come from the kernel's index. Floats come from NumPy, so that they round alike."""
    if not all(type(bound) is int and abs(bound) < 2**31 for bound in bounds):
        return NotImplemented
    numbers, dtype = range(*bounds), supported(int if dtype is None else dtype)
    if len(numbers) <= MAX_STORED_RANGE or not _holds(dtype, numbers):
        return NotImplemented
    index: Any = Tracer.new(current_trace().emit("iota", shape=(len(numbers),)))
    index = index if numbers.step == 1 else index * numbers.step
    return as_tracer(index + numbers.start if numbers.start else index, dtype)


def _holds(dtype: Any, numbers: range) -> bool:
    """Whether NumPy's own `start + index * step` is exact in this dtype."""
    low, high = sorted((numbers[0], numbers[-1]))
    if dtype.kind == "f":
        return bool(max(-low, high, high - low) <= 2 ** np.finfo(dtype).nmant)
    return dtype.kind in "iu" and np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max


@rule(np.array)
def array(
    object: Data, dtype: Any = None, *, copy: bool | None = True, order: str = "K", ndmin: int = 0
) -> Any:
    if not isinstance(object, Tracer):
        if copy is False:
            raise ValueError("Unable to avoid copy while creating an array as requested.")
        object, copy = as_tracer(object, None if dtype is None else supported(dtype)), None
    layout = _layout_like(object, dtype, order)
    fits = layout.dtype == object.dtype and (order in ("K", "A", None) or layout == object.layout)
    if copy or object.is_scalar or not fits:
        if copy is False:
            raise ValueError("Unable to avoid copy while creating an array as requested.")
        value = cast(object.value, layout.dtype)
        is_done = value is not object.value and value.type == layout
        object = Tracer.new(value if is_done else current_trace().copy(value, layout))
    return object[(None,) * (ndmin - object.ndim)] if ndmin > object.ndim else object


@rule(np.asarray, np.asanyarray)
def asarray(a: Data, dtype: Any = None, order: str = "K", *, copy: bool | None = None) -> Any:
    return array(a, dtype, copy=copy, order=order)


@rule(np.ascontiguousarray)
def ascontiguousarray(a: Data, dtype: Any = None) -> Any:
    return array(a, dtype, copy=None, order="C", ndmin=1)


@rule(np.asfortranarray)
def asfortranarray(a: Data, dtype: Any = None) -> Any:
    return array(a, dtype, copy=None, order="F", ndmin=1)


@rule(np.copy)
def copy(a: Data, order: str = "K") -> Any:
    return array(a, order=order)


@rule(np.ndarray.astype, np.astype)
def astype(
    a: Tracer,
    dtype: Any,
    order: str = "K",
    casting: Any = "unsafe",
    subok: bool = True,
    copy: bool = True,
) -> Any:
    np.empty(0, a.dtype).astype(dtype, casting=casting)  # Raises if the cast is not allowed.
    result = array(a, np.dtype(dtype), copy=copy or None, order=order)
    return result[()] if a.is_scalar else result


def _converts_to(kind: Any) -> None:
    @rule(kind)
    def convert(value: Data, /) -> Any:
        result = asarray(value, kind)
        return result if result.ndim else result[()]


for _dtype in DTYPE_NAMES:
    _converts_to(_dtype.type)


@rule(float)
def to_float(x: Data, /) -> Any:
    return x if x.__class__ is float else record_library_call("python::float", (x,), {})


def _makes_an_int(function: Any) -> None:
    @rule(function)
    def record(*args: Data) -> Any:
        """`int(n / 2)` is most likely a size, so give Python the real number if it is known."""
        if depends_on_data(args):
            return record_library_call(f"python::{function.__name__}", args, {})
        return function(*pinned(args, f"{function.__name__}()"))


_makes_an_int(int)
_makes_an_int(round)


def _asks_about_types(function: Any) -> None:
    @rule(function)
    def answer(*args: Data, **kwargs: Data) -> Any:
        return function(*map_leaves(_same_type, args), **map_leaves(_same_type, kwargs))


def _same_type(item: Any) -> Any:
    is_traced_array = isinstance(item, Tracer) and not item.is_scalar
    return dummy(item) if is_traced_array else example_of(item)


for _function in (
    *(np.shape, np.ndim, np.size, np.result_type, np.can_cast, np.common_type),
    *(np.isscalar, np.iterable, np.iscomplexobj, np.isrealobj),
):
    _asks_about_types(_function)
