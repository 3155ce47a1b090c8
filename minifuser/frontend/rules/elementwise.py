"""Elementwise functions that are not ufuncs."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from minifuser.frontend.operands import as_tracer, depends_on_data, is_python_number
from minifuser.frontend.rules.creation import ascontiguousarray
from minifuser.frontend.rules.registry import Data, rule
from minifuser.frontend.rules.ufuncs import elementwise
from minifuser.frontend.trace import current_trace
from minifuser.frontend.tracer import NumberTracer, Tracer
from minifuser.ops import functions

LARGEST_STORED_TRIANGLE = 256  # Rows or columns. A smaller one is a constant, and needs no kernel.
_LAST_EXACT_POWER_OF_TEN = 22  # In float64, 1e23 is rounded.


def _one_op(function: Any) -> None:
    @rule(function)
    def record(x: Tracer) -> Any:
        return elementwise(function.__name__, x)


for _function in (functions.sigmoid, functions.relu, functions.erf, functions.rsqrt):
    _one_op(_function)


@rule(np.where)
def where(condition: Tracer, x: Data, y: Data, /) -> Any:
    if type(x) is int or type(y) is int:
        # Unlike a ufunc, np.where may wrap an int that does not fit. Let it say what it does.
        x, y = (_as_where_converts(x, y), _as_where_converts(y, x))
    return Tracer.new(elementwise("where", condition, x, y).value)


def _as_where_converts(item: Any, other: Any) -> Any:
    if type(item) is int and isinstance(other, Tracer) and other.dtype.kind in "iu":
        return np.where(True, item, other.dtype.type())[()]
    return item


@rule(np.clip)
def clip(a: Tracer, *bounds: Data, **named: Data) -> Any:
    if not named.keys() <= {"a_min", "a_max", "min", "max"} or len(bounds) > 2:
        return NotImplemented
    check: Any = np.clip  # NumPy knows which of its four names for the bounds go together.
    check(0, *[0] * len(bounds), **dict.fromkeys(named, 0))
    given = dict(zip(("min", "max"), bounds, strict=False))
    given |= {name.removeprefix("a_"): bound for name, bound in named.items()}
    low, high = given.get("min"), given.get("max")
    if a.dtype.kind in "iu":  # NumPy drops a bound that no element could reach.
        limits = np.iinfo(a.dtype)
        low, high = (_pinned_if_outside(bound, limits) for bound in (low, high))
        low = None if type(low) is int and low <= limits.min else low
        high = None if type(high) is int and high >= limits.max else high
    if low is None:
        return np.positive(a) if high is None else np.minimum(a, high)
    return np.maximum(a, low) if high is None else elementwise("clip", a, low, high)


def _pinned_if_outside(bound: Any, limits: Any) -> Any:
    if not isinstance(bound, NumberTracer) or not isinstance(bound, int) or depends_on_data(bound):
        return bound
    fits = limits.min <= current_trace().evaluate(bound.value) <= limits.max
    return bound if fits else bound.pinned("a bound")


@rule(np.round, np.around)
def round_(a: Tracer, decimals: int = 0) -> Any:
    if a.dtype.kind != "f" or not 0 <= operator.index(decimals) <= _LAST_EXACT_POWER_OF_TEN:
        return NotImplemented
    if not decimals:
        return np.rint(a)
    rounded = np.rint(np.multiply(a, 10.0**decimals)) / 10.0**decimals
    return rounded if a.flags.f_contiguous else ascontiguousarray(rounded)


@rule(np.fix)
def fix(x: Tracer) -> Any:
    return np.trunc(x)


@rule(np.nan_to_num)
def nan_to_num(
    x: Tracer, copy: bool = True, nan: Data = 0.0, posinf: Data = None, neginf: Data = None
) -> Any:
    replacements = [each for each in (nan, posinf, neginf) if each is not None]
    if x.dtype.kind != "f" or not x.ndim or not all(map(is_python_number, replacements)):
        return NotImplemented
    largest = np.finfo(x.dtype).max
    result = np.where(np.equal(x, np.inf), largest if posinf is None else posinf, x)
    result = np.where(np.equal(x, -np.inf), -largest if neginf is None else neginf, result)
    result = np.where(np.isnan(x), nan, result)
    if not copy:
        x[...] = result
    return result if copy else x


@rule(np.real)
def real(val: Data) -> Any:
    is_real = isinstance(val, Tracer) and val.dtype.kind != "c"
    return val if is_real else NotImplemented


@rule(np.outer)
def outer(a: Tracer, b: Tracer) -> Any:
    return a.ravel()[:, None] * b.ravel()[None, :]


def _has_an_outer(ufunc: np.ufunc) -> None:
    @rule(ufunc.outer)
    def all_pairs(a: Tracer, b: Tracer, /, *, dtype: Any = None) -> Any:
        options = {} if dtype is None else {"dtype": dtype}
        return ufunc(a[(..., *[None] * b.ndim)] if a.ndim else a, b, **options)


for _ufunc in vars(np).values():
    if isinstance(_ufunc, np.ufunc) and _ufunc.nin == 2 and not _ufunc.signature:
        _has_an_outer(_ufunc)


@rule(np.tri)
def tri(N: int, M: int | None = None, k: int = 0, dtype: Any = float) -> Any:
    """A large one is computed where it is used, so that a causal mask takes no memory."""
    shape = (N, N if M is None else M)
    if any(type(each) is not int for each in (*shape, k)) or min(shape) <= LARGEST_STORED_TRIANGLE:
        return NotImplemented
    return _at_or_below(shape, k).astype(dtype)


@rule(np.tril)
def tril(m: Tracer, k: int = 0) -> Any:
    return np.where(_at_or_below(m.shape, k), m, m.dtype.type()) if m.ndim >= 2 else NotImplemented


@rule(np.triu)
def triu(m: Tracer, k: int = 0) -> Any:
    return (
        np.where(_at_or_below(m.shape, k - 1), m.dtype.type(), m) if m.ndim >= 2 else NotImplemented
    )


def _at_or_below(shape: tuple[int, ...], diagonal: int) -> Any:
    rows, columns = (np.arange(size, dtype=np.int32) for size in shape[-2:])
    return np.greater_equal(as_tracer(rows[:, None] + diagonal), as_tracer(columns))
