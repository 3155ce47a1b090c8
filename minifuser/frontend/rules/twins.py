"""Gradients for library calls that can be written in functions which have one.

NumPy still computes the value, so it has NumPy's bits, warnings and errors. Its *twin*, here, is
what is differentiated. That of `np.trace(a)` is `np.diagonal(a).sum()`.

A twin's parameters are annotated as a rule's are. A call that does not fit has no gradient.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from minifuser.frontend.operands import as_tracer, leaves_of, map_leaves
from minifuser.frontend.rules.reductions import standard_deviation
from minifuser.frontend.rules.registry import Data, Table, apply_rule, rule
from minifuser.frontend.slopes import detached, differentiated_as, has_gradient
from minifuser.frontend.tracer import Tracer

_TWINS: Table = {}
twin = partial(rule, table=_TWINS)


def with_twins_gradient(
    result: Any, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """The result of a library call, with a gradient if it needs one and the function has a twin."""
    operands = [each for each in leaves_of((args, kwargs)) if isinstance(each, Tracer)]
    if not all(map(has_gradient, leaves_of(result))) or any(x.dtype.kind == "c" for x in operands):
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
    combined = _log_sum_exp if ufunc is np.logaddexp else ufunc.reduce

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
            return neutral if initial is None else initial
        terms = np.where(_kept(a, where, skips_nan), a, neutral)
        result = combined(terms, axis, keepdims=keepdims)
        return result if initial is None else ufunc(result, initial)

    if not skips_nan:

        @twin(ufunc.reduce)
        def from_ufunc(a: Tracer, /, axis: Any = 0, *args: Data, **options: Data) -> Any:
            return NotImplemented if args[1:] else reduced(a, axis, *args, **options)


def _log_sum_exp(a: Any, axis: Any, keepdims: bool) -> Any:
    """Subtract the largest first, so that `exp` cannot overflow."""
    largest = detached(a.max(axis, keepdims=True))
    total = np.exp(a - largest).sum(axis, keepdims=keepdims)
    return np.log(total) + largest.reshape(total.shape)


_reduces(np.add, 0.0, np.sum)
_reduces(np.logaddexp, -np.inf)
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


# Sorting. Equal elements keep their order, so each has one place that its gradient comes from.


@twin(np.sort)
def sort(
    a: Tracer, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None
) -> Any:
    return np.take_along_axis(a, np.argsort(a, axis, stable=True), axis)


def _ranks(median: Any, quantile: Any, percentile: Any, skips_nan: bool = False) -> None:
    @twin(quantile)
    def fraction(a: Tracer, q: Tracer, axis: Any = None, *, keepdims: bool = False) -> Any:
        """A point on the line between two neighbours in the sorted row. NaNs are put at its end."""
        if not a.size:
            return 0.0
        kept = _kept(a, True, skips_nan)
        rows = sort(_in_rows(np.where(kept, a, np.inf), axis))
        place = np.maximum(_in_rows(kept, axis).sum(-1, keepdims=True) - 1, 0) * q.ravel()
        low, high = (
            np.take_along_axis(rows, rounded(place).astype(int), -1)
            for rounded in (np.floor, np.ceil)
        )
        share = place - np.floor(place)
        shape = (*q.shape, *kept.any(axis, keepdims=keepdims).shape)
        return (low * (1 - share) + high * share).T.reshape(shape)

    @twin(percentile)
    def percentage(a: Tracer, q: Tracer, axis: Any = None, *, keepdims: bool = False) -> Any:
        return fraction(a, as_tracer(np.divide(q, 100)), axis, keepdims=keepdims)

    @twin(median)
    def middle(a: Tracer, axis: Any = None, *, keepdims: bool = False) -> Any:
        return fraction(a, as_tracer(0.5), axis, keepdims=keepdims)


def _in_rows(a: Any, axis: Any) -> Any:
    """A matrix with one row for each result of a reduction along these axes."""
    axes = normalize_axis_tuple(range(a.ndim) if axis is None else axis, a.ndim)
    moved = np.moveaxis(a, axes, range(-len(axes), 0))
    return moved.reshape(-1, math.prod(a.shape[each] for each in axes))


_ranks(np.median, np.quantile, np.percentile)
_ranks(np.nanmedian, np.nanquantile, np.nanpercentile, skips_nan=True)


# These have rules, which leave a few calls to NumPy.


@twin(np.pad)
def odd_reflection(array: Tracer, pad_width: Any, mode: Any, *, reflect_type: Any) -> Any:
    """The mirror image is turned upside down too: `[a, b]` goes on with `2 * b - a`."""
    widths = np.broadcast_to(pad_width, (array.ndim, 2))
    if reflect_type != "odd" or np.any(widths.max(1) >= np.array(array.shape)):
        return NotImplemented
    result: Any = array
    for is_padded in np.eye(array.ndim, dtype=int):
        sides = (widths * is_padded[:, None]).tolist()
        result = 2 * np.pad(result, sides, "edge") - np.pad(result, sides, mode)
    return result


@twin(np.linalg.norm, np.linalg.vector_norm)
def norm_of_a_number(x: Tracer, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    return NotImplemented if x.ndim else np.linalg.norm(x.reshape(1), ord)


@twin(np.nan_to_num)
def nan_to_num(x: Tracer, copy: Any = True, **replacements: Any) -> Any:
    return np.where(np.isfinite(x), x, 0)


@twin(np.round, np.around)
def round_(a: Tracer, decimals: int = 0) -> Any:
    return 0.0
