"""The derivative of each op, written in other ops.

A rule gets `g`, the gradient of the op's result, then that result `y`, and then the operands and
the attributes. It gives the gradient of each operand, or None where none flows. backward.py then
undoes any broadcast and cast, so a rule need not. At ties and kinks, the choices are JAX's.

A formula must not overflow where the slope itself does not. That of `arcsinh` is
`1 / sqrt(a * a + 1)` in a textbook, but in float32 `a * a` is inf at 1e22, and the slope is 1e-22.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from minifuser.autodiff.long_products import product_rule, running_product_rule, sum_from_the_end
from minifuser.ir.types import Shape
from minifuser.ops.builder import Var
from minifuser.ops.products import Letters, read_letters
from minifuser.parts import part

Rule = Callable[..., Any]

# These need no rule: like `floor`, their slope is 0 wherever they have one.
FLAT = ("sign", "floor", "ceil", "trunc", "rint", "floor_divide", "exponent", "detach")
# No gradient reaches these: they give integers or bools, take no array, or stand for a graph.
UNREACHED = (
    *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "gcd", "iota"),
    *("logical_and", "logical_or", "logical_xor", "logical_not", "invert", "bitwise_count"),
    *("bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift"),
    *("isnan", "isinf", "isfinite", "signbit", "Constant", "count", "from_python"),
    "check_index",
    *("FusionGroup", "FusedConcat", "Gradient", "prim::CallFunction"),
)


class Patch(NamedTuple):
    """The gradient of a slice: zero everywhere else.

    Kept in this form, those of `x[:4]` and `x[4:]` become one concatenation, and not a sum of two
    arrays that are padded with zeros.
    """

    start: Shape
    step: Shape
    gradient: Var


class Masked(NamedTuple):
    """A gradient that is 0 wherever the mask is false, because those elements were left out."""

    gradient: Var
    mask: Var


Term = Var | Patch | Masked  # What one use of a value adds to that value's gradient.


@part("undo_broadcast")
def undo_broadcast(g: Var, shape: Shape) -> Var:
    """An operand of this shape was broadcast to that of `g`. Return its own gradient."""
    extra = len(g.shape) - len(shape)
    own = (1,) * extra + shape
    axes = [axis for axis, size in enumerate(g.shape) if size != own[axis]]
    return (g.sum(axes=axes) if axes else g).reshape(shape=shape)


@part("derivative_rule")
def divide_rule(g: Var, y: Var, a: Var, b: Var) -> tuple[Var, Var]:
    """The gradients of `a` and `b`, given the gradient `g` of `y = a / b`."""
    per_unit = g / b
    return per_unit, -per_unit * y


def _power(g: Var, y: Var, a: Var, b: Var) -> tuple[Var, Var]:
    """Where a slope is 0, its formula may give 0 * inf. There, the base is replaced by 1.

    `a ** 0` is flat, but `b * a ** (b - 1)` is NaN if `1 / a` overflows. `0 ** b` is flat too, but
    `y * log(a)` is NaN.
    """
    is_flat_in_a = b.equal(0) & ~(abs(a) >= np.finfo(a.dtype).tiny)
    is_flat_in_b = y.equal(0) | (a.equal(0) & b.equal(0))
    return g * (b * is_flat_in_a.where(1, a) ** (b - 1)), g * y * is_flat_in_b.where(1, a).log()


def _shrunk(a: Var, b: Var) -> tuple[Var, Var, Var, Var]:
    """`a / scale`, `b / scale`, the sum of their squares, and `scale`, the larger magnitude.

    That sum is from 1 to 2, and cannot overflow. At (0, 0) it is made 1, so the slopes are 0.
    """
    larger = abs(a).maximum(abs(b)).detach()
    is_origin = larger.equal(0)
    scale = is_origin.where(1, larger)
    a, b = (each.isinf().where(each.sign(), each / scale) for each in (a, b))
    return a, b, is_origin.where(1, a * a + b * b), scale


def _hypot(g: Var, y: Var, a: Var, b: Var) -> tuple[Var, Var]:
    """`a / y` and `b / y`, without `y`, which is inf for two floats near the largest."""
    a, b, squares, _ = _shrunk(a, b)
    return g * (a / squares.sqrt()), g * (b / squares.sqrt())


def _arctan2(g: Var, y: Var, a: Var, b: Var) -> tuple[Var, Var]:
    """`b / (a * a + b * b)` and `-a / (a * a + b * b)`."""
    a, b, squares, scale = _shrunk(a, b)
    return g * b / squares / scale, -g * a / squares / scale


def _arctan(g: Var, y: Var, a: Var) -> Var:
    """`1 / (1 + a * a)`. Where the square overflows, the 1 makes no difference."""
    square = a * a
    return square.isinf().where(g / a / a, g / (1 + square))


def _one_less_square(a: Var) -> Var:
    """Near 1, `1 - a * a` would lose half of its digits, as the square is rounded first."""
    return (1 - a) * (1 + a)


def _extreme(g: Var, y: Var, a: Var, b: Var) -> tuple[Var, Var]:
    """At a tie, each gets half."""
    share = a.equal(b).where(g / 2, g)
    return a.equal(y).where(share, 0), b.equal(y).where(share, 0)


def _clip(g: Var, y: Var, a: Var, low: Var, high: Var) -> tuple[Var, Var, Var]:
    raised = a.maximum(low)
    d_raised, d_high = _extreme(g, y, raised, high)
    return (*_extreme(d_raised, raised, a, low), d_high)


def _either(g: Var, takes_first: Var) -> tuple[Var, Var]:
    return takes_first.where(g, 0), takes_first.where(0, g)


def _where(g: Var, y: Var, condition: Var, a: Var, b: Var) -> tuple[None, Masked, Masked]:
    d_a, d_b = _either(g, condition)
    return None, Masked(d_a, condition), Masked(d_b, ~condition)


def _row_extreme(g: Var, y: Var, a: Var, axes: Shape) -> Var:
    """For a max or a min. Ties share the gradient: `max([3, 1, 3])` gives [0.5, 0, 0.5]."""
    is_extreme = a.equal(y).where(a.dtype.type(1), 0)
    return is_extreme * (g / is_extreme.sum(axes=axes))


def _pieces(g: Var, y: Var, *pieces: Var, axis: int) -> tuple[Var, ...]:
    start, gradients = [0] * len(g.shape), []
    for piece in pieces:
        gradients.append(g.slice(start=(*start,), shape=piece.shape, step=(1,) * len(start)))
        start[axis] += piece.shape[axis]
    return tuple(gradients)


def _windows(g: Var, y: Var, a: Var, axes: Shape, sizes: Shape) -> Var:
    for axis in reversed(axes):
        g = _overlap_and_add(g, axis)
    return g


def _overlap_and_add(g: Var, axis: int) -> Var:
    """Undo one window: element `i` gets the sum of all `g[place, k]` with `place + k == i`.

    Pad each row with zeros, and read it all again in rows that are one shorter. That moves row `k`
    to the right by `k`, so what belongs together is in one column:

        a b c 0 0    ->    a b c 0
        d e f 0 0          0 d e f
    """
    *others, last = range(g.ndim)
    pair = sorted((axis, last), key=g.shape.__getitem__)  # With fewer rows, there are fewer zeros.
    g = g.transpose(axes=(*others[:axis], *pair, *others[axis + 1 :]))
    before, (rows, columns), after = g.shape[:axis], g.shape[axis : axis + 2], g.shape[axis + 2 :]
    size, zero = rows + columns - 1, np.zeros((), g.dtype)
    zeros = g.builder.append("broadcast", zero, shape=(*before, rows, rows, *after))
    padded = g.concatenate(zeros, axis=axis + 1).reshape(shape=(*before, rows * (size + 1), *after))
    shape = (*before, rows * size, *after)
    shorter = padded.slice(start=(0,) * len(shape), shape=shape, step=(1,) * len(shape))
    total = shorter.reshape(shape=(*before, rows, size, *after)).sum(axes=[axis])
    return total.reshape(shape=(*before, size, *after))


def matmul_rule(g: Var, y: Var, a: Var, b: Var, subscripts: str | None = None) -> tuple[Var, Var]:
    """Put `g` in an operand's place: for `ik,kj->ij`, the gradient of `a` is `ij,kj->ik`."""
    left, right, result = read_letters(a.ndim, b.ndim, subscripts)
    d_a = _product_like(a, g, b, Letters(result, right, left))
    return d_a, _product_like(b, a, g, Letters(left, result, right))


def _product_like(operand: Var, a: Var, b: Var, letters: Letters) -> Var:
    """A product with the shape of `operand`, whose axes are `letters.result`."""
    left, right, own = letters
    sizes = letters.sizes(a.shape, b.shape)
    # Where the operand was broadcast, sum. Where `a` and `b` have no such axis, repeat at the end.
    kept = [x for x, size in zip(own, operand.shape, strict=True) if sizes.get(x) == size]
    shape = [sizes[x] if x in kept else 1 for x in own]
    # The axes of the second factor come last in memory. Choosing it to suit the operand spares the
    # gradient of `x @ w.T` a copy.
    steps = dict(zip(own, operand.value.type.strides, strict=True))
    innermost = min((x for x in kept if steps[x]), key=lambda x: abs(steps[x]), default=None)
    if innermost and innermost not in right:
        a, b, left, right = b, a, right, left
    order = "".join(sorted(kept, key=lambda x: (x not in left, x not in right)))
    product = a.matmul(b, subscripts=str(Letters(left, right, order)))
    transposed = product.transpose(axes=[*map(order.index, kept)])
    return transposed.reshape(shape=shape).broadcast(shape=operand.shape)


DERIVATIVES: dict[str, Rule] = {
    "add": lambda g, y, a, b: (g, g),
    "sub": lambda g, y, a, b: (g, -g),
    "mul": lambda g, y, a, b: (g * b, g * a),
    "neg": lambda g, y, a: -g,
    "div": divide_rule,
    "remainder": lambda g, y, a, b: (g, -g * (a // b)),
    "fmod": lambda g, y, a, b: (g, -g * ((a - y) / b).rint()),
    "pow": _power,
    "abs": lambda g, y, a: (a >= 0).where(g, -g),
    "sqrt": lambda g, y, a: g / (2 * y),
    "rsqrt": lambda g, y, a: g * -0.5 * y / a,
    "cbrt": lambda g, y, a: g / (3 * y * y),
    "hypot": _hypot,
    # Choices.
    "where": _where,
    "minimum": _extreme,
    "maximum": _extreme,
    "clip": _clip,
    "fmin": lambda g, y, a, b: _either(g, (a < b) | b.isnan()),
    "fmax": lambda g, y, a, b: _either(g, (a > b) | b.isnan()),
    "relu": lambda g, y, a: (y > 0).where(g, 0),
    "heaviside": lambda g, y, a, b: (None, a.equal(0).where(g, 0)),
    "with_slope": lambda g, y, value, x, slope: (None, g * slope, None),
    # The parts of a float.
    "copysign": lambda g, y, a, b: (a.signbit().equal(b.signbit()).where(g, -g), None),
    "nextafter": lambda g, y, a, b: (g, None),
    "ldexp": lambda g, y, a, b: (g.ldexp(b), None),
    "mantissa": lambda g, y, a: g.ldexp(-a.exponent().cast(dtype="i32")),
    # Transcendental functions. Some slopes reuse the result: that of `y = exp(a)` is `y`.
    "exp": lambda g, y, a: g * y,
    "exp2": lambda g, y, a: g * y * math.log(2),
    "expm1": lambda g, y, a: g * a.exp(),
    "log": lambda g, y, a: g / a,
    "log2": lambda g, y, a: g * math.log2(math.e) / a,
    "log10": lambda g, y, a: g * math.log10(math.e) / a,
    "log1p": lambda g, y, a: g / (a + 1),
    "sin": lambda g, y, a: g * a.cos(),
    "cos": lambda g, y, a: -g * a.sin(),
    "tan": lambda g, y, a: g * (1 + y * y),
    "arcsin": lambda g, y, a: g * _one_less_square(a).rsqrt(),
    "arccos": lambda g, y, a: -g * _one_less_square(a).rsqrt(),
    "arctan": _arctan,
    "arctan2": _arctan2,
    "sinh": lambda g, y, a: g * a.cosh(),
    "cosh": lambda g, y, a: g * a.sinh(),
    "tanh": lambda g, y, a: g * (1 - y * y),
    "arcsinh": lambda g, y, a: g / a.hypot(1),
    "arccosh": lambda g, y, a: g * (a - 1).rsqrt() * (a + 1).rsqrt(),
    "arctanh": lambda g, y, a: g / _one_less_square(a),
    "sigmoid": lambda g, y, a: g * y * (1 - y),
    "erf": lambda g, y, a: g * (-a * a).exp() * (2 / math.sqrt(math.pi)),
    # Reductions.
    "sum": lambda g, y, a, axes: g.broadcast(shape=a.shape),
    "prod": product_rule,
    "max": _row_extreme,
    "min": _row_extreme,
    "cumsum": lambda g, y, a, axes: sum_from_the_end(g, *axes),
    "cumprod": running_product_rule,
    # What only moves elements moves their gradients back.
    "copy": lambda g, y, a: g,
    "cast": lambda g, y, a, dtype: g,
    "broadcast": lambda g, y, a, shape: g,
    "reshape": lambda g, y, a, shape: g.reshape(shape=a.shape),
    "transpose": lambda g, y, a, axes: g.transpose(axes=np.argsort(axes).tolist()),
    "slice": lambda g, y, a, start, shape, step: Patch(start, step, g),
    "window": _windows,
    "concatenate": _pieces,
    "matmul": matmul_rule,
}
