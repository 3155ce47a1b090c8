import tracemalloc

import numpy as np
import pytest

import minifuser as mf
from compare import assert_same, counting, noise

pytestmark = pytest.mark.kernel

SLACK = 100_000  # Python's own objects. The arrays here take 1 MB each.


def peak_bytes(function, *args):
    for _ in range(2):  # The first call compiles, and the second writes a shortcut.
        function(*args)
    tracemalloc.start()
    try:
        function(*args)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_one_kernel_allocates_only_its_output_whatever_the_strides():
    x, y = noise(1000, 500)[::-2], noise(500, 500).T
    with counting() as grown:
        peak = peak_bytes(mf.jit(lambda x, y: np.tanh(x * y) + x[0]), x, y)
    assert x.nbytes <= peak < x.nbytes + SLACK and grown.launches == 3


def layers(x, w):
    for _ in range(6):
        x = np.maximum(x @ w + 1, 0)
    return x


def running_total(x, w):
    total = np.zeros_like(x)
    for k in range(6):
        total += (x + k) @ w
    return total


def reduced_at_once(x, w):
    return [np.sort(x * k).max() for k in range(2, 8)]


def readers_used_in_turn(x, w):
    total = 0
    for k in range(2, 8):
        total += np.cumsum(x * k, axis=0)[-1, -1]
    return total


def rows_assigned(x, w):
    y = x * 2
    for k in range(6):
        y[k] = w @ y[k + 1]
    return y


def repeated_stencil(x, w):
    for _ in range(8):
        x = np.roll(x, 1, 0) + x
    return x


def shared_subexpression(x, w):
    first = np.sort(x * 2).max()
    second = np.sort(w * 3).max()
    return first + second + np.sort(x * 2).min()


PROGRAMS = [
    *(layers, running_total, reduced_at_once, readers_used_in_turn),
    *(rows_assigned, repeated_stencil, shared_subexpression),
]


@pytest.mark.parametrize("function", PROGRAMS, ids=lambda function: function.__name__)
def test_peak_memory_is_no_more_than_numpys(function):
    args = noise(500, 500), noise(500, 500, seed=1) / 30
    with counting() as grown:
        assert peak_bytes(mf.jit(function), *args) <= peak_bytes(function, *args) + SLACK
    assert grown.launches


def test_an_updated_argument_costs_at_most_one_copy():
    def update(x):
        x *= 0.5
        x[1:] += 1
        x[:, ::2] -= 2
        x *= 3

    x = noise(500, 500)
    assert peak_bytes(mf.jit(update), x) <= peak_bytes(update, x) + x.nbytes + SLACK


@pytest.mark.needs("a CPU")
def test_an_update_that_ends_the_program_needs_no_copy():
    def step(weights, mean, gradient):
        mean *= 0.9
        mean += 0.1 * gradient
        weights -= 0.01 * mean

    args = [noise(500, 500, seed=seed) for seed in range(3)]
    with counting() as grown:
        assert peak_bytes(mf.jit(step), *args) < SLACK
    assert grown.launches == 3


def test_an_argument_is_untouched_if_something_after_its_update_fails():
    def update(x, places):
        x += 1
        return x[places]

    jitted, x = mf.jit(update), np.zeros(5)
    jitted(x, np.array([0]))
    with pytest.raises(IndexError):
        jitted(x, np.array([9]))
    assert_same(x, np.full(5, 2.0))  # NumPy adds 1 before it raises, and that is all.


def test_read_only_and_memory_mapped_inputs_are_read_in_place(tmp_path):
    x = noise(500, 500)
    np.save(tmp_path / "x.npy", x)
    square = mf.jit(lambda x: x * x, strict=True)
    for array in (np.load(tmp_path / "x.npy", "r"), np.frombuffer(x.tobytes(), "f4")):
        assert_same(square(array), array * array)
        assert peak_bytes(square, array) < x.nbytes + SLACK
