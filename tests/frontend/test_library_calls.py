"""Any pure function runs between kernels, with no fallback."""

import copy
import warnings

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.polynomial import chebyshev
from scipy import special

import minifuser as mf
from compare import assert_same, check, check_fallback, clone, counting, noise, ramp
from frontend.calls import follower
from minifuser.frontend.dispatch import library_kinds
from minifuser.frontend.rules.registry import RULES

pytestmark = pytest.mark.kernel

A, B, INDEX = noise(4, 4), noise(4, 4, seed=1), np.array([1, 0, 3, 1])

FAMILIES = {
    "products": lambda a, b, i: [
        *(np.kron(a, b), np.subtract.outer(a[0], b[0]), np.linalg.multi_dot([a, b, a])),
        np.einsum("ii,ij", a, b),
    ],
    "order": lambda a, b, i: [
        *(np.sort(a, axis=0), a.argsort(), np.partition(a, 1), np.median(a, 1), np.unique(i)),
        *(np.percentile(a, [10, 50]), np.sort(a[0]).searchsorted(b[0]), np.unique_counts(i)),
    ],
    "scans": lambda a, b, i: [a.cumsum(), a.cumprod(0), np.maximum.accumulate(a), np.gradient(a)],
    "indexing": lambda a, b, i: [
        *(a[i], a[:, i], a[i, i], a[[0, 2]], a[np.ix_(i, i)], a[np.arange(4), i], a[i[0]]),
        *(a[: i[0]], a[a > 0], a[np.nonzero(b > 0)], a[:, b[0] > 0], a.take(i), a.repeat(2)),
        *(a.compress(i > 0, 0), np.take_along_axis(a, i[:, None], 1), np.eye(4)[i]),
    ],
    "linalg": lambda a, b, i: [
        *(np.linalg.solve(a, b), np.linalg.det(a), np.linalg.svd(a), np.linalg.eig(a)),
        *(np.linalg.lstsq(a, b), np.linalg.matrix_power(a, 1), a.trace()),
    ],
    "complex": lambda a, b, i: [
        *(np.fft.irfft(np.fft.rfft(a) * 2), abs(np.fft.fft2(a)), np.fft.fftfreq(len(a))),
        *((a + 1j * b).conj().imag, np.exp(1j * a).real, (a * 1j).sum(0), np.emath.sqrt(a)),
    ],
    "views": lambda a, b, i: [
        *(a.view(np.int32), a.diagonal(), np.rot90(a), sliding_window_view(a, (), ())),
        *(np.einsum("ij->ji", a), np.tile(a[:0], 2), a.ravel("K"), np.trim_zeros(i[1:])),
    ],
    "everyday": lambda a, b, i: [
        *(np.r_[a[0], 0, b[0]], np.c_[a, i], np.block([[a, b]]), np.tile(a, (2, 1))),
        *(np.polyval([1, 2, 3], a), chebyshev.chebval(a, b[0]), np.interp(a, [0, 1], [2, 5])),
        *(np.select([a > 0, b > 0], [a, b], -1), np.average(a, 0, abs(b)), np.nanmean(a, 1)),
        *(np.isclose(a, b), np.allclose(a, a), np.histogram(a, 3), np.bincount(i, b[0])),
        *(np.convolve(a[0], b[0], "same"), np.cov(a), np.isin(i, [0, 1]), np.delete(a, 1, 0)),
    ],
}


@pytest.mark.parametrize("family", FAMILIES)
def test_library_calls_read_what_a_kernel_wrote(family):
    check(lambda a, b, i: FAMILIES[family](-a, b, i), A, B, INDEX)


@pytest.mark.parametrize("family", ["indexing", "views"])
def test_a_library_call_returns_a_view_of_an_argument_where_numpy_does(family):
    check(lambda a, b, i: (FAMILIES[family](a, b, i), -b), A, B, INDEX)


def test_every_function_without_a_rule_compiles():
    candidates = [(A,), (A, B), (A[0],), (A[0], B[0]), (A, 1), (INDEX,), (A[0], B[0], A[1]), (3,)]
    # One is left unset, and the others give a dtype or a string, which a graph cannot hold.
    left_out = {np.empty_like, np.min_scalar_type, np.einsum_path}
    covered = 0
    for function in library_kinds().keys() - RULES.keys() - left_out:
        if isinstance(getattr(function, "__self__", function), np.ufunc):
            continue
        for args in candidates:
            try:
                with warnings.catch_warnings(action="error"):
                    expected = function(*clone(args))
            except Exception:
                continue
            assert_same(mf.jit(function, strict=True)(*clone(args)), expected)
            covered += 1
            break
    assert covered > 250


def test_a_kernel_reads_what_a_library_call_returned_in_any_layout():
    def function(a, b):
        real = np.fft.fft(a).real
        return real * b, np.rot90(a) * b, sliding_window_view(a, 2, axis=0) * 2

    check(function, A, B)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[x > 0] * len(x[x > 0]),
        lambda x: np.unique(x > 0) * x[0],
        lambda x: x[: x.argmax() + 1] * 2,
        lambda x: (-x, np.nonzero(x > 0)[0].shape),
    ],
)
def test_a_shape_that_depends_on_the_data_never_becomes_a_constant(function):
    call = follower(function)
    for values in ([1, -2, 3, -4], [9, 2, 3, 4], [1, -2, 3, -4], [-1, 2, -3, -4]):
        call(np.float32(values))


def test_a_dtype_that_depends_on_the_data_is_followed():
    call = follower(lambda x: np.emath.sqrt(-x))
    for x in (-ramp(4), ramp(4), -ramp(4)):
        call(x)


def test_a_wrapped_foreign_function_runs_between_kernels():
    expit = mf.library_call(special.expit)
    check(lambda a, b: expit(-a) * b, A, B, kernels=2, library_calls=1)
    assert_same(expit(A), special.expit(A))


def test_a_function_may_be_wrapped_where_it_is_called():
    call = follower(lambda a, function: mf.library_call(function)(-a))
    for function in (special.expit, special.erf, special.softmax):
        call(A, function)


def test_a_wrapped_function_gets_real_arguments_and_reads_its_own_globals():
    offset = ramp(4)

    @mf.library_call
    def helper(params, largest, rate, *, mode):
        kinds = type(params["w"]), type(largest), type(rate), mode
        assert kinds == (np.ndarray, np.float32, float, "exact")
        return params["w"] * largest + offset, rate * 2

    call = follower(lambda a, rate: helper({"w": -a}, a.max(), rate, mode="exact"))
    first = call(A, 0.5).compilation
    offset += 1
    assert call(B, 0.25).compilation is first


def test_a_wrapped_function_may_return_its_argument_on_some_data():
    normalised = mf.library_call(lambda x: x / abs(x).max() if x.any() else x)
    jitted = mf.jit(lambda x: (normalised(x), -x), strict=True)
    with counting() as grown:
        for x in (A, A * 0, B):
            result, _ = jitted(x)
            assert_same(result, normalised(x))
            assert np.shares_memory(result, x) == (not x.any())
    assert grown.launches >= 3


@pytest.mark.parametrize(
    ("function", "match"),
    [
        (lambda x: x.__iadd__(1), "writes to an operand"),
        (lambda x: None, "returns None"),
        (lambda x: {"x": x}, "returns a dict"),
        (lambda x: (y := copy.copy(x), y[0]), "returns arrays that share memory"),
    ],
)
def test_a_wrapped_function_that_is_no_plain_function_of_arrays_falls_back(function, match):
    wrapped = mf.library_call(function)
    check_fallback(lambda x: wrapped(x), A, match=match)


def test_a_wrapped_function_that_takes_a_callable_falls_back():
    wrapped = mf.library_call(lambda x, function: function(x))
    check_fallback(lambda x: wrapped(x, np.abs), A, match="is given a ufunc")
