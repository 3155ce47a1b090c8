"""Operators that reduce, accumulate or sort along axes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from minifuser.frontend.slopes import differentiated_as, with_slope
from minifuser.pytorch.aten.table import apply, op
from minifuser.pytorch.aten.tensors import (
    LONG,
    axis_of,
    converted,
    dtype_for,
    floating,
    in_float32,
    is_tensor,
    numpy_call,
    promoted,
)


class Extremes(NamedTuple):
    values: Any
    indices: Any


def axes_of(dim: Any, tensor: Any) -> tuple[int, ...] | None:
    """Naming no axis means all of them."""
    listed = [] if dim is None else dim if isinstance(dim, list | tuple) else [dim]
    axes = tuple(axis_of(each, tensor.ndim) for each in listed)
    return axes if axes and tensor.ndim else None


def _accumulated(input: Any, dtype: Any) -> Any:
    return converted(input, dtype_for(dtype, input.dtype if input.dtype.kind == "f" else LONG))


@op("sum")
@in_float32
def total(input: Any, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Any:
    terms = _accumulated(input, dtype)
    return np.sum(terms, axes_of(dim, input), terms.dtype, keepdims=keepdim)


@op()
@in_float32
def prod(input: Any, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Any:
    factors = _accumulated(input, dtype)
    return np.prod(factors, axes_of(dim, input), factors.dtype, keepdims=keepdim)


@op()
@in_float32
def cumsum(input: Any, dim: int, dtype: Any = None) -> Any:
    terms = _accumulated(input, dtype)
    return np.cumsum(terms, axis_of(dim, input.ndim), terms.dtype).reshape(input.shape)


@op()
@in_float32
def cumprod(input: Any, dim: int, dtype: Any = None) -> Any:
    factors = _accumulated(input, dtype)
    return np.cumprod(factors, axis_of(dim, input.ndim), factors.dtype).reshape(input.shape)


@op()
def count_nonzero(input: Any, dim: Any = None) -> Any:
    return total(input != 0, dim)


@op()
def mean(input: Any, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Any:
    terms = floating(converted(input, dtype_for(dtype, input.dtype)))
    return np.mean(terms, axes_of(dim, input), keepdims=keepdim)


def _enter_spread(function: Callable[..., Any]) -> None:
    @op(function.__name__)
    @in_float32
    def spread(
        input: Any,
        dim: Any = None,
        unbiased: Any = None,
        keepdim: bool = False,
        correction: Any = None,
    ) -> Any:
        """It divides by n - 1 unless told otherwise. In `x.var(False)`, the bool is `unbiased`."""
        if isinstance(dim, bool):
            dim, unbiased = None, dim
        ddof = next((+each for each in (correction, unbiased) if each is not None), 1)
        return function(floating(input), axes_of(dim, input), ddof=ddof, keepdims=keepdim)

    @op(f"{function.__name__}_mean")
    def with_mean(
        input: Any,
        dim: Any = None,
        unbiased: Any = None,
        keepdim: bool = False,
        correction: Any = None,
    ) -> Any:
        average = mean(input, None if isinstance(dim, bool) else dim, keepdim)
        return spread(input, dim, unbiased, keepdim, correction), average


_enter_spread(np.var)
_enter_spread(np.std)


def _enter_extreme(name: str, extreme: Callable[..., Any], place: Callable[..., Any]) -> None:
    @op(f"a{name}")
    def values(input: Any, dim: Any = None, keepdim: bool = False) -> Any:
        return extreme(input, axes_of(dim, input), keepdims=keepdim)

    @op(f"arg{name}")
    def indices(input: Any, dim: Any = None, keepdim: bool = False) -> Any:
        axes = axes_of(dim, input)
        return place(input, axes and axes[0], keepdims=keepdim)

    @op(name)
    def either(input: Any, dim: Any = None, keepdim: bool = False, other: Any = None) -> Any:
        """Of everything, of two tensors, or along an axis and with the indices."""
        if is_tensor(dim) or other is not None:
            return apply(f"{name}imum", input, dim if other is None else other)
        if dim is None:
            return values(input)
        best, places = values(input, dim, keepdim), indices(input, dim, keepdim)
        # `amax` shares the gradient among equal elements. This gives it to the one that it names.
        return Extremes(differentiated_as(best, lambda: _picked(input, dim, places)), places)


def _picked(input: Any, dim: int, places: Any) -> Any:
    """One element of each row. It is a sum, because the gradient of a gather is a library call."""
    if not input.ndim:
        return input
    axis = axis_of(dim, input.ndim)
    rows = np.moveaxis(input, axis, -1)
    is_picked = numpy_call(np.arange, rows.shape[-1]) == places.reshape(*rows.shape[:-1], 1)
    return np.where(is_picked, rows, 0).sum(-1).reshape(places.shape)


_enter_extreme("max", np.max, np.argmax)
_enter_extreme("min", np.min, np.argmin)


def _enter_test(function: Callable[..., Any]) -> None:
    @op(function.__name__)
    def test(input: Any, dim: Any = None, keepdim: bool = False) -> Any:
        """Unlike the other reductions, it takes an empty list to mean no axis."""
        result = function(input, () if dim in ([], ()) else axes_of(dim, input), keepdims=keepdim)
        return result.astype(np.uint8) if input.dtype == np.uint8 else result


_enter_test(np.any)
_enter_test(np.all)


@op()
@in_float32
def logsumexp(input: Any, dim: Any, keepdim: bool = False) -> Any:
    (x,), axes = promoted(input, to_float=True), axes_of(dim, input)
    top = np.max(x, axes, keepdims=True)
    top = np.where(np.isinf(top), 0, top)
    result = np.log(np.sum(np.exp(x - top), axes, keepdims=True)) + top
    return result if keepdim else np.squeeze(result, axes)


@op()
@in_float32
def norm(input: Any, p: Any = 2, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Any:
    x = floating(converted(input, dtype_for(dtype, input.dtype)))
    order = 2 if p is None or p == "fro" else p
    axes = axes_of(dim, x) or tuple(range(x.ndim))
    if order in (1, np.inf, -np.inf):  # These are made of `abs`, whose slope at 0 is 0 here.
        x = with_slope(x, x, lambda: x != 0)
    return np.linalg.vector_norm(x, axis=axes, keepdims=keepdim, ord=order)


@op("linalg_vector_norm")
def vector_norm(
    x: Any, ord: Any = 2, dim: Any = None, keepdim: bool = False, dtype: Any = None
) -> Any:
    return norm(x, ord, dim, keepdim, dtype)


@op()
def argsort(input: Any, dim: int = -1, descending: bool = False, stable: Any = None) -> Any:
    """Always stable. Sorting backwards and reversing that keeps equal elements in their order."""
    if not input.ndim:
        return np.zeros_like(input, LONG)
    if not descending:
        return np.argsort(input, dim, kind="stable")
    backwards = np.argsort(np.flip(input, dim), dim, kind="stable")
    return input.shape[dim] - 1 - np.flip(backwards, dim)


@op()
def sort(input: Any, dim: int = -1, descending: bool = False, stable: Any = None) -> Any:
    indices = argsort(input, dim, descending)
    values = np.take_along_axis(input, indices, dim) if input.ndim else input.copy()
    return Extremes(values, indices)


@op()
def topk(input: Any, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    if not input.ndim and k <= 1:
        return sort(input, dim)
    return Extremes(*(apply("narrow", each, dim, 0, k) for each in sort(input, dim, largest)))
