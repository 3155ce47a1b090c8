"""Functions that put slices side by side are kernels, not library calls."""

import numpy as np
import pytest

from compare import check, noise

pytestmark = pytest.mark.kernel

A, B = noise(3, 4), noise(4, 3, dtype=np.int32).T


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: (np.concatenate([a, b]), np.concatenate((a, a), -1, dtype=np.float64)),
        lambda a, b: (np.concatenate([a, b], axis=None), np.concatenate([a[0], [1, 2]])),
        lambda a, b: (np.stack([a, b]), np.stack([a, a], axis=-1), np.stack(a, 1)),
        lambda a, b: (np.hstack([a, b]), np.hstack([a[0], 0.5]), np.vstack([a, b[0]])),
        lambda a, b: (np.dstack([a, b]), np.column_stack([a[:, 0], b])),
        lambda a, b: (np.append(a, 0.5), np.append(a, b, axis=0)),
        lambda a, b: (np.array([a, b]), np.array([[a[0, 0], 1], [2, b[0, 0]]], np.float32)),
    ],
)
def test_joins_promote_and_lay_out_as_numpy_does(function):
    check(function, A, B, library_calls=0)


@pytest.mark.parametrize("x", [A, B], ids=["rows", "columns"])
def test_roll_moves_by_any_shift_along_any_axes(x):
    def function(x):
        return np.roll(x, 5), np.roll(x, -1, 0), np.roll(x, (1, 6), (0, 1)), np.roll(x, 4, axis=1)

    check(function, x, library_calls=0)


def test_constant_padding_takes_any_widths_and_a_run_time_value():
    def function(x, value):
        return np.pad(x, 1), np.pad(x, ((0, 2), (1, 0)), constant_values=value), np.pad(x, 0)

    check(function, A, -np.inf, library_calls=0)


def test_diff_takes_an_order_an_axis_and_edges():
    def function(x):
        return np.diff(x), np.diff(x, 2, 0), np.diff(x, prepend=0, append=x), np.diff(x > 0)

    check(function, A, library_calls=0)


def test_outer_and_triangles_are_elementwise():
    check(lambda a, b: (np.outer(a, b[0]), np.tril(a), np.triu(b, 1)), A, B, library_calls=0)


def test_other_paddings_and_a_shift_from_the_data_are_library_calls():
    def function(x):
        return -x, np.pad(x, 1, "edge"), np.pad(x, 1, mode="wrap"), np.roll(x, x.argmax())

    check(function, A, library_calls=3)
