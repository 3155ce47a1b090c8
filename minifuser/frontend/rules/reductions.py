"""NumPy's reductions, in terms of `sum`, `prod`, `max` and `min`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from minifuser.frontend.operands import as_tracer, cast, supported
from minifuser.frontend.rules.creation import asarray
from minifuser.frontend.rules.registry import rule
from minifuser.frontend.slopes import detached, differentiated_as, with_slope
from minifuser.frontend.trace import current_trace
from minifuser.frontend.tracer import Tracer
from minifuser.ir.types import DTYPE_NAMES, DType, Shape
from minifuser.ops.layouts import elementwise_type

_FLOAT32, _BOOL = np.dtype(np.float32), np.dtype(bool)


def _rehearse(function: Any, a: Tracer, axis: Any, **options: Any) -> tuple[Shape, DType]:
    """The axes and the result's dtype. NumPy raises its own errors, on an array of one element."""
    # These raise an error on an empty axis, so the trial array must keep it empty.
    keeps_empty = function in (np.max, np.min, np.argmax)
    tiny = np.ones([min(size, 1) if keeps_empty else 1 for size in a.shape], a.dtype)
    dtype = supported(function(tiny, axis=axis, **options).dtype)
    axes = range(a.ndim) if axis is None or not a.ndim else normalize_axis_tuple(axis, a.ndim)
    return tuple(sorted(axes)), dtype


def _reduce(kind: str, a: Any, axes: Shape, dtype: DType) -> Any:
    """The primitive, which keeps its axes. Like NumPy, it adds up float16 in float32."""
    trace, value = current_trace(), cast(a.value, dtype)
    if dtype == np.float16:
        value = cast(value, _FLOAT32)
    return Tracer.new(cast(trace.emit(kind, value, axes=axes), dtype))


def _finish(result: Any, axes: Shape, keepdims: bool) -> Tracer:
    shape = tuple(size for axis, size in enumerate(result.shape) if keepdims or axis not in axes)
    return Tracer.new(current_trace().reshape(result.value, shape), is_scalar=not shape)


def _accumulates(function: Any, ufunc: np.ufunc) -> None:
    @rule(function)
    def record(a: Tracer, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
        axes, dtype = _rehearse(function, a, axis, dtype=dtype)
        return _finish(_reduce(function.__name__, a, axes, dtype), axes, keepdims)

    @rule(ufunc.reduce)
    def from_ufunc(
        a: Tracer, /, axis: Any = 0, dtype: Any = None, *, keepdims: bool = False
    ) -> Any:
        return record(a, axis, dtype, keepdims=keepdims)


def _selects(kind: str, ufunc: np.ufunc, *functions: Any) -> None:
    @rule(*functions)
    def record(a: Tracer, axis: Any = None, *, keepdims: bool = False) -> Any:
        axes, dtype = _rehearse(functions[0], a, axis)
        return _finish(_reduce(kind, a, axes, dtype), axes, keepdims)

    @rule(ufunc.reduce)
    def from_ufunc(a: Tracer, /, axis: Any = 0, *, keepdims: bool = False) -> Any:
        return record(a, axis, keepdims=keepdims)


def _scans(function: Any, ufunc: np.ufunc) -> None:
    @rule(function)
    def record(a: Tracer, axis: Any = None, dtype: Any = None) -> Any:
        a, axis = (a.ravel(), axis or 0) if axis is None or not a.ndim else (a, axis)
        axes, dtype = _rehearse(function, a, axis, dtype=dtype)
        # NumPy lays the result out as its operand, before any cast.
        layout = elementwise_type(dtype, (a.layout,))
        value = cast(a.value, dtype)
        return Tracer.new(current_trace().emit(function.__name__, value, axes=axes, type=layout))

    @rule(ufunc.accumulate)
    def from_ufunc(a: Tracer, /, axis: int = 0, dtype: Any = None) -> Any:
        return record(a, axis, dtype) if a.ndim and type(axis) is int else NotImplemented


_scans(np.cumsum, np.add)
_scans(np.cumprod, np.multiply)
_accumulates(np.sum, np.add)
_accumulates(np.prod, np.multiply)
_selects("max", np.maximum, np.max, np.amax)
_selects("min", np.minimum, np.min, np.amin)
_selects("max", np.logical_or, np.any)
_selects("min", np.logical_and, np.all)


def _divided(total: Any, count: float) -> Any:
    """The count is an argument of the kernel, so that other sizes can use the same one."""
    working = np.promote_types(total.dtype, _FLOAT32)
    divisor = current_trace().emit("count", value=float(count), dtype=DTYPE_NAMES[working])
    return as_tracer(total / Tracer.new(divisor), total.dtype)


def _count(a: Tracer, axes: Shape) -> int:
    return math.prod(a.shape[axis] for axis in axes)


@rule(np.mean)
def mean(a: Tracer, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    axes, result = _rehearse(np.mean, a, axis, dtype=dtype)
    if result.kind != "f":
        return NotImplemented
    working = np.promote_types(result, _FLOAT32) if dtype is None else result
    average = _divided(_reduce("sum", a, axes, working), _count(a, axes))
    return _finish(as_tracer(average, result), axes, keepdims)


@rule(np.var)
def var(
    a: Tracer, axis: Any = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False
) -> Any:
    """Subtract the mean first: `mean(x * x) - mean(x) ** 2` is inexact for a large mean."""
    axes, dtype = _rehearse(np.var, a, axis, dtype=dtype)
    if dtype.kind != "f" or a.dtype.kind == "c":
        return NotImplemented
    deviations = a - _divided(_reduce("sum", a, axes, dtype), _count(a, axes))
    squares = _reduce("sum", deviations * deviations, axes, dtype)
    return _finish(_divided(squares, max(_count(a, axes) - ddof, 0)), axes, keepdims)


@rule(np.std)
def std(
    a: Tracer, axis: Any = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False
) -> Any:
    variance = var(a, axis, dtype, ddof=ddof, keepdims=keepdims)
    if variance is NotImplemented:
        return NotImplemented

    def twin() -> Any:
        x = as_tracer(a, variance.dtype)
        axes, _ = _rehearse(np.var, x, axis)
        count = max(_count(x, axes) - ddof, 0)
        return standard_deviation(x - mean(x, axes, keepdims=True), count, axes, keepdims)

    return differentiated_as(np.sqrt(variance), twin)


def standard_deviation(deviations: Any, count: Any, axis: Any, keepdims: bool) -> Any:
    """Written as a norm, for that one's gradient."""
    return _power_norm(deviations, 2, axis, keepdims) / count**0.5


@rule(np.ptp)
def ptp(a: Tracer, axis: Any = None, *, keepdims: bool = False) -> Any:
    return a.max(axis, keepdims=keepdims) - a.min(axis, keepdims=keepdims)


@rule(np.count_nonzero)
def count_nonzero(a: Tracer, axis: Any = None, *, keepdims: bool = False) -> Any:
    return as_tracer(a, _BOOL).sum(axis, np.intp, keepdims=keepdims)


def _finds(function: Any, kind: str) -> None:
    @rule(function)
    def record(a: Tracer, axis: Any = None, *, keepdims: bool = False) -> Any:
        """The first place that holds the extreme. If there is a NaN, that is the extreme."""
        axes, dtype = _rehearse(np.argmax, a, axis)
        if a.dtype.kind == "c":
            return NotImplemented
        is_extreme = a == _reduce(kind, a, axes, a.dtype)
        if a.dtype.kind == "f":
            is_extreme = is_extreme | np.isnan(a)
        shape = [size if each in axes else 1 for each, size in enumerate(a.shape)]
        places = Tracer.new(current_trace().emit("iota", shape=shape))
        candidates = np.where(is_extreme, places, np.iinfo(np.int64).max)
        first = asarray(_reduce("min", candidates, axes, dtype), order="C")
        return _finish(first, axes, keepdims)


_finds(np.argmax, "max")
_finds(np.argmin, "min")


@rule(np.linalg.norm)
def norm(x: Tracer, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    axis_count = x.ndim if axis is None else np.size(axis)
    if (ord is None and axis is None) or (ord in (None, "fro") and axis_count == 2):
        return vector_norm(x, axis=axis, keepdims=keepdims)
    if axis_count != 1 or not x.ndim:
        return NotImplemented  # A matrix norm.
    return vector_norm(x, axis=axis, keepdims=keepdims, ord=2 if ord is None else ord)


@rule(np.linalg.vector_norm)
def vector_norm(x: Tracer, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    if x.dtype.kind == "c" or not isinstance(ord, int | float) or not x.size or not x.ndim:
        return NotImplemented
    real: Any = x if x.dtype.kind == "f" else x.astype(float)
    over = {"axis": axis, "keepdims": keepdims}
    if ord in (np.inf, -np.inf):
        return abs(real).max(**over) if ord > 0 else abs(real).min(**over)
    if ord in (0, 1):
        return (abs(real) if ord else (real != 0).astype(real.dtype)).sum(**over)
    if ord == 2 and real.dtype == np.float16 and axis is None:
        return NotImplemented  # NumPy takes a dot product, whose squares cannot overflow.
    return _power_norm(real, ord, axis, keepdims)


def _power_norm(x: Any, order: float, axis: Any, keepdims: bool) -> Any:
    """Its slope is `_direction`, in one step.

    The chain rule would multiply the slopes of the powers by that of the root. For a norm of 0
    that is 0 * inf, and so it is for float32 elements of 1e-30 or 1e30, whose slopes are ordinary.
    """
    powers = with_slope(_powers(x, order), x, lambda: _direction(x, order, axis))
    total = powers.sum(axis, keepdims=keepdims)
    return with_slope(_root(total, order), total, lambda: 1)


def _direction(x: Any, order: float, axis: Any) -> Any:
    """`x / norm(x)` for the usual order, and 0 for a norm of 0. It is the same for `x / scale`."""
    if not x.size:
        return x
    extreme = np.max if order > 0 else np.min
    scale = detached(extreme(abs(x), axis, keepdims=True))  # No power is then over 1.
    is_zero = scale == 0
    scaled = np.where(np.isinf(x), np.sign(x), x / np.where(is_zero, 1, scale))
    total = _powers(scaled, order).sum(axis, keepdims=True)
    ratio = scaled / _root(np.where(is_zero, 1, total), order)
    if order == 2:
        return ratio
    return np.where(is_zero | (x == 0), 0, np.sign(x) * abs(ratio) ** float(order - 1))


def _powers(x: Any, order: float) -> Any:
    return x * x if order == 2 else abs(x) ** float(order)


def _root(total: Any, order: float) -> Any:
    return np.sqrt(total) if order == 2 else total ** np.reciprocal(order, dtype=total.dtype)
