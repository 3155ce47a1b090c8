"""The elementwise ops. To add one, add a line to the table.

The keywords of a line say which operands an OpenCL expression serves, by NumPy's letters for the
kinds of dtype: `b` bool, `i` signed, `u` unsigned, `f` float. An op runs as a library call on a
kind that has no expression. In an expression:

    $a $b $c    the operands
    $T          their type, which is a scalar (`int`) or a vector (`int16`)
    $U $S       the unsigned and the signed integer type of the same size
    $N          the number of lanes in a vector, or nothing for a scalar
    name_$T     a function of codegen/cl/arithmetic.cl, where C differs from NumPy

A bool is a `uchar` that holds 0 or 1. The code generator turns the result of a test into that.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from minifuser.ir.attributes import AttributeKind
from minifuser.ir.types import DTYPES, DType, Shape, TensorType
from minifuser.ops import functions
from minifuser.ops.layouts import elementwise_type
from minifuser.ops.record import Op, Role

# Rough costs, in additions. The fuser only needs to tell cheap from expensive.
DIVISION = 4
TRANSCENDENTAL = 16


def elementwise_op(name: str, numpy: Any, cost: int = 1, *, arity: int = 1, **opencl: str) -> Op:
    """The record of an elementwise op. NumPy is asked for its dtypes, once for each mix."""

    @lru_cache(typed=True)
    def promote(*dtypes: Any) -> tuple[DType, ...]:
        if isinstance(numpy, np.ufunc):
            return numpy.resolve_dtypes((*dtypes, None))
        # A weak operand comes as `int` or `float`, and a number of that type stands in for it.
        samples = [dtype(1) if isinstance(dtype, type) else np.ones(1, dtype) for dtype in dtypes]
        result: DType = np.asarray(numpy(*samples)).dtype
        condition = (np.dtype(bool),) if numpy is np.where else ()
        return condition + (result,) * (arity + 1 - len(condition))

    def infer(*operands: TensorType) -> TensorType:
        return elementwise_type(promote(*(operand.dtype for operand in operands))[-1], operands)

    arity = getattr(numpy, "nin", arity)
    return Op(name, Role.ELEMENTWISE, arity, infer, numpy, {}, opencl, cost, promote)


def _inexact(name: str, numpy: Any, cost: int = TRANSCENDENTAL, **opencl: str) -> Op:
    return replace(elementwise_op(name, numpy, cost, arity=1, **opencl), is_exact=False)


def _transcendental(name: str, builtin: str) -> Op:
    ufunc = getattr(np, name)
    return _inexact(name, ufunc, f=f"{builtin}({', '.join(['$a', '$b'][: ufunc.nin])})")


def _logical(name: str, operator: str) -> Op:
    return elementwise_op(name, getattr(np, name), biuf=f"($a != ($T)0) {operator} ($b != ($T)0)")


def _cast(x: Any, dtype: str) -> Any:
    return x.astype(DTYPES[dtype])


def _cast_type(x: TensorType, dtype: str) -> TensorType:
    if dtype not in DTYPES:
        raise TypeError(f"'{dtype}' is not a dtype; they are {', '.join(DTYPES)}")
    return x.packed(DTYPES[dtype])


def _iota(shape: Shape) -> Any:
    return np.arange(np.prod(shape, dtype=np.int64)).reshape(shape)


def _frexp_part(index: int) -> Callable[[Any], Any]:
    return lambda x: np.frexp(x)[index].astype(np.frexp(x)[0].dtype)


_op = elementwise_op  # The table reads better in short lines.

# fmt: off
ELEMENTWISE = (
    # Arithmetic. Signed overflow is undefined in C, and wraps around in NumPy.
    _op("add", np.add, f="$a + $b", iu="wrapping_add_$T($a, $b)", b="$a | $b"),
    _op("sub", np.subtract, f="$a - $b", iu="wrapping_sub_$T($a, $b)"),
    _op("mul", np.multiply, f="$a * $b", iu="wrapping_mul_$T($a, $b)", b="$a & $b"),
    _op("neg", np.negative, f="-$a", iu="wrapping_sub_$T(($T)0, $a)"),
    _op("div", np.divide, DIVISION, f="$a / $b"),
    _op("floor_divide", np.floor_divide, TRANSCENDENTAL, iuf="floor_divide_$T($a, $b)"),
    _op("remainder", np.remainder, TRANSCENDENTAL, iuf="remainder_$T($a, $b)"),
    _op("fmod", np.fmod, TRANSCENDENTAL, f="fmod($a, $b)", iu="$a % safe_divisor_$T($b)"),
    # A negative power of a signed integer raises an error, which a kernel cannot do.
    _inexact("pow", np.power, 2 * TRANSCENDENTAL, f="pow($a, $b)", u="power_$T($a, $b)"),
    _op("gcd", np.gcd, 4 * TRANSCENDENTAL, iu="gcd_$T($a, $b)"),
    _op("abs", np.absolute, f="fabs($a)", i="as_$T(abs($a))", bu="$a"),
    _op("sign", np.sign, iuf="sign_$T($a)"),
    _op("sqrt", np.sqrt, DIVISION, f="sqrt($a)"),

    # Comparisons and choices. C's fmin and fmax drop a NaN; NumPy's minimum and maximum keep it.
    _op("equal", np.equal, biuf="$a == $b"),
    _op("not_equal", np.not_equal, biuf="$a != $b"),
    _op("less", np.less, biuf="$a < $b"),
    _op("less_equal", np.less_equal, biuf="$a <= $b"),
    _op("greater", np.greater, biuf="$a > $b"),
    _op("greater_equal", np.greater_equal, biuf="$a >= $b"),
    _op("where", np.where, arity=3, biuf="convert_$S($a) != ($S)0 ? $b : $c"),
    _op("minimum", np.minimum, biuf="minimum_$T($a, $b)"),
    _op("maximum", np.maximum, biuf="maximum_$T($a, $b)"),
    _op("clip", np.clip, 2, arity=3, biuf="minimum_$T(maximum_$T($a, $b), $c)"),
    _op("heaviside", np.heaviside, f="isnan($a) ? $a : $a == ($T)0 ? $b : step(($T)0, $a)"),
    _op("fmin", np.fmin, f="fmin($a, $b)", biu="min($a, $b)"),
    _op("fmax", np.fmax, f="fmax($a, $b)", biu="max($a, $b)"),

    # Logic and bits. C takes a shift's count modulo the width; NumPy shifts every bit out.
    _logical("logical_and", "&"),
    _logical("logical_or", "|"),
    _logical("logical_xor", "^"),
    _op("logical_not", np.logical_not, biuf="$a == ($T)0"),
    _op("bitwise_and", np.bitwise_and, biu="$a & $b"),
    _op("bitwise_or", np.bitwise_or, biu="$a | $b"),
    _op("bitwise_xor", np.bitwise_xor, biu="$a ^ $b"),
    _op("invert", np.invert, iu="~$a", b="$a ^ ($T)1"),
    _op("left_shift", np.left_shift, iu="left_shift_$T($a, $b)"),
    _op("right_shift", np.right_shift, iu="right_shift_$T($a, $b)"),
    _op("bitwise_count", np.bitwise_count, iu="popcount(abs($a))"),

    # The parts of a float.
    _op("floor", np.floor, f="floor($a)", biu="$a"),
    _op("ceil", np.ceil, f="ceil($a)", biu="$a"),
    _op("trunc", np.trunc, f="trunc($a)", biu="$a"),
    _op("rint", np.rint, f="rint($a)"),
    _op("isnan", np.isnan, f="isnan($a)", biu="$a != $a"),
    _op("isinf", np.isinf, f="isinf($a)", biu="$a != $a"),
    _op("isfinite", np.isfinite, f="isfinite($a)", biu="$a == $a"),
    _op("signbit", np.signbit, f="signbit($a)"),
    _op("copysign", np.copysign, f="copysign($a, $b)"),
    _op("nextafter", np.nextafter, DIVISION, f="nextafter($a, $b)"),
    _op("ldexp", np.ldexp, DIVISION, f="ldexp($a, convert_int${N}_sat($b))"),
    _op("mantissa", _frexp_part(0), DIVISION, f="mantissa_$T($a)"),
    _op("exponent", _frexp_part(1), DIVISION, f="exponent_$T($a)"),

    # Transcendental functions. OpenCL says asin where NumPy says arcsin.
    *(_transcendental(name, name.replace("arc", "a")) for name in (
        "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "hypot",
        "sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2",
        "sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh",
    )),

    # What NumPy lacks.
    _inexact("sigmoid", functions.sigmoid, TRANSCENDENTAL + DIVISION, f="sigmoid_$T($a)"),
    _op("relu", functions.relu, biuf="maximum_$T($a, ($T)0)"),
    _inexact("erf", functions.erf, f="erf($a)"),
    _op("rsqrt", functions.rsqrt, 2 * DIVISION, f="($T)1 / sqrt($a)"),

    # The code generator converts each result to its node's dtype, which is all that `cast` asks.
    _op("copy", np.copy, 0, biuf="$a"),
    _op("detach", functions.detach, 0, biuf="$a"),
    _op("with_slope", functions.with_slope, 0, arity=3, f="$a"),
    Op("cast", Role.ELEMENTWISE, 1, _cast_type, _cast, {"dtype": AttributeKind.STRING},
       {"biuf": "$a"}),
    # 0, 1, 2, ... in a given shape. In a kernel it is an index, and reads no memory.
    Op("iota", Role.ELEMENTWISE, 0, lambda shape: TensorType.make(np.int64, shape), _iota,
       {"shape": AttributeKind.INTS}, {"i": ""}),
)
# fmt: on
