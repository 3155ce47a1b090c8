"""Which arguments share a plan, and how results come back."""

import math
from collections import namedtuple

import numpy as np
import pytest

import minifuser as mf
from compare import assert_same, check, counting, noise, ramp
from frontend.calls import follower

pytestmark = pytest.mark.kernel

X = noise(6)


def plans(function, *values):
    """How many plans serve these values as the second argument, each checked against NumPy."""
    call = follower(function)
    return len({call(X, value).compilation for value in values})


@pytest.mark.parametrize("kind", [float, int, np.float32, np.int64, np.array])
def test_a_changing_scalar_builds_nothing(kind):
    call = follower(lambda x, rate: x * rate)
    first = call(X, kind(2)).compilation
    for rate in (3, 0, 1, -7):
        grown = call(X, kind(rate))
        assert (grown.builds, grown.compilation) == (0, first)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, k: x * (1 - 0.9**k) / (k + 1),
        lambda x, k: x * np.float32(k),
        lambda x, k: x * float(k),
        lambda x, k: x * np.sqrt(k),
        lambda x, k: np.where(x > k, k, np.clip(x, -k, k)),
        lambda x, k: np.full_like(x, k),
        lambda x, k: x[:2] * np.array([k, 1], np.float32),
    ],
)
def test_a_scalar_stays_a_run_time_argument_through_numpy_and_arithmetic(function):
    assert plans(function, 0.25, 0.5, 3.0) == 1


@pytest.mark.parametrize(
    "function",
    [
        lambda x, k: x * k if k > 1 else x * 0.5,
        lambda x, k: x * int(k),
        lambda x, k: x * math.sqrt(k),
        lambda x, k: x[:k] * k,
        lambda x, k: x.reshape(k, -1) * k,
        lambda x, k: x**k,
        lambda x, k: x * {1: 0.5, 2: 0.25}[k],
    ],
)
def test_a_scalar_that_python_looks_at_specialises_the_plan(function):
    assert plans(function, 1, 2, 1, 2) == 2


def test_ones_of_different_types_have_different_plans():
    ones = (1, 1.0, True, np.float32(1), np.float64(1), np.array(1.0), np.array([1.0]))
    assert plans(lambda x, one: (x * one, one), *ones, *ones) == len(ones)


def test_the_two_zeros_differ_where_the_plan_is_specialised():
    assert plans(lambda x, zero: x * math.copysign(2, zero), 0.0, -0.0, 0.0) == 2
    assert plans(lambda x, zero: x * zero, 0.0, -0.0) == 1


def test_a_specialised_nan_finds_its_plan_again():
    assert plans(lambda x, k: x * (2 if math.isnan(k) else k), float("nan"), float("nan")) == 1


def test_arithmetic_among_python_scalars_stays_weak_and_exact():
    def function(x, k, n):
        return x * (k * n + 1), k * n, n // 2, n / 2, -n % 3, n**40, divmod(n, 2), round(k, 1)

    check(function, X, 0.37, 7)


def test_python_arithmetic_may_change_its_type():
    assert plans(lambda x, n: (x * 2**n, 2**n), 2, -2, 3) > 1


def test_an_int_too_large_for_a_machine_word_is_exact():
    assert plans(lambda x, n: (x * n, n + 1), 2**70, 2**71) == 2


@pytest.mark.needs("NumPy's arithmetic")
def test_keyword_arguments_come_in_any_order():
    call = follower(lambda x, *, a, b=1.0, **rest: (x * a - b, list(rest)))
    call(X, a=2.0, b=3.0)
    call(X, b=2.0, a=3.0)
    call(x=X, a=3.0, self=0)


def test_nests_go_in_and_come_out():
    point = namedtuple("point", ["x", "y"])

    def function(nest):
        (a, [b]), c = nest["pair"], nest["point"]
        return {"z": [a * b, (None, "text")], "a": point(c.y, c.x), 3: nest["pair"]}

    check(function, {"pair": (X, [ramp(6)]), "point": point(ramp(2), 0.5)})


def test_another_nesting_has_another_plan():
    def function(x, items):
        return x * items[0], type(items), len(items)

    assert plans(function, [X], (X,), {0: X}, [X, X], [X]) == 4


def test_a_returned_container_that_was_given_is_that_container():
    params = {"w": X}
    with counting() as grown:
        assert mf.jit(lambda params: (params, params["w"] * X), strict=True)(params)[0] is params
    assert grown.launches == 1


def test_returned_views_share_memory_as_numpys_do():
    def function(x):
        y = x * x
        return y, y, y[1:], y.T, y.reshape(-1), y.T.ravel(), x, x[::-1], x.squeeze(), y.diagonal()

    check(function, noise(2, 3))


def test_equal_results_are_separate_arrays():
    check(lambda x: (x * x, x * x, x * 1, +x, x.copy(), np.sort(x), np.sort(x)), X)


def test_scalars_and_arrays_without_axes_keep_their_types():
    def function(x, scalar, array):
        views = x[0], x[0, ...], array[()], array[...], scalar[...], np.asarray(scalar)
        return views, scalar * array, np.where(scalar > 0, array, 0)

    check(function, X, np.float32(2), np.array(3, np.float32))


def test_one_array_passed_twice_is_one_array():
    def function(a, b):
        a += 1
        return a * b, a is b

    jitted = mf.jit(function, strict=True)
    with counting() as grown:
        for make in (lambda: [ramp(4), ramp(4)], lambda: [ramp(4)] * 2) * 2:
            assert_same(jitted(*make()), function(*make()))
    assert grown.launches == 4


def test_a_plan_that_writes_is_not_used_on_overlapping_arguments():
    def function(a, b):
        a += 1
        return a * b

    jitted, ours, theirs = mf.jit(function), ramp(8), ramp(8)
    with counting() as grown:
        assert_same(jitted(ours[:4], ours[4:]), function(theirs[:4], theirs[4:]))
    with pytest.warns(mf.FallbackWarning, match="overlaps another.*Pass it a copy"):
        assert_same(jitted(ours[:4], ours[1:5]), function(theirs[:4], theirs[1:5]))
    with pytest.raises(mf.MinifuserError, match="overlaps another"):
        mf.jit(function, strict=True)(ours[:4], ours[1:5])
    assert_same(ours, theirs)
    assert (grown.launches, grown.fallbacks) == (1, 0)


def test_arguments_that_are_only_read_may_overlap_and_be_read_only():
    check(lambda a, b: a * b, X[:4], np.broadcast_to(X[1:5], (4,)))
