"""`cumsum` and `cumprod` give NumPy's very bits, in the kernel of their neighbours."""

import numpy as np
import pytest

import minifuser as mf
from compare import assert_same, check, noise
from minifuser.loops import ScheduleError, bind, reorder, split, vectorise
from nests import whole

pytestmark = pytest.mark.kernel


@pytest.mark.small
@pytest.mark.parametrize("function", [np.cumsum, np.cumprod])
@pytest.mark.parametrize("axis", [0, 1, -1, None])
@pytest.mark.parametrize("layout", [np.asarray, np.transpose, lambda x: x[::-1, ::2]])
def test_a_scan_is_exact(function, axis, layout):
    x = layout(noise(3, 19, 5))
    check(lambda x: function(x * 2, axis) - 1, x, library_calls=0)
    got, expected = mf.jit(lambda x: function(x, axis))(x), function(x, axis)
    assert mf.ir.TensorType.of(got) == mf.ir.TensorType.of(expected)


@pytest.mark.parametrize("dtype", ["?", "i1", "u8", "f8"])
def test_it_has_numpys_dtype(dtype):
    x = whole(4, 70).astype(dtype)
    check(lambda x: (x.cumsum(1), np.multiply.accumulate(x, 1, x.dtype)), x, library_calls=0)


def test_the_first_element_keeps_its_sign():
    check(np.cumsum, np.array([-0.0, -0.0, 0.0, np.inf, -np.inf]), kernels=1)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: abs(x.cumsum(1)).max(1),
        lambda x: (x - x.max(1, keepdims=True)).cumsum(1).cumsum(1),
        lambda x: x.cumsum(1) - x.cumsum(1).min(1, keepdims=True),
        lambda x: np.ones_like(x).cumsum(1) * x,
    ],
)
def test_it_shares_a_kernel_with_reductions_of_its_rows(function):
    check(function, noise(37, 21), kernels=1)


@pytest.mark.parametrize("x", [noise(5000), noise(9, dtype="f2"), noise(1), noise(0)])
def test_one_long_row_is_left_to_numpy(x):
    assert mf.explain(np.cumsum, x).library_calls
    assert_same(mf.jit(np.cumsum, strict=True)(x), np.cumsum(x))


def test_a_schedule_may_take_many_rows_at_once_but_never_split_one():
    def blocks(nest):
        return vectorise(reorder(split(split(nest, "i", 32), "r", 4), "i1", "r1", "r", "i"), "i")

    def function(x):
        return x.cumsum(1) - x.cumsum(1).max(1, keepdims=True)

    check(function, noise(50, 9), options=mf.Options(replace={"schedule": blocks}))
    options = mf.Options(
        replace={"schedule": lambda nest: bind(split(nest, "r", 16), "r", "lanes")}
    )
    with pytest.raises(ScheduleError, match="needs the one before"):
        mf.jit(function, options=options)(noise(50, 9))


@pytest.mark.parametrize("function", [np.cumsum, np.cumprod])
@pytest.mark.parametrize("x", [[2, 3, -1, 4], [2, 0, 3, 4], [0, 2, 0, 4], [2, 3, 4, 0]])
def test_the_gradient_is_right_at_zeros_too(function, x):
    x, weights = np.array(x, float), np.array([1.0, -2, 3, 5])

    def total(x):
        return (function(x) * weights).sum()

    # The total is linear in each element, so a whole step gives the slope exactly.
    expected = np.array([total(x + step) - total(x) for step in np.eye(4)])
    assert_same(mf.grad(total)(x), expected, zero_signs=False)
