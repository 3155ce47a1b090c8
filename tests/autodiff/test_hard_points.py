"""Slopes that the plain chain rule gets wrong, each with its right value. Kernels compute them."""

import numpy as np
import pytest

import minifuser as mf
from autodiff.differences import in_numpy
from compare import counting, fallbacks_allowed

pytestmark = pytest.mark.kernel

inf, nan = np.inf, np.nan


def check_slopes(function, point, expected, dtype=np.float32):
    gradient, x = mf.grad(lambda x: function(x).sum()), np.array(point, dtype)
    with counting() as grown:
        got = gradient(x)
    assert grown.launches and not grown.fallbacks
    for each in (got, in_numpy(gradient)(x)):
        np.testing.assert_allclose(each, expected, rtol=8 * np.finfo(dtype).eps, equal_nan=False)


def assigned(x):
    y, mask = np.zeros_like(x), x > 0
    y[mask] = np.log(x[mask])
    return y


def overwritten(x):
    y = np.log(x)
    y[x <= 0] = 0
    return y


MASKED_LOGARITHMS = {
    "a selection": lambda x: np.log(x[x > 0]),
    "a selection of the results": lambda x: np.log(x)[x > 0],
    "an assignment": assigned,
    "an assignment afterwards": overwritten,
    "where=": lambda x: np.log(x, where=x > 0, out=np.zeros_like(x)),
    "where= of a sum": lambda x: np.log(x).sum(where=x > 0),
    "np.where": lambda x: np.where(x > 0, np.log(x), 0),
    "np.where, past views": lambda x: np.where(x[:, None] > 0, np.log(x)[None].T, 0),
    "np.where in another": lambda x: np.where(x == 0, 0, np.where(x < 0, 0, np.log(x))),
    "np.select": lambda x: np.select([x > 0], [np.log(x)]),
    "a chain": lambda x: 2 * np.log(np.sqrt(x[x > 0])),
}


@pytest.mark.parametrize("name", MASKED_LOGARITHMS)
def test_what_a_mask_leaves_out_has_the_slope_0(name):
    check_slopes(MASKED_LOGARITHMS[name], [0, 1, 2, -1], [0, 1, 0.5, 0])


def test_a_mask_holds_for_a_broadcast_operand_and_for_second_derivatives():
    check_slopes(lambda x: np.sqrt(x[x > 0]) * x[1], [-1, 4, 0], [0, 3, 0])
    check_slopes(mf.grad(lambda x: np.log(x[x > 0]).sum()), [0, 1, 2], [0, -1, -0.25])


def test_a_mask_may_pick_another_number_of_elements_on_each_call():
    gradient = mf.grad(lambda x: np.log(x[x > 0]).sum())
    for point, expected in [([1, 2], [1, 0.5]), ([0, 2], [0, 0.5]), ([0, 0], [0, 0])] * 2:
        with fallbacks_allowed():
            assert gradient(np.float32(point)).tolist() == expected


def test_a_nan_that_counts_is_not_hidden():
    gradient = mf.grad(lambda x: np.sqrt(x[x < 9]).sum())(np.float32([-1, 4, 9]))
    np.testing.assert_allclose(gradient, [nan, 0.25, 0], rtol=1e-6)


@pytest.mark.parametrize(
    ("text", "point", "expected"),
    [
        ("x.prod()", [1e20, 1e20], [1e20, 1e20]),
        ("x.prod()", [1e-30, 1e-30, 1e30], [1, 1, 0]),
        ("x.prod()", [0, 1e30, 1e30, 1e-30], [1e30, 0, 0, 0]),
        ("x.prod()", [inf, 2], [2, inf]),
        ("x.cumprod()", [1e20, 1e20], [1e20, 1e20]),
        ("np.hypot(x[0], x[1])", [0, 0], [0, 0]),
        ("np.hypot(x[0], x[1])", [2.4e38, 3.2e38], [0.6, 0.8]),
        ("np.arctan2(x[0], x[1])", [3e-30, 4e-30], [1.6e29, -1.2e29]),
        ("np.linalg.norm(x)", [0, 0], [0, 0]),
        ("np.linalg.norm(x)", [3e30, 4e30], [0.6, 0.8]),
        ("x.std()", [1, 1], [0, 0]),
        ("np.arcsinh(x)", [1e22, -1e22], [1e-22, 1e-22]),
        ("np.arccosh(x)", [1e22, 1], [1e-22, inf]),
        ("np.logaddexp(x[0], x[1])", [1e22, 1e22], [0.5, 0.5]),
        ("np.nansum(np.sqrt(x))", [-1, 4], [0, 0.25]),
        ("np.nanmedian(np.sqrt(x))", [-1, 4], [0, 0.25]),
        ("np.sort(x) * np.float32([1, 2, 3])", [5, 5, 0], [2, 3, 1]),
    ],
)
def test_a_numpy_function_in_float32(text, point, expected):
    check_slopes(eval(f"lambda x: {text}"), point, expected)


@pytest.mark.parametrize(
    ("text", "point", "expected"),
    [
        ("x**0", [1e-310, 0], [0, 0]),
        ("np.arcsinh(x) + np.arccosh(x)", [1e300, 1e200], [2e-300, 2e-200]),
        ("x.prod()", [1e300, 1e300], [1e300, 1e300]),
        ("np.linalg.norm(x, 3)", [1e300, 0], [1, 0]),
    ],
)
def test_a_numpy_function_in_float64(text, point, expected):
    check_slopes(eval(f"lambda x: {text}"), point, expected, np.float64)


@pytest.mark.parametrize(
    ("text", "point", "expected"),
    [
        ("F.softplus(x)", [89, 0], [1, 0.5]),
        ("F.elu(x)", [89, 0], [1, 1]),
        ("F.mish(x)", [89, 1e30], [1, 1]),
        ("F.gelu(x, approximate='tanh')", [1e30, -1e30], [1, 0]),
        ("F.logsigmoid(x)", [0, -200], [0.5, 1]),
        ("F.max_pool2d(x.view(1, 2, 2), 2)", [1, 1, 1, 1], [1, 0, 0, 0]),
        ("x.max(0)[0]", [1, 1], [1, 0]),
        ("x.abs() + 2 * x.clamp(0, 1) + 4 * F.hardtanh(x)", [0, 1], [6, 3]),
    ],
)
def test_a_script(text, point, expected):
    check_slopes(mf.script(f"def f(x): return {text}"), point, expected)
