import numpy as np
import pytest

import minifuser as mf
from compare import assert_same, check, counting, noise

pytestmark = [pytest.mark.kernel, pytest.mark.parametrize("schedule", ["cpu", "gpu"])]


def whole_numbers(shape):
    """They add up exactly in any order."""
    return np.random.default_rng(0).integers(-9, 10, shape).astype(np.float32)


def four_reductions(x, axis):
    return (x * x).sum(axis), x.max(axis), x.argmin(), (x > 8).any(axis)


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        pytest.param((5, 37), 1, marks=pytest.mark.small),
        pytest.param((37, 21), 0, marks=pytest.mark.small),
        pytest.param((5, 37), None, marks=pytest.mark.small),
        pytest.param((3, 4, 5), (0, 2), marks=pytest.mark.small),
        pytest.param((3, 18, 5), 1, marks=pytest.mark.small),
        pytest.param((3, 530), 0, marks=pytest.mark.small),
        pytest.param((4, 1), 1, marks=pytest.mark.small),
        ((2, 300_001), 1),
        ((300_001, 2), 0),
        ((100_003, 3), 1),
        ((3, 100_003), 0),
        ((300, 1100), 0),
    ],
    ids=str,
)
def test_rows_columns_and_whole_arrays_long_and_short(shape, axis, schedule):
    x = whole_numbers(shape)
    for array in (x, np.asfortranarray(x), x[::-1, ::-1]):
        check(four_reductions, array, axis, options=mf.Options(schedule))


@pytest.mark.small
@pytest.mark.parametrize("axis", [0, 1])
def test_an_empty_axis_gives_the_identity(axis, schedule):
    def program(x):
        return x.sum(axis), x.prod(axis), x.all(axis), x.mean(axis)

    x = np.empty((0, 5) if axis == 0 else (5, 0), np.float32)
    check(program, x, options=mf.Options(schedule))
    with pytest.raises(ValueError, match="zero-size array"):
        mf.jit(lambda x: x.max(axis), strict=True)(x)


def softmax_transposed(x):
    e = np.exp(x.T - x.max(axis=1))
    return (e / e.sum(axis=0)).T


def softmax_in_place(x):
    e = x - np.max(x, 1)[:, np.newaxis]
    np.exp(e, out=e)
    e /= np.expand_dims(np.sum(e, 1), 1)
    return e


def log_sum_exp(x):
    top = x.max(axis=1)
    return np.log(np.exp(x - top.reshape(-1, 1)).sum(axis=1)) + top


def layer_norm_by_hand(x):
    mean = np.sum(x, axis=-1, keepdims=True) / x.shape[-1]
    variance = np.mean((x - mean) ** 2, axis=-1, keepdims=True)
    return (x - mean) * (variance + 1e-5) ** -0.5


NORMALISATIONS = {
    "softmax": lambda x: (e := np.exp(x - x.max(-1, keepdims=True))) / e.sum(-1, keepdims=True),
    "softmax down columns": lambda x: (e := np.exp(x - x.max(0))) / e.sum(0),
    "softmax of everything": lambda x: (e := np.exp(x - x.max())) / e.sum(),
    "softmax transposed": softmax_transposed,
    "softmax in place": softmax_in_place,
    "log-sum-exp": log_sum_exp,
    "log-softmax": lambda x: x - log_sum_exp(x)[:, None],
    "layer norm": lambda x: (x - x.mean(-1)[..., None]) / np.sqrt(x.var(-1)[..., None] + 1e-5),
    "layer norm by std": lambda x: (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True, ddof=1),
    "layer norm by hand": layer_norm_by_hand,
    "RMS norm": lambda x: x * mf.rsqrt(np.square(x).mean(-1, keepdims=True) + 1e-6) * x[0],
    "RMS norm by norm": lambda x: x / (np.linalg.norm(x, axis=1)[:, None] / x.shape[1] ** 0.5),
}


@pytest.mark.small
@pytest.mark.parametrize("name", NORMALISATIONS)
def test_a_normalisation_is_one_kernel_however_it_is_spelled(name, schedule):
    options = mf.Options(schedule)
    check(NORMALISATIONS[name], noise(6, 40), kernels=1, options=options, ulps=8, scale=1)


@pytest.mark.parametrize("shape", [(1 << 21, 1), (4, 1 << 18), (1 << 16, 40)], ids=str)
def test_float_sums_are_as_accurate_as_pairwise_and_never_vary(shape, schedule):
    axis = int(np.argmax(shape))
    total = mf.jit(lambda x: x.sum(axis), strict=True, options=mf.Options(schedule))
    for x in (np.full(shape, 0.1, np.float32), abs(noise(*shape))):
        with counting() as grown:
            results = [total(x) for _ in range(3)]
        assert grown.launches == 3
        assert_same(results[0], x.sum(axis, np.float64).astype(np.float32), ulps=3)
        assert_same(results[1:], results[:2])


@pytest.mark.small
def test_infinities_and_nan_pass_through_a_compensated_sum(schedule):
    x = np.ones((5, 700), np.float32)
    x[0, 3], x[1, 600], x[2, 5], x[3, :2] = np.inf, np.nan, -np.inf, 3e38
    x[2, 650] = np.inf
    check(lambda x: x.sum(axis=1), x, options=mf.Options(schedule))
    check(lambda x: x.sum(axis=0), x.T.copy(), options=mf.Options(schedule))


@pytest.mark.small
def test_a_float_product_keeps_numpys_order(schedule):
    x = np.tile(np.array([1e30, 1e-30], np.float32), (2, 40))
    check(lambda x: x.prod(axis=1), x, options=mf.Options(schedule))


@pytest.mark.small
def test_argmax_takes_the_first_of_a_tie_and_the_first_nan(schedule):
    x = np.zeros((4, 300), np.float32)
    x[1, [40, 17, 290]], x[2, [200, 33]], x[2, 5], x[3] = 7, np.nan, np.inf, -np.inf
    check(lambda x: (x.argmax(1), x.argmin(1)), x, kernels=1, options=mf.Options(schedule))
