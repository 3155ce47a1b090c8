"""The gradients of functions that NumPy computes, against central differences."""

import numpy as np
import pytest

import minifuser as mf
from autodiff.differences import check_gradient, in_numpy
from compare import assert_same, counting
from pytorch.expressions import listed

MASK = np.array([[1, 0, 1, 1], [0, 1, 1, 0], [1, 1, 0, 1]], bool)
NAMES = {"np": np, "linalg": np.linalg, "m": MASK, "gaps": np.where(MASK, 0, np.nan)}
SHAPES = {"x": (3, 4), "v": (4,), "c": (2, 3, 4), "square": (3, 3), "stack": (2, 3, 3)}

EXPRESSIONS = """
    np.sort(x); np.sort(x, 0, "stable"); np.sort(x, None); np.sort(x[x > 0.3]); np.sort(x[:0])
    np.median(x); np.median(c, (0, 2), keepdims=True); np.nanmedian(x + gaps, 1)
    np.quantile(x, [0.2, 1], 0); np.nanpercentile(x + gaps, 55); np.quantile(x, v[0])
    np.trace(x); c.trace(-1, 1, 2); linalg.trace(c); np.einsum("ii", square)
    np.einsum("...ii,ij->j...", stack, x); np.diag(v, -2); np.diag(x, k=1); np.diagflat(v)
    linalg.diagonal(c); np.diag([v[0], 2.0])
    np.nansum(x + gaps); np.nansum(x[:0]); np.nanmean(x + gaps, 1); np.nanprod(x + gaps, 1)
    np.nanmax(x + gaps, 0, keepdims=True); np.nanmin(x + gaps); np.nanvar(x + gaps, ddof=1)
    np.nanstd(x + gaps, 1); np.nancumsum(x + gaps); np.nancumprod(x + gaps, 1)
    np.average(x); np.average(x, 1, v, returned=True); np.average(x, 0, [1, 2, 3])
    np.average(c, (2, 1), x.T); np.average(np.arange(4), weights=v)
    x.sum(where=m); x.sum(0, initial=v[0]); x.sum(0, None, None, True, 1.0, m); x.var(where=m)
    x.prod(1, where=m, initial=2); x.max(1, where=m, initial=0.5); x[:0].min(0, initial=v[0])
    x.mean(1, where=m[0]); x.std(1, where=m); np.add.reduce(x, where=m); np.var(x, correction=1)
    np.logaddexp.reduce(x, 1); np.logaddexp.reduce(x, where=m, initial=v[0])
    np.pad(x, 2, "reflect"); np.pad(x, ((1, 5), (0, 2)), mode="symmetric"); np.pad(x, 1, "edge")
    np.pad(v, 6, "wrap"); np.pad(x, ((1, 2), (3, 0)), "reflect", reflect_type="odd")
    np.pad(v, 1, constant_values=(1.0, 2.0)); np.block([[x], [v]]); np.select([m], [x], v[0])
    np.choose(m * 1, [x, x * x]); np.insert(v, 1, x[0, 0]); np.resize(x, 5); np.extract(m, x)
    np.compress([1, 0, 1], x, 0); np.fft.fftshift(x); np.nan_to_num(v[0]); np.round(v, -1) + v
    linalg.solve(square, v[:3]); linalg.solve(stack, v[:3]); linalg.solve(stack, x)
    linalg.solve(square, c); linalg.solve(square, [v[0], 1, 2]); linalg.solve(np.eye(3) * 2, x)
    linalg.inv(square); linalg.inv(stack); linalg.det(stack); linalg.det([[v[0], v[1]], [v[2], 1]])
    linalg.slogdet(square).logabsdet; linalg.slogdet(-stack); linalg.norm(v[0])
    linalg.cholesky(square @ square.T); linalg.cholesky(stack); linalg.cholesky(stack, upper=True)
"""


def numbers(name):
    """The square matrices are positive definite, whichever triangle is read."""
    array = np.random.default_rng(SHAPES[name]).uniform(0.1, 0.9, SHAPES[name])
    return array + 2 * np.eye(3) if name in ("square", "stack") else array


@pytest.mark.parametrize("text", listed(EXPRESSIONS))
@pytest.mark.slow
def test_first_and_second_derivatives(text):
    used = [name for name in SHAPES if name in compile(text, "", "eval").co_names]
    function = eval(f"lambda {', '.join(used)}: {text}", NAMES)

    def squared(*arrays):  # Many are linear, and their second derivatives would all be 0.
        results = function(*arrays)
        return [each * each for each in (results if isinstance(results, tuple) else [results])]

    check_gradient(squared, *map(numbers, used))


@pytest.mark.parametrize(
    ("matrix", "cofactors"),
    [
        ([[1, 2], [2, 4]], [[4, -2], [-2, 1]]),
        ([[0, 0], [0, 0]], [[0, 0], [0, 0]]),
        ([[0]], [[1]]),
        ([[[0, 3], [0, 5]], [[1, 2], [3, 4]]], [[[5, 0], [-3, 0]], [[4, -3], [-2, 1]]]),
    ],
)
def test_a_singular_matrix_has_a_determinant_with_slopes(matrix, cofactors):
    gradient = in_numpy(mf.grad(lambda a: np.linalg.det(a).sum()))(np.array(matrix, float))
    np.testing.assert_allclose(gradient, cofactors, atol=1e-14)


def likelihood(scale, points, heights):
    """Of a Gaussian process, with a few more of the functions that NumPy computes."""
    spread = np.exp(-((points[:, None] - points) ** 2) * scale) + np.diag(points)
    whitened = np.linalg.solve(np.linalg.cholesky(spread), np.sort(heights))
    smooth = np.average(np.pad(whitened, 2, "reflect") ** 2) + np.nanmean(np.log(heights))
    return smooth + np.linalg.slogdet(spread)[1] + np.trace(np.linalg.inv(spread))


@pytest.mark.kernel
def test_kernels_run_between_the_library_calls():
    arguments = np.float32(3), np.float32([0.2, 0.5, 0.9, 1.4]), np.float32([2, -1, 0.5, 1])
    both = mf.value_and_grad(likelihood, (0, 1, 2))
    with counting() as grown:
        value, gradients = both(*arguments)
    assert grown.launches and not grown.fallbacks
    assert_same((value, gradients), in_numpy(both)(*arguments), ulps=64, scale=1)
    assert_same(value, likelihood(*arguments), ulps=16)
    check_gradient(likelihood, *(np.array(each, float) for each in arguments))


@pytest.mark.kernel
@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("linalg.eigh", lambda x: np.linalg.eigh(x)[0]),
        ("linalg.norm", lambda x: np.linalg.norm(x, 2)),
        ("fft.rfft", lambda x: abs(np.fft.rfft(x)) ** 2),
        ("pad", lambda x: np.pad(x, 1, "mean")),
        ("maximum.accumulate", lambda x: np.maximum.accumulate(x)),
        ("interp", lambda x: np.nanmean(np.interp(x, [0, 9], [1, 3]))),
        ("complex numbers", lambda x: (x * 1j).imag),
    ],
)
def test_a_missing_rule_names_the_line_and_the_function(name, function):
    with pytest.raises(mf.MinifuserError) as caught:
        mf.grad(lambda x: function(x).sum())(numbers("square").astype(np.float32))
    place = f"test_library_rules.py:{function.__code__.co_firstlineno}"
    assert str(caught.value).startswith(f"{place}: there is no derivative rule for {name}.")
    assert f'("{name}", lambda x:' in str(caught.value)
