"""Ufuncs. Most are one op; the rest are written here in terms of those."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minifuser.frontend.operands import as_operand, as_tracer, cast, depends_on_data, pinned
from minifuser.frontend.slopes import differentiated_as
from minifuser.frontend.trace import current_trace
from minifuser.frontend.tracer import Tracer
from minifuser.ir.types import DType
from minifuser.ops.promotion import apply_elementwise, promotion_kind
from minifuser.ops.table import OPS

_OP_NAMES = {op.numpy: op.name for op in OPS.values() if op.promote}


def elementwise(kind: str, *operands: Any) -> Any:
    """Record one op. As from a ufunc, a result with no axes is a scalar."""
    value = apply_elementwise(current_trace(), kind, [as_operand(each) for each in operands])
    return Tracer.new(value, is_scalar=not value.type.rank)


def record_ufunc(ufunc: np.ufunc, inputs: Sequence[Any], dtype: Any, casting: Any) -> Any:
    """The result, or `NotImplemented` if only NumPy can compute it."""
    if ufunc not in _OP_NAMES and ufunc not in _COMPOSED:
        return NotImplemented
    is_plain = dtype is None and casting == "same_kind"
    if is_plain and ufunc not in _COMPOSED and ufunc is not np.power:
        return elementwise(_OP_NAMES[ufunc], *inputs)

    operands = [as_operand(each) for each in inputs]
    dtypes = ufunc.resolve_dtypes(
        (*map(promotion_kind, operands), *[None] * ufunc.nout),
        signature=(*[None] * ufunc.nin, *[None if dtype is None else np.dtype(dtype)] * ufunc.nout),
        casting=casting,
    )
    if any(each.kind not in "biuf" for each in dtypes) or _is_quirky(ufunc, dtypes[0]):
        return NotImplemented
    converted = [Tracer.new(cast(*pair)) for pair in zip(operands, dtypes, strict=False)]
    if ufunc is np.power:
        return _power(converted[0], converted[1], inputs[1])
    if ufunc in _COMPOSED:
        return _compose(_COMPOSED[ufunc], converted, dtypes[ufunc.nin :])
    return elementwise(_OP_NAMES[ufunc], *converted)


def _is_quirky(ufunc: np.ufunc, dtype: DType) -> bool:
    """The integer 1 / 0 depends on the processor, and float16 has its own spacing."""
    return (ufunc is np.reciprocal and dtype.kind != "f") or (ufunc is np.spacing and dtype == "f2")


def _compose(formula: Callable[..., Any], operands: list[Tracer], dtypes: Sequence[DType]) -> Any:
    """Like NumPy's own loops, a formula works on float16 in float32 and rounds once."""
    widened = [as_tracer(x, np.dtype("f4")) if x.dtype == np.float16 else x for x in operands]
    results = formula(*widened)
    values = [
        cast(result.value, dtype)
        for result, dtype in zip(results if len(dtypes) > 1 else [results], dtypes, strict=True)
    ]
    tracers = tuple(Tracer.new(value, is_scalar=not value.type.rank) for value in values)
    return tracers if len(tracers) > 1 else tracers[0]


def _power(base: Any, exponent: Any, given: Any) -> Any:
    """`pow` is slow, and NumPy itself treats some scalar exponents as other functions."""
    if exponent.ndim or depends_on_data(given):
        power = elementwise("pow", base, exponent)
        has_shortcut = exponent.size == 1 and base.dtype in (np.float32, np.float64)
        if not has_shortcut:
            return power
        # `sqrt` has no slope by the exponent, so the gradient must be that of `pow`.
        either = elementwise("where", exponent == 0.5, np.sqrt(base), power)
        return differentiated_as(either, lambda: power)
    number = np.array(pinned(given, "an exponent"), base.dtype)
    if base.dtype.kind in "iu" and number >= 0:
        return _repeated_product(base, int(number))
    if base.dtype in (np.float32, np.float64):
        if number in (1, 2):
            return _repeated_product(base, int(number))
        if number in (0.5, -1):
            return np.sqrt(base) if number == 0.5 else 1 / base
    return elementwise("pow", base, exponent)


def _repeated_product(base: Any, count: int) -> Any:
    if count <= 1:
        return +base if count else base * 0 + 1
    half = base if count < 4 else _repeated_product(base, count // 2)
    return half * half * base if count % 2 else half * half


def _log_add(exp: Any, log1p: Callable[[Any], Any]) -> Callable[..., Any]:
    def formula(a: Any, b: Any) -> Any:
        # `maximum` and `abs` have kinks at a tie, where this function has none.
        larger, smaller = np.where(a >= b, a, b), np.where(a >= b, b, a)
        gap = np.where(np.isinf(a) & (a == b), 0, smaller - larger)  # inf - inf is NaN.
        return larger + log1p(exp(gap))

    return formula


def _modf(x: Any) -> tuple[Any, Any]:
    whole = np.trunc(x)
    fraction = np.where(np.isinf(x), 0, x - whole)
    # For -2.0 the sign of a zero is changed, which `copysign` would take for a slope of -1.
    return differentiated_as(np.copysign(fraction, x), lambda: fraction), whole


def _lcm(a: Any, b: Any) -> Any:
    unsigned = np.dtype(f"u{a.dtype.itemsize}")
    a, b = (abs(each).astype(unsigned) for each in (a, b))
    return a // np.gcd(a, b) * b


def _spacing(x: Any) -> Any:
    infinity = x.dtype.type(np.inf)
    return np.nextafter(x, np.where(x < 0, -infinity, infinity)) - x


_COMPOSED: dict[np.ufunc, Callable[..., Any]] = {
    np.positive: np.copy,
    np.conjugate: np.copy,
    np.fabs: abs,
    np.square: lambda x: x * x,
    np.reciprocal: lambda x: 1 / x,
    np.float_power: lambda a, b: elementwise("pow", a, b),
    np.deg2rad: lambda x: x * (x.dtype.type(np.pi) / 180),
    np.rad2deg: lambda x: x * (180 / x.dtype.type(np.pi)),
    np.logaddexp: _log_add(np.exp, np.log1p),
    np.logaddexp2: _log_add(np.exp2, lambda x: np.log1p(x) * float(np.log2(np.e))),
    np.divmod: lambda a, b: (a // b, a % b),
    np.modf: _modf,
    np.frexp: lambda x: (elementwise("mantissa", x), elementwise("exponent", x)),
    np.lcm: _lcm,
    np.spacing: _spacing,
}
_COMPOSED |= {np.radians: _COMPOSED[np.deg2rad], np.degrees: _COMPOSED[np.rad2deg]}
