"""Ufuncs that are written in terms of other ops, and the options that every ufunc takes."""

import numpy as np
import pytest

import minifuser as mf
from compare import check, noise

pytestmark = pytest.mark.kernel

FLOATS = [np.float16, np.float32, np.float64]
SPECIAL = [np.nan, -np.inf, -100, -2.5, -1, -0.0, 0.0, 6e-8, 0.5, 1, 3, 100, np.inf]
UFUNCS = sorted(
    {item for item in vars(np).values() if isinstance(item, np.ufunc) and not item.signature},
    key=lambda ufunc: ufunc.__name__,
)


def pairs(values, dtype):
    values = np.array(values).astype(dtype)
    return np.repeat(values, len(values)), np.tile(values, len(values))


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_every_ufunc_of_real_numbers_has_a_kernel(dtype):
    x = noise(4, dtype=dtype)
    # On integers, one can raise and the other depends on the processor.
    exceptions = {np.power, np.reciprocal} if dtype is np.int32 else set()
    for ufunc in UFUNCS:
        try:
            ufunc(*[abs(x)] * ufunc.nin)
        except TypeError:
            continue
        compilation = mf.explain(ufunc, *[abs(x)] * ufunc.nin)
        assert not compilation.fallback, ufunc
        assert bool(compilation.library_calls) == (ufunc in exceptions), ufunc


@pytest.mark.parametrize("dtype", FLOATS)
def test_composed_ufuncs_are_exact_on_special_values(dtype):
    def function(a, b):
        unary = np.positive, np.conjugate, np.fabs, np.square, np.reciprocal, np.deg2rad, np.degrees
        several = np.modf(a), np.frexp(a), np.divmod(a, b)
        return [ufunc(a) for ufunc in unary], several, np.heaviside(a, b), np.spacing(a)

    check(function, *pairs(SPECIAL, dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_composed_transcendental_ufuncs_are_within_four_ulps(dtype):
    def function(a, b):
        return np.logaddexp(a, b), np.logaddexp2(a, b), np.float_power(a, b), np.float_power(a, 0.5)

    check(function, *pairs(SPECIAL, dtype), ulps=4, library_calls=0)


@pytest.mark.parametrize("dtype", [np.int8, np.uint64])
def test_composed_ufuncs_of_integers_wrap_as_numpys_do(dtype):
    def function(a, b):
        return np.lcm(a, b), divmod(a, b), np.square(a), a**3, a**0, np.trunc(a)

    check(function, *pairs([0, 1, -1, 12, -18, 127, -128], dtype), library_calls=0)


@pytest.mark.parametrize("dtype", FLOATS)
def test_powers_take_numpys_shortcuts(dtype):
    x = np.array(SPECIAL, dtype)
    check(lambda x: (x**2, x**0.5, x**-1, x**1, x**0, (x > 0) ** 2), x, library_calls=0)


def test_a_power_of_a_scalar_takes_no_shortcut():
    check(lambda x: (x[0] ** 0.5, x[1] ** 0.5), np.float32([-0.0, -np.inf]))


@pytest.mark.parametrize("dtype", FLOATS)
def test_rounding_and_clipping_match(dtype):
    def function(x):
        clips = x.clip(-1), x.clip(max=2), np.clip(x, a_min=-3, a_max=x / 2), np.clip(x, min=0.5)
        return (
            x.round(),
            np.round(x, 2),
            np.nan_to_num(x),
            np.nan_to_num(x, nan=1, neginf=-2),
            clips,
        )

    check(function, np.array([*SPECIAL, 0.125, 2.675], dtype), library_calls=0)


def test_python_numbers_are_weak_in_where_and_clip():
    def function(x, rate):
        return np.where(x > 0, x, 0), np.where(x > 0, 1, rate), np.clip(x, -1000, 5), x * rate

    check(function, noise(8, dtype=np.int8), 0.5, library_calls=0)


def test_a_run_time_bound_that_no_element_could_reach_is_dropped():
    check(lambda x, low, high: np.clip(x, low, high), noise(8, dtype=np.uint8), -1, 300)


def test_an_exponent_may_come_from_the_data():
    check(lambda x: x ** float(x[0]), np.float32([0.5, -0.0, 9, -np.inf]))


def test_dtype_casting_out_and_where_are_honoured():
    def function(small, x, out):
        return (
            np.add(small, small, dtype=np.int32),
            np.sqrt(abs(small)),
            np.multiply(x, x, dtype=np.float16),
            np.multiply(x, 9, out=small, casting="unsafe"),
            np.divide(1, x, out=np.zeros(8), where=x > 0),
            np.modf(x, out=(out, None)),
            np.add(1, 2, out=np.empty(8)),
        )

    check(function, noise(8, dtype=np.int8), noise(8), noise(8), library_calls=0)


def test_a_ufunc_takes_lists_of_arrays_and_of_numbers():
    check(lambda x, k: (np.negative([x, x]), x + [1, 2], np.sqrt(k), np.add(k, [k])), noise(2), 4.0)  # noqa: RUF005
