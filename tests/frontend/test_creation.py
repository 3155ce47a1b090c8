"""Functions that make, copy or convert arrays."""

import numpy as np
import pytest

from compare import check, kinds, noise

pytestmark = pytest.mark.kernel

X = noise(4, 3).T


def test_a_filled_array_need_never_exist():
    def function(x, value):
        return np.zeros(x.shape, x.dtype) + np.ones(len(x))[:, None] * np.full(4, value) + x

    compilation = check(function, X, 0.5, kernels=1, library_calls=0)
    assert len(compilation.kernels[0].group.outputs) == 1


def test_fills_take_their_shape_dtype_and_order_as_numpys_do():
    def function(x, count):
        return (
            *(np.zeros(()), np.zeros(x.shape, "i2", "F"), np.ones(shape=count, dtype=bool)),
            *(np.full(x.shape, count), np.full(x.shape, x[0]), np.full(x.shape, 2.7, int)),
            np.empty((count, 0)),
        )

    check(function, X, 2, library_calls=0)


def test_a_large_triangle_is_computed_in_the_kernel_and_not_stored():
    def function(x):
        return x * np.tri(300, 400, -2, x.dtype), np.tri(300, dtype=bool)

    graph = check(function, np.ones(400, "f4"), library_calls=0).steps[0].graph
    assert max(node.output.type.size for node in graph.nodes if node.kind == "Constant") <= 400


def test_fills_follow_another_array():
    def function(x):
        zeros = np.zeros_like(x)
        like = np.ones_like(x, int), np.full_like(x, 7, order="C"), np.empty_like(x[:0])
        return zeros, zeros.T.ravel(), like, np.ones_like(x, order="C", shape=(3, 4))

    check(function, X, library_calls=0)


def test_a_long_integer_range_is_the_kernels_index():
    def function(x):
        return x * np.arange(len(x), dtype=x.dtype) + np.arange(9, 9 - 3 * len(x), -3, dtype="i2")

    compilation = check(function, noise(5000), kernels=1, library_calls=0)
    assert "iota" in kinds(compilation.steps[-1].graph)


def test_a_short_range_needs_no_kernel_of_its_own():
    check(lambda x: x * (np.arange(3)[:, None] >= np.arange(4)), X, kernels=1, library_calls=0)


def test_ranges_have_numpys_values():
    def function(x, step):
        size = x.shape[1]
        return (
            *(np.arange(size), np.arange(9, -3, -3, dtype=np.int8), np.arange(size, dtype="f4")),
            *(np.arange(0), np.arange(300, dtype=np.uint8), np.arange(0, 1, step), np.arange(3.0)),
            *(np.linspace(0, 1, size), np.linspace(x.min(), step, 5, endpoint=False, retstep=True)),
        )

    check(function, X, 0.3)


def test_other_makers_take_sizes_and_run_time_scalars():
    def function(x, scale, count):
        return (
            *(np.eye(len(x), 4, dtype=x.dtype) * x, np.identity(count), np.tri(*x.shape)),
            *(np.indices(x.shape), np.logspace(0, scale, 3), np.hanning(count), np.ogrid[:2, :3]),
            *(np.mgrid[:count, 0:scale:3j], np.meshgrid(x[0], [1, 2]), np.broadcast_to(1.0, 3)),
        )

    check(function, X, 0.5, 3)


def test_a_size_may_come_from_the_data():
    check(lambda x: np.zeros((x > 0).sum()), X)


def test_conversions_copy_only_where_numpy_does():
    def function(x):
        return (
            *(np.asarray(x), np.asanyarray(x), np.asfortranarray(x), np.array(x, copy=False)),
            *(x.astype(x.dtype, copy=False), np.array(x, copy=None, ndmin=3), np.float32(x)),
            *(np.array(x), np.copy(x), x.copy(), np.ascontiguousarray(x), np.asarray(x, float)),
            *(x.astype(int), x.astype(bool), np.astype(x, np.float16)),
        )

    check(function, X * 3, library_calls=0)


def test_a_scalar_type_converts_when_called_and_is_itself_otherwise():
    def function(x, rate):
        converted = np.float64(x), np.int32(x[0, 0]), np.float32(rate), np.float32([rate, 1])
        return converted, x.astype(np.float64), x.dtype.type is np.float32, x.dtype.type(rate)

    check(function, X * 3, 0.1)


def test_a_python_number_may_be_taken_from_the_data():
    def function(x):
        largest = x.max()
        numbers = float(largest), int(largest * 9), largest.item(), x.item(1), round(largest, 2)
        return x / float(largest), x.astype(float), numbers

    check(function, X)
