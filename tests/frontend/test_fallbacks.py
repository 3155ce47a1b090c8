"""What cannot be compiled gives NumPy's answer, and one warning that says where, why and how."""

import inspect
import math
import warnings

import numpy as np
import pytest
from scipy import special

import minifuser as mf
from compare import assert_same, check_fallback, counting, noise, ramp

X = noise(4)


def branch(x):
    y = x * 2
    if y.sum() > 0:
        return y
    return -y


def test_the_warning_names_the_line_the_cause_and_the_remedy():
    warning = check_fallback(branch, X, match=r"branch ran.*|a branch needs .*np\.where")
    assert (warning.filename, warning.lineno) == (__file__, inspect.getsourcelines(branch)[1] + 2)
    assert "a branch needs the numbers" in str(warning.message)
    assert "np.where" in str(warning.message)


def test_a_fault_in_the_result_is_placed_at_the_definition():
    def function(x):
        return {x.ndim}

    warning = check_fallback(function, X, match="returns a set")
    assert (warning.filename, warning.lineno) == (__file__, function.__code__.co_firstlineno)


def test_by_default_the_warning_shows_once_but_each_fallback_counts():
    jitted = mf.jit(branch)
    with warnings.catch_warnings(record=True) as caught, counting() as grown:
        warnings.simplefilter("default")
        for x in (X, -X, X):
            assert_same(jitted(x), branch(x))
    assert (len(caught), grown.fallbacks) == (1, 3)


def test_strict_raises_before_anything_changes():
    def function(x):
        x += 1
        return branch(x)

    x = ramp(4)
    with pytest.raises(mf.MinifuserError, match=r"if y\.sum\(\) > 0"):
        mf.jit(function, strict=True)(x)
    assert_same(x, ramp(4))


@pytest.mark.parametrize(
    ("function", "match"),
    [
        (lambda x: x / max(x.sum(), 1e-8), r"a branch.*np\.maximum"),
        (lambda x: x / math.sqrt(abs(x).sum()), "a Python float.*in place of math's"),
        (lambda x: x.tolist(), r"\.tolist needs the numbers"),
        (lambda x: f"{x.sum():.2f}", "formatting needs the numbers"),
        (lambda x: x.tobytes(), r"\.tobytes cannot be traced"),
        (lambda x: x.flags.writeable, r"\.flags\.writeable cannot be traced"),
        (lambda x: x[:1].strides, "stride of an axis of size 0 or 1"),
        (lambda x: x.astype(str), "dtype .*U.* not supported"),
        (lambda x: np.dot(x, x, np.zeros((), x.dtype)), "out= that it may reject"),
        (lambda x: special.expit(x), r"special\.expit cannot be traced.*library_call"),
        (lambda x: special.softmax(x), r"special\.softmax cannot be traced.*library_call"),
        (lambda x: np.vectorize(abs)(x), "calls back into Python"),
        (lambda x: np.apply_along_axis(np.sum, 0, x), "calls back into Python"),
        (lambda x: np.add.at(x, [0, 0], 1), r"np\.add\.at writes to an operand"),
        (lambda x: np.fill_diagonal(x.reshape(2, 2), 0), "writes to an operand"),
        (lambda x: np.median(x, overwrite_input=True), "median writes to an operand"),
    ],
)
def test_each_cause_has_its_own_words(function, match):
    check_fallback(function, X, match=match)


def test_an_unusual_array_falls_back():
    def function(x):
        return np.asarray((x * 2).sum())

    for x, match in [
        (np.ma.array(ramp(4), mask=[0, 1, 0, 0]), "MaskedArray, which has its own arithmetic"),
        (ramp(4, dtype=">f4"), "has the dtype >f4"),
    ]:
        with pytest.warns(mf.FallbackWarning, match=match) as caught:
            assert_same(mf.jit(function)(x), function(x))
        assert len(caught) == 1


def test_asking_for_floating_point_errors_falls_back():
    def function(x):
        try:
            with np.errstate(divide="raise"):
                return x / 0
        except FloatingPointError:
            return x

    check_fallback(function, X, match="cannot raise floating-point errors")


@pytest.mark.parametrize("caught", [Exception, BaseException])
def test_the_users_own_handler_cannot_hide_a_fallback(caught):
    def function(x):
        try:
            return branch(x)
        except caught:
            return x * 0

    check_fallback(function, X, match="a branch")


def test_an_error_that_the_function_catches_takes_numpys_path():
    def function(x):
        try:
            return x + np.ones(3)
        except ValueError:
            return x * 2

    check_fallback(function, X, match="do not broadcast")


@pytest.mark.kernel
def test_an_error_on_later_data_reaches_the_users_handler():
    def function(a):
        try:
            return np.linalg.cholesky(a * a * a)
        except np.linalg.LinAlgError:
            return a

    jitted, good = mf.jit(function), np.eye(2, dtype=np.float32)
    with counting() as grown:
        assert_same(jitted(good), function(good))
    with pytest.warns(mf.FallbackWarning, match="not positive definite"):
        assert_same(jitted(-good), -good)
    assert (grown.launches, grown.fallbacks) == (1, 0)
