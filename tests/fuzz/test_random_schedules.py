"""Any run of transformations is either refused with a ScheduleError, or gives NumPy's bits.

For a longer run: FUZZ_PROGRAMS=1000 FUZZ_SEED=1 pytest tests/fuzz/test_random_schedules.py
"""

import os
from contextlib import suppress
from dataclasses import replace
from random import Random

import numpy as np
import pytest

import minifuser as mf
from compare import ALL_ARRAYS_ARE_LARGE, check
from minifuser import loops
from minifuser.schedules.choice import tuned
from minifuser.schedules.plain import plain_gpu
from nests import assert_steps_are_right, scheduled, whole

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
    options = scheduled(lambda nest: random_steps(nest, seed))
    return program, arguments, replace(options, _tuning=ALL_ARRAYS_ARE_LARGE)


def random_steps(nest, seed):
    """Half start from somewhere in a recipe, since chance alone seldom gets that far."""
    random = Random(f"{SEED} {seed} {nest.kept}")
    if random.random() < 0.5 and nest.size(*nest.reduced):
        chosen = tuned(nest, random.choice(["cpu", "cpu", "gpu"]))
        nest = random.choice((chosen[0] if chosen else plain_gpu(nest)).history)
    elif random.random() < 0.5:  # Barriers inside loops are where drivers go wrong.
        axis = random.choice(nest.reduced or nest.kept)
        with suppress(loops.ScheduleError):
            nest = loops.bind(loops.split(nest, axis, random.choice([2, 4, 8])), axis, "worker")
    for _ in range(random.choice([6, 15, 40])):
        with suppress(loops.ScheduleError):
            nest = random_step(nest, random)
    return nest


def random_step(nest, random):
    names = [axis.name for axis in nest.axes]
    axis, tail = random.choice(names), random.choice(["shorten", "step back"])
    array = random.choice([each.name for each in (*nest.loads, *nest.stores)])
    factor, at = random.choice([1, 2, 2, 3, 4, 8, 16, 17, 32]), random.randrange(len(names))
    serial = [each.name for each in nest.axes if each.role != "task"] or names
    steps = [
        lambda: loops.split(nest, axis, factor, tail=tail),
        lambda: loops.split(nest, axis, factor, passes=random.choice([None, [0], [1], [0, 2]])),
        lambda: loops.split(nest, axis, factor, fixed=False, at_most=random.choice([None, 32])),
        lambda: loops.reorder(nest, *random.sample(names, random.randint(1, len(names)))),
        lambda: loops.reorder(nest, *random.sample(names, min(2, len(names)))),
        lambda: loops.merge(nest, *names[at : at + 2]),
        lambda: loops.bind(nest, serial[0], "task"),
        lambda: loops.bind(nest, axis, random.choice(["worker", "worker", "lanes", "unrolled"])),
        lambda: loops.vectorise(nest, axis, tail=tail),
        lambda: loops.flatten(nest, *names[at:]),
        lambda: loops.specialise(nest, axis, size=random.random() < 0.5),
        lambda: loops.bound(nest, axis, 40),
        lambda: loops.stage(nest, array, axis),
        lambda: loops.cache(nest, random.choice(nest.operations).name),
        lambda: loops.prefetch(nest, array, axis, factor, in_pass=random.choice([None, 0, 1])),
        lambda: loops.stream(nest, array),
    ]
    return random.choice(steps)()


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
