"""Generated from the op table: each elementwise op, on each dtype, against its NumPy meaning."""

import itertools

import numpy as np
import pytest

import minifuser as mf
from compare import assert_same, counting
from minifuser.ir import TensorType
from minifuser.ir.types import DTYPE_NAMES, DTYPES
from minifuser.ops import GraphBuilder
from minifuser.ops.table import OPS

REAL_DTYPES = [dtype for dtype in DTYPES.values() if dtype.kind != "c"]
ELEMENTWISE = [op for op in OPS.values() if op.promote]
EITHER_ZERO_MAY_WIN = ("minimum", "maximum", "clip", "fmin", "fmax", "relu")


def samples(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        sizes = [0, limits.smallest_subnormal, 0.1, 0.5, 1, 2.5, 3, 77, limits.max, np.inf]
        return np.array([np.nan, *sizes, *np.negative(sizes)], dtype)
    limits = np.iinfo(dtype)
    numbers = [limits.min, limits.min + 1, -9, -1, 0, 1, 2, 6, 9, limits.bits, limits.max]
    return np.array([number for number in numbers if number >= limits.min], dtype)


def every_combination(dtypes):
    return [grid.ravel() for grid in np.meshgrid(*map(samples, dtypes))]


def operand_dtypes(op, dtype):
    """Those with which the op computes in `dtype` in a kernel, or None if it never does."""
    special = {"where": [np.dtype(bool), dtype, dtype], "ldexp": [dtype, np.dtype("i4")]}
    dtypes = special.get(op.name, [dtype] * op.arity)
    try:
        working = list(op.promote(*dtypes)[:-1])
    except TypeError:
        return None
    has_kernel = op.expression(dtype) and (op.name, dtype) != ("nextafter", "f2")
    return tuple(dtypes) if has_kernel and working == dtypes else None


@pytest.mark.kernel
@pytest.mark.parametrize("dtype", REAL_DTYPES, ids=DTYPE_NAMES.get)
@pytest.mark.parametrize("arity", [1, 2, 3])
@pytest.mark.needs("NumPy's arithmetic")
def test_exact_ops_give_numpys_bits(arity, dtype):
    """A build takes far longer than a launch, so the ops share their inputs, and thus a kernel."""
    builder, inputs, arguments, found = GraphBuilder(), {}, [], []
    for op in ELEMENTWISE:
        is_exact = op.is_exact or dtype.kind != "f"
        if op.arity == arity and is_exact and (dtypes := operand_dtypes(op, dtype)):
            found.append((op, every_combination(dtypes)))
            if dtypes not in inputs:
                inputs[dtypes] = [builder.add_input() for _ in dtypes]
                arguments += every_combination(dtypes)
            builder.add_output(builder.append(op.name, *inputs[dtypes]))
    jitted = mf.jit(builder.build(), strict=True)
    with counting() as grown:
        results = jitted(*arguments)
    assert grown.launches >= 1 and not mf.explain(jitted, *arguments).library_calls
    for (op, operands), got in zip(found, results, strict=True):
        try:
            assert_same(got, op.numpy(*operands), zero_signs=op.name not in EITHER_ZERO_MAY_WIN)
        except AssertionError as error:
            raise AssertionError(f"{op.name}: {error}") from None


@pytest.mark.kernel
@pytest.mark.parametrize("source", REAL_DTYPES, ids=DTYPE_NAMES.get)
def test_casts_of_values_in_range_are_exact(source):
    def casts(anything, in_range):
        is_safe = [source.kind != "f" or dtype.kind in "bf" for dtype in REAL_DTYPES]
        pairs = zip(REAL_DTYPES, is_safe, strict=True)
        return [(anything if safe else in_range).astype(dtype) for dtype, safe in pairs]

    # The last two round the wrong way if they go through float32 on their way to float16.
    extra = np.array([2049, 65519, 65520, 2**24 + 1, 2**53 + 1, 1 + 2**-11 + 2**-40, 2049.0000001])
    anything = np.concatenate([samples(source), extra.astype(source)])
    in_range = np.resize([0, -0.9, 0.5, 1.5, 99.9, 127], anything.size).astype(source)
    with counting() as grown:
        assert_same(mf.jit(casts)(anything, in_range), casts(anything, in_range))
    assert grown.launches >= 1


@pytest.mark.parametrize("op", ELEMENTWISE, ids=lambda op: op.name)
def test_promotion_is_numpys_for_every_pair_of_dtypes(op):
    firsts, numbers = (REAL_DTYPES, [True, 2, 2.5]) if op.arity > 1 else ([None], [])
    for first, second in itertools.product(firsts, [*REAL_DTYPES, *numbers]):
        last = np.ones(2, second) if isinstance(second, np.dtype) else second
        operands = [*[np.ones(2, first)] * (op.arity - 1), last]
        try:
            expected = op.numpy(*operands)
        except TypeError:
            expected = None
        builder = GraphBuilder()
        inputs = [builder.add_input(type=TensorType.of(each)) for each in operands]
        if expected is None:
            with pytest.raises(mf.MinifuserError):
                builder.append(op.name, *inputs)
        else:
            builder.add_output(builder.append(op.name, *inputs))
            assert_same(mf.interpret(builder.build(), *operands), expected)
