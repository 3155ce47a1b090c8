"""Operators that work on each element.

At a kink, PyTorch and JAX often choose different slopes, and NumPy's functions get JAX's. So an
operator with a kink says what its gradient is, with `with_slope` or `differentiated_as`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from minifuser.frontend.slopes import differentiated_as, with_slope
from minifuser.ops import functions
from minifuser.pytorch.aten.table import op
from minifuser.pytorch.aten.tensors import (
    converted,
    in_float32,
    is_tensor,
    numpy_call,
    promoted,
    result_type,
)


def _absolute(x: Any) -> Any:
    """The slope at 0 is 0."""
    return with_slope(abs(x), x, lambda: np.sign(x))


def _copysign(x: Any, other: Any) -> Any:
    """The slope at 0 is 0."""
    result = np.copysign(x, other)
    return with_slope(result, x, lambda: np.sign(x) * np.sign(result))


def _first_at_ties(extreme: np.ufunc, is_first: np.ufunc) -> Callable[..., Any]:
    return lambda a, b: differentiated_as(
        extreme(a, b), lambda: np.where(is_first(a, b) | np.isnan(b), a, b)
    )


# fmt: off
_ON_FLOATS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in (
        "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "reciprocal",
        "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh",
        "atanh", "arcsin", "arccos", "arctan", "deg2rad", "rad2deg",
    )},
    **{name: partial(numpy_call, getattr(functions, name)) for name in ("sigmoid", "erf", "rsqrt")},
}
_ON_ANY: dict[str, Callable[..., Any]] = {
    "abs absolute": _absolute, "neg negative": np.negative,
    "floor": np.floor, "ceil": np.ceil, "trunc fix": np.trunc, "bitwise_not": np.invert,
    "logical_not": np.logical_not, "isnan": np.isnan, "isinf": np.isinf, "isfinite": np.isfinite,
    "signbit": np.signbit,
}
_ON_PAIRS: dict[str, Callable[..., Any]] = {
    "eq": np.equal, "ne not_equal": np.not_equal, "lt less": np.less, "gt greater": np.greater,
    "le less_equal": np.less_equal, "ge greater_equal": np.greater_equal,
    "maximum": np.maximum, "minimum": np.minimum,
    "fmax": _first_at_ties(np.fmax, np.greater_equal),
    "fmin": _first_at_ties(np.fmin, np.less_equal),
    "remainder": np.remainder, "fmod": np.fmod, "floor_divide floordiv": np.floor_divide,
    "bitwise_and __and__": np.bitwise_and, "bitwise_or __or__": np.bitwise_or,
    "bitwise_xor __xor__": np.bitwise_xor, "logical_and": np.logical_and,
    "logical_or": np.logical_or, "logical_xor": np.logical_xor,
    "bitwise_left_shift __lshift__": np.left_shift,
    "bitwise_right_shift __rshift__": np.right_shift,
}
_ON_PAIRS_OF_FLOATS: dict[str, Callable[..., Any]] = {
    "atan2 arctan2": np.arctan2, "hypot": np.hypot, "copysign": _copysign,
    "logaddexp": np.logaddexp,
}
# fmt: on


def _unary(function: Callable[..., Any], to_float: bool) -> Callable[..., Any]:
    return lambda input: function(*promoted(input, to_float=to_float))


def _binary(function: Callable[..., Any], to_float: bool) -> Callable[..., Any]:
    return lambda input, other: function(*promoted(input, other, to_float=to_float))


def _enter_the_simple_ones() -> None:
    for table, wrap, to_float in (
        (_ON_FLOATS, _unary, True),
        (_ON_ANY, _unary, False),
        (_ON_PAIRS, _binary, False),
        (_ON_PAIRS_OF_FLOATS, _binary, True),
    ):
        for names, function in table.items():
            op(*names.split())(wrap(function, to_float))


_enter_the_simple_ones()


def scaled(tensor: Any, factor: Any) -> Any:
    """A factor of 1 that is known when compiling adds no node."""
    if type(factor) in (int, float, bool) and factor == 1:
        return tensor
    if result_type(tensor, factor) != tensor.dtype:
        raise TypeError(f"the factor must be a whole number for tensors of {tensor.dtype}")
    return tensor * converted(factor, tensor.dtype)


@op()
@in_float32
def add(input: Any, other: Any, alpha: Any = 1) -> Any:
    input, other = promoted(input, other)
    return input + scaled(other, alpha)


@op("sub", "subtract")
@in_float32
def sub(input: Any, other: Any, alpha: Any = 1) -> Any:
    input, other = promoted(input, other)
    return input - scaled(other, alpha)


@op()
def rsub(input: Any, other: Any, alpha: Any = 1) -> Any:
    return sub(other, input, alpha)


@op("mul", "multiply")
@in_float32
def mul(input: Any, other: Any) -> Any:
    return np.multiply(*promoted(input, other))


@op("div", "divide", "true_divide")
@in_float32
def div(input: Any, other: Any, rounding_mode: str | None = None) -> Any:
    if rounding_mode not in (None, "floor", "trunc"):
        raise ValueError(f"the rounding mode is None, 'floor' or 'trunc', not {rounding_mode!r}")
    input, other = promoted(input, other, to_float=rounding_mode is None)
    if rounding_mode is None:
        return input / other
    if rounding_mode == "floor":
        return input // other
    if input.dtype.kind == "f":
        return np.trunc(input / other)
    return (input - np.fmod(input, other)) // other


# PyTorch takes these shortcuts too.
_CHEAP_POWERS: dict[float, Callable[[Any], Any]] = {
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: np.sqrt,
    -0.5: lambda x: 1 / np.sqrt(x),
    -1: lambda x: 1 / x,
    -2: lambda x: differentiated_as(1 / (x * x), lambda: x**-2),  # `x * x` may be 0 or inf.
}


@op("pow")
@in_float32
def power(input: Any, exponent: Any) -> Any:
    if not is_tensor(exponent) and exponent in _CHEAP_POWERS:
        base = converted(input, result_type(input, exponent))
        if base.dtype.kind == "f" or exponent > 0:
            return _CHEAP_POWERS[exponent](base)
    base, exponent = promoted(input, exponent)
    return converted(np.power(base, exponent), base.dtype)  # NumPy's power of bools is an int8.


@op()
def square(input: Any) -> Any:
    return power(input, 2)


@op()
@in_float32
def erfc(input: Any) -> Any:
    """There is no op for it, so its far tail is 0 where PyTorch's is merely tiny."""
    return 1 - numpy_call(functions.erf, *promoted(input, to_float=True))


@op()
@in_float32
def logit(input: Any, eps: Any = None) -> Any:
    (x,) = promoted(input if eps is None else clamp(input, eps, 1 - eps), to_float=True)
    return with_slope(np.log(x / (1 - x)), x, lambda: 1 / (x * (1 - x)))


@op()
@in_float32
def xlogy(input: Any, other: Any) -> Any:
    x, y = promoted(input, other, to_float=True)
    product = x * np.log(y)
    result = np.where((x == 0) & ~np.isnan(y), 0, product)
    # At x = 0 the result is 0, but it still has the slope `log(y)`, if there is such a number.
    return differentiated_as(result, lambda: np.where((x == 0) & (y <= 0), 0, product))


@op()
@in_float32
def addcmul(input: Any, tensor1: Any, tensor2: Any, value: Any = 1) -> Any:
    input, tensor1, tensor2 = promoted(input, tensor1, tensor2)
    return input + scaled(tensor1, value) * tensor2


@op()
@in_float32
def addcdiv(input: Any, tensor1: Any, tensor2: Any, value: Any = 1) -> Any:
    input, tensor1, tensor2 = promoted(input, tensor1, tensor2, to_float=True)
    return input + scaled(tensor1, value) / tensor2


@op()
@in_float32
def lerp(input: Any, end: Any, weight: Any) -> Any:
    """It starts from the nearer end, so that a weight of 1 gives exactly `end`."""
    start, end, weight = promoted(input, end, weight)
    gap = end - start
    return np.where(abs(weight) < 0.5, start + weight * gap, end - gap * (1 - weight))


@op("clamp", "clip")
def clamp(input: Any, min: Any = None, max: Any = None) -> Any:
    bounds = [each for each in (min, max) if each is not None]
    if not bounds:
        raise TypeError("give min, max or both")
    result, *bounds = promoted(input, *bounds)
    if min is not None:
        result = _bounded(result, bounds[0], np.maximum, np.less)
    return result if max is None else _bounded(result, bounds[-1], np.minimum, np.greater)


def _bounded(x: Any, bound: Any, limit: np.ufunc, is_beyond: np.ufunc) -> Any:
    """Exactly at the bound, all of the gradient goes to `x`."""
    return differentiated_as(limit(x, bound), lambda: np.where(is_beyond(x, bound), bound, x))


@op()
def clamp_min(input: Any, min: Any) -> Any:
    return clamp(input, min=min)


@op()
def clamp_max(input: Any, max: Any) -> Any:
    return clamp(input, max=max)


@op()
def where(condition: Any, input: Any = None, other: Any = None) -> Any:
    if input is None and other is None:
        return list(np.nonzero(condition))
    return np.where(condition, *promoted(input, other))


@op()
def masked_fill(input: Any, mask: Any, value: Any) -> Any:
    if is_tensor(value) and value.ndim:
        raise ValueError(f"the value must be one number, not of shape {value.shape}")
    if type(value) in (int, float) and input.dtype.kind != "b" and abs(value) != np.inf:
        limits = np.finfo(input.dtype) if input.dtype.kind == "f" else np.iinfo(input.dtype)
        if abs(value) > int(limits.max) + 1:
            raise ValueError(f"{value} does not fit {input.dtype}")
    return np.where(mask, converted(value, input.dtype), input)


@op("sign", "sgn")
def sign(input: Any) -> Any:
    """That of a NaN is 0."""
    if input.dtype.kind == "b":
        return input.copy()
    return (input > 0).astype(input.dtype) - (input < 0).astype(input.dtype)


@op("round")
@in_float32
def rounded(input: Any, decimals: int = 0) -> Any:
    return np.round(input, decimals) if input.dtype.kind == "f" else input.copy()


@op()
def frac(input: Any) -> Any:
    return input - np.trunc(input)


@op()
def nan_to_num(input: Any, nan: Any = None, posinf: Any = None, neginf: Any = None) -> Any:
    return np.nan_to_num(input, nan=0.0 if nan is None else nan, posinf=posinf, neginf=neginf)
