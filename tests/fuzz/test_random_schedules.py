"""Any run of transformations is either refused with a ScheduleError, or gives NumPy's bits.

For a longer run: FUZZ_PROGRAMS=1000 FUZZ_SEED=1 pytest tests/fuzz/test_random_schedules.py
"""

import os
from dataclasses import replace
from random import Random

import numpy as np
import pytest

import minifuser as mf
from compare import ALL_ARRAYS_ARE_LARGE, check
from nests import assert_steps_are_right, scheduled, whole
from random_schedules import random_steps

COUNT, SEED = int(os.environ.get("FUZZ_PROGRAMS", "60")), os.environ.get("FUZZ_SEED", "0")


def normalised(x, y, axis):
    lowered = (x - x.max(axis, keepdims=True)) * y
    total = lowered.sum(axis, keepdims=True)
    return lowered - total, total + 1


def normalise_in_place(x, y, axis):
    x[...] = normalised(x, y, axis)[0]


def mix(x, y, axis):
    return x * y + x, x > y


def mix_in_place(x, y, axis):
    x *= x + y


def statistics(x, y, axis):
    return (x * y).sum(axis), x.min(axis), (x > y).any(axis)


def signs(x, y, axis):
    return np.where(x > y, 1, -1).astype(np.float32).prod(axis), x.sum(axis)


def counted(x, y, axis):
    return (x + np.arange(x.shape[-1])).sum(axis)


def pieces(x, y, axis):
    return np.concatenate([x * y, x[..., :1] + 1], -1)


PROGRAMS = [normalised, normalise_in_place, mix, mix_in_place, statistics, signs, counted, pieces]


def random_case(seed):
    random = Random(f"{SEED} {seed}")
    shape = [random.choice([2, 3, 5, 16, 19, 37]) for _ in range(random.choice([1, 2, 2, 3]))]
    while np.prod(shape) > 1500:
        shape[shape.index(max(shape))] = 4
    axis = tuple(sorted(random.sample(range(len(shape)), random.randint(1, len(shape)))))
    program = random.choice(PROGRAMS)
    if random.random() < 0.15:  # NumPy has no maximum of nothing.
        shape[random.choice(axis)] = 0 if program in (signs, counted) else 1
    dtype = random.choice(["f4", "f4", "f4", "f8", "i1", "i8"])
    order = random.sample(range(len(shape)), len(shape))
    y_shape = [size if random.random() < 0.7 else 1 for size in shape]
    y = whole(*np.take(y_shape, order), dtype=dtype, seed=1).transpose(np.argsort(order))
    arguments = whole(*shape, dtype=dtype), y, axis
    options = scheduled(lambda nest: random_steps(nest, f"{SEED} {seed}"))
    return program, arguments, replace(options, _tuning=ALL_ARRAYS_ARE_LARGE)


@pytest.mark.parametrize("seed", range(COUNT))
def test_in_the_interpreter(seed):
    program, arguments, options = random_case(seed)
    jitted = mf.jit(program, options=options)
    kernel = assert_steps_are_right(jitted, *arguments, in_python=True, steps=slice(-1, None))
    assert "for " in kernel.steps[-1].loops


@pytest.mark.kernel
@pytest.mark.small
@pytest.mark.parametrize("seed", range(COUNT))
def test_on_the_device(seed):
    program, arguments, options = random_case(seed)
    check(program, *arguments, options=options)
