"""The derivatives of `prod` and `cumprod`. A factor's slope is the product of the others.

`y / a` would be the short way to that. But `y` may leave the range of floats where the slope does
not: in float32, `prod([1e20, 1e20])` is inf, and both slopes are 1e20. So each factor is split into
a float and a power of two. The floats are multiplied, the exponents are added as integers, and
`ldexp` puts the two together at the end.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from minifuser.ir.types import DTYPE_NAMES, Shape
from minifuser.ops.builder import Var
from minifuser.ops.splicing import with_item

# Logarithms are added up as integers with this many bits after the point. A sum of floats would
# round at each step, and drift in a long row.
_FRACTION_BITS = 24


class _Factors(NamedTuple):
    """Each is `scaled * 2 ** exponent`. The running product of `scaled` stays between 1 and 2."""

    scaled: Var
    exponent: Var
    running_exponent: Var


def _split(a: Var, axis: int) -> _Factors:
    """0, inf and NaN stay as they are, with the exponent 0."""
    wide = a.cast(dtype=DTYPE_NAMES[np.promote_types(a.dtype, np.float32)])
    logarithm = abs(wide).log2()
    steps = (logarithm.isfinite().where(logarithm, 0) * 2**_FRACTION_BITS).rint().cast(dtype="i64")
    total = steps.cumsum(axes=[axis])
    running_exponent = total >> _FRACTION_BITS
    exponent = running_exponent - ((total - steps) >> _FRACTION_BITS)
    return _Factors(wide.ldexp(-exponent), exponent, running_exponent)


def product_rule(g: Var, y: Var, a: Var, axes: Shape) -> Var:
    """Lay the factors of each product out in one row."""
    order = [*(axis for axis in range(a.ndim) if axis not in axes), *axes]
    transposed = a.transpose(axes=order)
    rows = transposed.reshape(shape=(y.size, a.size // y.size))
    slopes = _products_of_the_others(rows).reshape(shape=transposed.shape)
    return g * slopes.transpose(axes=np.argsort(order).tolist())


def _products_of_the_others(rows: Var) -> Var:
    """All before it times all after it. Nothing is divided, so a zero needs no care."""
    if not rows.size:
        return rows
    scaled, exponent, _ = _split(rows, 1)
    before, after = _product_before(scaled), _flipped(_product_before(_flipped(scaled, 1)), 1)
    return (before * after).ldexp(exponent.sum(axes=[1]) - exponent)


def _product_before(rows: Var) -> Var:
    """`[a, b, c]` gives `[1, a, a * b]`."""
    count, length = rows.shape
    ones = rows.builder.append("broadcast", np.ones((), rows.dtype), shape=(count, 1))
    all_but_last = rows.slice(start=(0, 0), shape=(count, length - 1), step=(1, 1))
    return ones.concatenate(all_but_last, axis=1).cumprod(axes=[1])


def running_product_rule(g: Var, y: Var, a: Var, axes: Shape) -> Var:
    """`a[i]` gets the sum of `g[j] * y[j] / a[i]`, over each `j` from `i` on.

    A row's first 0 or inf cannot be divided out, so for that one `y` is computed again without it.
    """
    (axis,) = axes
    scaled, exponent, running_exponent = _split(a, axis)
    is_special = a.equal(0) | a.isinf()
    is_first = is_special & is_special.cast(dtype="i64").cumsum(axes=axes).equal(1)
    terms_without = (g * is_first.where(1, scaled).cumprod(axes=axes)).ldexp(running_exponent)
    total, shift = _sum_in_range(g * scaled.cumprod(axes=axes), running_exponent, axis)
    divided = (total / is_special.where(1, scaled)).ldexp(shift - exponent)
    return is_first.where(sum_from_the_end(terms_without, axis), divided)


def _sum_in_range(terms: Var, exponents: Var, axis: int) -> tuple[Var, Var]:
    """The sums of `terms * 2 ** exponents` from the end, as `total * 2 ** shift`.

    The sum is a slope times a factor, so in float32 it may be as large as 2 ** 256, or as small as
    2 ** -256. No one shift suits all of that, and each element takes the best of three.
    """
    limits = np.finfo(terms.dtype)
    reach = int(limits.maxexp) + limits.nmant
    small, plain, large = (
        sum_from_the_end(terms.ldexp(exponents - shift), axis) for shift in (-reach, 0, reach)
    )
    is_small = (abs(plain) < limits.tiny / limits.eps) & small.isfinite() & small.not_equal(0)
    total = is_small.where(small, plain.isfinite().where(plain, large))
    return total, is_small.where(-reach, plain.isfinite().where(0, reach))


def sum_from_the_end(g: Var, axis: int) -> Var:
    """A running sum that starts at the last element."""
    return _flipped(_flipped(g, axis).cumsum(axes=[axis]), axis)


def _flipped(a: Var, axis: int) -> Var:
    start = with_item((0,) * a.ndim, axis, a.shape[axis] - 1)
    return a.slice(start=start, shape=a.shape, step=with_item((1,) * a.ndim, axis, -1))
