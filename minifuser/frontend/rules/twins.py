"""Gradients for library calls that can be written in functions which have one.

NumPy still computes the value, so it has NumPy's bits, warnings and errors. Its *twin*, here, is
what is differentiated. That of `np.trace(a)` is `np.diagonal(a).sum()`.

A twin's parameters are annotated as a rule's are. A call that does not fit has no gradient.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from minifuser.frontend.operands import as_tracer, leaves_of, map_leaves
from minifuser.frontend.rules.reductions import standard_deviation
from minifuser.frontend.rules.registry import Data, Table, apply_rule, rule
from minifuser.frontend.slopes import differentiated_as, has_gradient
from minifuser.frontend.tracer import Tracer

_TWINS: Table = {}
twin = partial(rule, table=_TWINS)


def with_twins_gradient(
    result: Any, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """The result of a library call, with a gradient if it needs one and the function has a twin."""
    if not all(map(has_gradient, leaves_of(result))):
        return result
    found = apply_rule(function, args, kwargs, _TWINS)
    if found is NotImplemented:
        return result
    twins = leaves_of(found)
    return map_leaves(lambda each: differentiated_as(each, lambda: next(twins)), result)


# Reductions with `where=` or `initial=`, and those that skip NaN, which is one more `where=`.


def _kept(a: Tracer, where: Any, skips_nan: bool) -> Any:
    kept = np.broadcast_to(as_tracer(where, np.dtype(bool)), a.shape)
    return kept & ~np.isnan(a) if skips_nan else kept


def _reduces(ufunc: np.ufunc, neutral: float, *functions: Any, skips_nan: bool = False) -> None:
    """What is left out is replaced by the number that changes nothing."""

    @twin(*functions)
    def reduced(
        a: Tracer,
        axis: Any = None,
        dtype: Any = None,
        *,
        keepdims: bool = False,
        initial: Data = None,
        where: Data = True,
    ) -> Any:
        if not a.size:
            return NotImplemented if initial is None else initial
        terms = np.where(_kept(a, where, skips_nan), a, neutral)
        result = ufunc.reduce(terms, axis, keepdims=keepdims)
        return result if initial is None else ufunc(result, initial)

    if not skips_nan:

        @twin(ufunc.reduce)
        def from_ufunc(a: Tracer, /, axis: Any = 0, *args: Data, **options: Data) -> Any:
            return NotImplemented if args[1:] else reduced(a, axis, *args, **options)


_reduces(np.add, 0.0, np.sum)
_reduces(np.multiply, 1.0, np.prod)
_reduces(np.maximum, -np.inf, np.max, np.amax)
_reduces(np.minimum, np.inf, np.min, np.amin)
_reduces(np.add, 0.0, np.nansum, skips_nan=True)
_reduces(np.multiply, 1.0, np.nanprod, skips_nan=True)
_reduces(np.maximum, -np.inf, np.nanmax, skips_nan=True)
_reduces(np.minimum, np.inf, np.nanmin, skips_nan=True)


def _mean_of(a: Any, kept: Any, axis: Any, keepdims: bool, ddof: float = 0) -> Any:
    total = np.where(kept, a, 0).sum(axis, keepdims=keepdims)
    return total / _count_of(kept, axis, keepdims, ddof, total.dtype)


def _count_of(kept: Any, axis: Any, keepdims: bool, ddof: float, dtype: Any) -> Any:
    count = kept.sum(axis, keepdims=keepdims).astype(np.promote_types(dtype, np.float32))
    return np.maximum(count - ddof, 0)


def _averages(mean: Any, var: Any, std: Any, skips_nan: bool = False) -> None:
    @twin(mean)
    def average(
        a: Tracer,
        axis: Any = None,
        dtype: Any = None,
        *,
        keepdims: bool = False,
        where: Data = True,
    ) -> Any:
        return _mean_of(a, _kept(a, where, skips_nan), axis, keepdims)

    def spread(
        function: Any,
        a: Tracer,
        axis: Any = None,
        dtype: Any = None,
        *,
        ddof: float = 0,
        keepdims: bool = False,
        where: Data = True,
        mean: Data = None,
        correction: Any = None,
    ) -> Any:
        kept, ddof = _kept(a, where, skips_nan), ddof if correction is None else correction
        centre = _mean_of(a, kept, axis, keepdims=True) if mean is None else mean
        deviations = np.where(kept, a - centre, 0)
        if function is var:
            return _mean_of(deviations * deviations, kept, axis, keepdims, ddof)
        count = _count_of(kept, axis, keepdims, ddof, deviations.dtype)
        return standard_deviation(deviations, count, axis, keepdims)

    for function in (var, std):
        twin(function)(partial(spread, function))


_averages(np.mean, np.var, np.std)
_averages(np.nanmean, np.nanvar, np.nanstd, skips_nan=True)


@twin(np.nancumsum)
def nancumsum(a: Tracer, axis: Any = None, dtype: Any = None) -> Any:
    return np.cumsum(np.where(np.isnan(a), 0, a), axis)


@twin(np.nancumprod)
def nancumprod(a: Tracer, axis: Any = None, dtype: Any = None) -> Any:
    return np.cumprod(np.where(np.isnan(a), 1, a), axis)


@twin(np.average)
def average(
    a: Tracer,
    axis: Any = None,
    weights: Data = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    given: Any = np.ones_like(a) if weights is None else as_tracer(weights)
    if given.shape != a.shape:  # It has only the axes that are averaged, in the order of `axis`.
        given = np.moveaxis(given[(..., *[None] * (a.ndim - given.ndim))], range(given.ndim), axis)
    total = np.broadcast_to(given, a.shape).sum(axis, keepdims=keepdims)
    result = (a * given).sum(axis, keepdims=keepdims) / total
    return (result, total) if returned else result


@twin(np.linalg.norm, np.linalg.vector_norm)
def norm_of_a_number(x: Tracer, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    return NotImplemented if x.ndim else np.linalg.norm(x.reshape(1), ord)


# Sorting. Equal elements keep their order, so each has one place that its gradient comes from.


@twin(np.sort)
def sort(a: Tracer, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return np.take_along_axis(a, np.argsort(a, axis, stable=True), axis)


@twin(np.median)
def median(a: Tracer, axis: Any = None, *, keepdims: bool = False) -> Any:
    if isinstance(axis, tuple | list) or not a.size:
        return NotImplemented
    rows = np.moveaxis(sort(a, axis), axis or 0, -1)
    middle = rows[..., (rows.shape[-1] - 1) // 2 : rows.shape[-1] // 2 + 1].mean(-1)
    return np.expand_dims(middle, axis) if keepdims and axis is not None else middle


@twin(np.trace)
def trace(a: Tracer, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return np.diagonal(a, offset, axis1, axis2).sum(-1)


@twin(np.linalg.trace)
def trace_of_each(x: Tracer, /, *, offset: int = 0, dtype: Any = None) -> Any:
    return trace(x, offset, -2, -1)
