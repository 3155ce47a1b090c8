"""`ufunc.outer` is a broadcast, and `np.ndarray(shape)` is `np.empty`."""

import numpy as np
import pytest

import minifuser as mf
from compare import assert_same, check, check_fallback, noise

pytestmark = pytest.mark.kernel


@pytest.mark.parametrize("ufunc", [np.subtract, np.minimum, np.less, np.divmod])
@pytest.mark.parametrize("shapes", [[(4,), (5,)], [(2, 3), (4, 1)], [(), (3,)], [(3,), ()]])
def test_an_outer_is_one_kernel(ufunc, shapes):
    a, b = noise(*shapes[0]), noise(*shapes[1], seed=1)
    check(lambda a, b: ufunc.outer(a, b), a, b, kernels=1, library_calls=0)


def test_in_an_outer_a_python_number_is_an_array():
    check(lambda x: np.add.outer(x, 0.1), noise(3), library_calls=0)
    check(lambda x, y: np.add.outer(y, x), noise(3), 0.1, library_calls=0)
    check(lambda x: np.multiply.outer(x, [1, 2], dtype=np.float32), noise(3), library_calls=0)


def test_an_outer_has_a_gradient():
    a, b = np.arange(3.0), np.arange(4.0)
    gradient = mf.grad(lambda a: np.multiply.outer(a, b).sum())(a)
    assert_same(gradient, np.full(3, 6.0))


def test_an_ndarray_is_an_empty_array():
    def doubled(x):
        assert isinstance(x, np.ndarray)
        y = np.ndarray(x.shape, dtype=x.dtype, order="F")
        y[:] = 2 * x
        return y

    check(doubled, noise(3, 4), kernels=1)
    check_fallback(lambda x: np.ndarray((2,), x.dtype, x) + 1, noise(3), match="ndarray")
