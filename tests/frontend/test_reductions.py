"""Every way to spell a reduction. The values are small integers, so that sums are exact."""

import numpy as np
import pytest

from compare import check, noise

pytestmark = pytest.mark.kernel

X = np.round(noise(2, 4, 8) * 2)
NAMES = ("sum", "prod", "mean", "min", "max", "any", "all", "var", "std")


def everything(x, **options):
    return [getattr(x, name)(**options) for name in NAMES]


@pytest.mark.parametrize(
    "options", [{}, {"axis": -1, "keepdims": True}, {"axis": 0}, {"axis": (2, 0)}, {"axis": ()}]
)
def test_methods_and_functions_take_any_axes(options):
    def function(x):
        as_functions = [getattr(np, name)(x, **options) for name in NAMES]
        others = np.ptp(x, **options), np.count_nonzero(x, **options), np.amax(x, **options)
        return everything(x, **options), as_functions, others

    check(function, X, library_calls=0, zero_signs=False)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint8, np.float16])
def test_results_have_numpys_dtypes(dtype):
    check(lambda x: everything(x, axis=1), abs(X).astype(dtype), library_calls=0)


def test_arguments_may_come_by_position_and_at_run_time():
    def function(x, axis, ddof):
        return (
            *(x.sum(axis, np.float64), x.sum(axis, None, None, True), x.max(axis, None, True)),
            *(x.mean(axis, np.float64), x.var(axis, None, None, ddof), x.std(axis, ddof=ddof)),
            *(np.sum(a=x, axis=axis, dtype=np.int8), np.var(x, axis, ddof=ddof + 1)),
        )

    check(function, X, 1, 1, library_calls=0)


def test_a_ufuncs_reduce_and_a_list_of_arrays_are_reductions_too():
    def function(x):
        ufuncs = np.add, np.multiply, np.maximum, np.minimum, np.logical_and, np.logical_or
        lists = np.maximum.reduce([x[0], x[1]]), np.mean([x[0], x[1]], axis=0)
        return [ufunc.reduce(x) for ufunc in ufuncs], lists

    check(function, X, library_calls=0, zero_signs=False)


def test_argmax_and_argmin_give_the_first_place():
    def function(x):
        along = x.argmin(-1)
        return x.argmax(), along, along.ravel(), np.argmax(x, axis=0, keepdims=True)

    check(function, X.T, library_calls=0)


def test_a_reduction_of_a_scalar_is_that_scalar():
    check(lambda x: (everything(x), x.argmax()), np.float32(3), library_calls=0)


def test_vector_norms_are_kernels():
    def function(x):
        by_order = [np.linalg.norm(x, order, -1) for order in (None, 0, 1, 2, np.inf, -np.inf)]
        matrices = np.linalg.norm(x, "fro", (1, 2), True), np.linalg.vector_norm(x, axis=(1, 2))
        return by_order, matrices, np.linalg.norm(x), np.linalg.norm(x.astype(int), axis=-1)

    check(function, X, library_calls=0)


def test_a_norm_of_any_other_order_is_a_kernel():
    check(lambda x: np.linalg.norm(x, 3, axis=-1), X, library_calls=0, ulps=4)


def test_rarer_options_are_library_calls():
    def function(x):
        return x.sum(where=x > 0), x.max(initial=9), x.mean(dtype=int), np.linalg.norm(x[0], 1)

    check(function, X, library_calls=4)
