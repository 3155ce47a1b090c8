"""Indexing by arrays is a kernel, with NumPy's values, layouts and errors."""

import os
import random

import numpy as np
import pytest

import minifuser as mf
from compare import ALL_ARRAYS_ARE_LARGE, assert_same, check, counting, refusals
from minifuser.checks.schedules import check_schedules
from minifuser.checks.verification import Verification
from minifuser.loops import interpret
from nests import whole

pytestmark = pytest.mark.kernel

TUNED = mf.Options(_tuning=ALL_ARRAYS_ARE_LARGE)


def places(size, *shape, dtype=np.int64, seed=0):
    return np.random.default_rng(seed).integers(-size, size, shape).astype(dtype)


def interpolated(table, x):
    below = x.astype(np.intp)
    return table[below] * (1 - (x - below)) + table[below + 1] * (x - below)


@pytest.mark.small
@pytest.mark.parametrize("options", [None, TUNED])
@pytest.mark.parametrize(
    ("function", "args", "kernels"),
    [
        (interpolated, [whole(50), np.linspace(0, 48, 300)], 1),
        (lambda x, i: x[i].sum(axis=1) * 2, [whole(30, 37), places(30, 5, 4)], 2),
        (lambda x, i: x[:, i] + 1, [whole(19, 7), places(7, 21, dtype=np.int8)], 2),
        (
            lambda x, i: (x * 2 - x.max(1)[:, None])[np.arange(20), i],
            [whole(20, 33), places(33, 20)],
            None,
        ),
        (lambda x, i, j: x[i, j], [whole(6, 9), places(6, 5, 1), places(9, 18)], None),
        (lambda x: x[[2, 0, 2]] * 2, [whole(3, 20)], 1),
        (lambda x, i: np.take(x, i), [whole(4, 5), places(20, 3, 17)], 1),
        (lambda x, i: x.take(i, axis=-1), [whole(4, 5).T, places(4, 3)], 2),
        (lambda x, i: np.take_along_axis(x, i, 1), [whole(18, 5), places(5, 18, 3)], 1),
    ],
)
def test_a_look_up_fuses_with_its_neighbours(function, args, kernels, options):
    compilation = check(function, *args, library_calls=0, options=options)
    assert kernels in (None, len(compilation.kernels))


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "f2", "f8"])
def test_any_dtype_can_be_looked_up(dtype):
    x = whole(9, 20).astype(dtype)
    check(lambda x, i: (x[i], x[0, i]), x, places(9, 21), library_calls=0)


def test_generated_keys_give_numpys_layout():
    choose, compiled = random.Random(0), 0
    for seed in range(count := int(os.environ.get("FUZZ_PROGRAMS", 60))):
        shape = [choose.choice([1, 2, 3, 5]) for _ in range(choose.randint(1, 4))]
        order = choose.sample(range(len(shape)), len(shape))
        x, length = whole(*shape, seed=seed).transpose(order), choose.choice([1, 2, 3])
        key = []
        for size in x.shape[: choose.randint(1, x.ndim)]:
            own = choose.choice([(length,), (2, 1), (2, length), (1,)])
            indices = places(size, *own, seed=seed) if own[1:] else places(size, *own)
            slices = [slice(None), slice(None, None, -1), slice(None, None, 2), size - 1, -1]
            key += [choose.choice([indices, np.asfortranarray(indices), choose.choice(slices)])]
            key += [None] * (choose.random() < 0.1)
        if len([part for part in key if part is not None]) == x.ndim and choose.random() < 0.3:
            key.insert(choose.randint(0, len(key)), ...)
        jitted = mf.jit(lambda x, key: x[key], strict=True)
        got, expected = jitted(x, tuple(key)), x[tuple(key)]
        assert_same(got, expected)
        assert mf.ir.TensorType.of(got) == mf.ir.TensorType.of(expected), (x.strides, key)
        compiled += bool(jitted._last_compilation.kernels)
    assert compiled > count / 2


@pytest.mark.parametrize("bad", [9, -10, 1 << 62, -(1 << 63)])
def test_a_bad_index_raises_and_leaves_the_arguments_as_numpy_would(bad):
    def function(x, y, i):
        x += 1
        y[:] = x[i]

    jitted, i = mf.jit(function), places(9, 40)
    ours, theirs = [whole(9), whole(40)], [whole(9), whole(40)]
    with counting() as grown:
        jitted(*ours, i), function(*theirs, i)
    i[37] = bad
    for each, args in ((jitted, ours), (function, theirs)):
        with pytest.raises(IndexError, match=f"index {bad} is out of bounds"):
            each(*args, i)
    assert grown.launches
    assert_same(ours, theirs)


def test_each_of_two_indices_is_checked_on_its_own_axis():
    with pytest.raises(IndexError):
        mf.jit(lambda x, i, j: x[i, j])(whole(3, 4), np.array([0]), np.array([5]))
    with pytest.raises(IndexError):
        mf.jit(lambda x, i: x[7, i])(whole(3, 4), np.array([0]))


def test_a_table_is_stored_first_and_never_overwritten():
    def permuted(x):
        x[:] = (x * 2)[np.arange(5000)[::-1].copy()]
        x[:] = x[np.arange(5000) * 7 % 5000]

    assert "look_up" in refusals(check(permuted, whole(5000), library_calls=0))


@pytest.mark.parametrize("schedule", ["cpu", "gpu"])
def test_every_step_of_the_schedule_is_right_and_can_be_interpreted(schedule):
    options = mf.Options(schedule, _tuning=ALL_ARRAYS_ARE_LARGE)
    jitted = mf.jit(lambda x, i: (x[i].cumsum(0), x[:, i] * 2), options=options)
    verification = Verification(jitted, whole(20, 18), places(18, 19))
    kernels = verification.compilation.kernels
    checks = check_schedules(verification, range(len(kernels)))
    assert all(each.passed for own in checks.values() for each in own)
    assert all([*interpret(step.nests[0])] for kernel in kernels for step in kernel.steps)
    assert any("in_0[in_1[" in kernel.loops for kernel in kernels)


def test_the_gradient_adds_up_where_an_index_repeats():
    x, i = np.arange(8.0).reshape(4, 2), np.array([3, -1, 0])
    expected = np.zeros_like(x)
    np.add.at(expected, i, 2 * x[i])
    assert_same(mf.grad(lambda x: (x[i] ** 2).sum())(x), expected)
