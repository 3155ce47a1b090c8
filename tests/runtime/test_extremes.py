"""Programs and arrays far larger than usual."""

import numpy as np
import pytest

import minifuser as mf
from compare import assert_same, check, counting, noise

pytestmark = pytest.mark.kernel


@pytest.mark.slow
def test_more_than_two_to_the_31_elements():
    x = np.zeros(2**31 + 37, np.uint8)
    x[[5, 2**31 - 1, 2**31, -1]] = 1, 2, 3, 4
    with counting() as grown:
        y, total, last = mf.jit(lambda x: (x * 2 + 1, x.sum(), x.argmax()), strict=True)(x)
    assert grown.launches and (total, last) == (10, x.size - 1)
    assert y[[5, 2**31 - 1, 2**31, -2, -1]].tolist() == [3, 5, 7, 1, 9]
    assert y.sum() == x.size + 20


def test_unaligned_arrays_are_read_updated_and_viewed():
    def step(x):
        x += 1
        return x[1:], x * 2

    jitted, data = mf.jit(step, strict=True), noise(5, 7)
    for shift in (0, 0, 1, 1, 1, 0):
        x = np.ndarray(data.shape, data.dtype, bytearray(200), shift)
        x[...] = data
        with counting() as grown:
            view, doubled = jitted(x)
        assert grown.launches and np.shares_memory(view, x)
        assert_same((x, doubled), (data + 1, (data + 1) * 2))


def test_rank_32():
    shape = (2, 1, 1, 3) * 4 + (1,) * 15 + (2,)
    x = np.rint(noise(*shape) * 3)
    check(lambda x, y: (x * y + x[::-1]).sum((0, 7, 31)), x, np.rint(noise(*shape[::-1]) * 3).T)


def test_600_arguments():
    arrays = [noise(7, seed=seed) for seed in range(600)]
    check(lambda *arrays: (sum(arrays), np.concatenate(arrays)), *arrays)


def test_a_chain_of_10000_ops():
    def chain(x, y):
        for _ in range(5000):
            x = x * 0.5 + y
        return x

    check(chain, noise(37), noise(37, seed=1))


def test_a_stencil_repeated_40_times():
    def smoothed(u):
        for _ in range(40):
            u = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4
        return u

    compilation = check(smoothed, noise(101, 103))
    assert compilation.steps[-1].node_count < 20 * compilation.steps[0].node_count


@pytest.mark.parametrize("rows", [5, 1501])
def test_read_only_and_memory_mapped_inputs(rows, tmp_path):
    x = np.rint(noise(rows, 301))
    np.save(tmp_path / "x.npy", x)
    mapped, frozen = np.load(tmp_path / "x.npy", "r"), np.frombuffer(x.tobytes(), x.dtype)
    jitted = mf.jit(lambda a, b: (a[::-1] * b.reshape(a.shape), a.sum(0)), strict=True)
    with counting() as grown:
        assert_same(jitted(mapped, frozen), (x[::-1] * x, x.sum(0)))
    assert grown.launches

    writable = np.load(tmp_path / "x.npy", "r+")
    mf.jit(lambda a: a.__iadd__(1), strict=True)(writable).flush()
    assert_same(np.load(tmp_path / "x.npy"), x + 1)
