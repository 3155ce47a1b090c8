import gc
import weakref

import numpy as np
import pytest

import minifuser as mf
from compare import assert_same, counting, noise
from minifuser.runtime.opencl import kernel_cache

pytestmark = pytest.mark.kernel


def standardise(x, gain):
    return (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True) * gain


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda a, b: a * b - a, [[(3, 4)] * 2, [(7,)] * 2, [(90, 2, 500)] * 2, [(1, 1)] * 2]),
        (lambda a, b: a * b - a, [[(3, 4), (4,)], [(50, 70), (70,)], [(2, 3, 9), (9,)]]),
        (standardise, [[(3, 20), (20,)], [(64, 64), (64,)], [(2, 5, 300), (300,)]]),
        (lambda a, b: np.hstack([a, a * b]), [[(3, 4)] * 2, [(50, 33)] * 2]),
        (lambda a, b: a[1:] - b[:-1], [[(9,)] * 2, [(5000,)] * 2]),
    ],
)
def test_a_new_shape_builds_nothing(function, shapes):
    jitted = mf.jit(function)
    first, *others = ([noise(*shape, seed=at) for at, shape in enumerate(each)] for each in shapes)
    jitted(*first)
    with counting() as grown:
        for args in others:
            assert_same(jitted(*args), function(*args), ulps=8, scale=1)
    assert (grown.builds, grown.launches) == (0, len(others))


def test_a_new_constant_builds_once():
    x = noise(3)
    with counting() as grown:
        for _ in range(2):
            assert_same(mf.jit(lambda x: x * 0.123456)(x), x * 0.123456)
    assert (grown.builds, grown.launches) == (1, 2)


def test_the_record_is_there_on_a_cache_hit():
    jitted, x = mf.jit(lambda x: x * x + 1), noise(3)
    jitted(x)
    assert mf.explain(jitted, x) is mf.explain(jitted, x + 1)
    assert mf.explain(jitted, x).decisions


def test_explain_builds_and_launches_nothing():
    with counting() as grown:
        assert len(mf.explain(lambda x: x * 0.654321, noise(3)).kernels) == 1
    assert (grown.builds, grown.launches) == (0, 0)


def test_nothing_keeps_an_array_alive_even_until_the_next_collection():
    jitted = mf.jit(lambda x: (np.sort(x), np.sort(x * x) + 1))
    jitted(noise(30))
    gc.disable()
    try:
        x = noise(30)
        references = [weakref.ref(each) for each in (x, *jitted(x))]
        del x
        assert [reference() for reference in references] == [None] * 3
    finally:
        gc.enable()


@pytest.mark.kernel
def test_a_function_that_is_in_use_keeps_its_kernel():
    jitted, x = mf.jit(lambda x: x * 0.918273), noise(3)
    jitted(x), jitted(x)
    kernel_cache.built_kernel.cache_clear()
    with counting() as grown:
        assert_same(jitted(x), x * 0.918273)
    assert (grown.builds, grown.launches) == (0, 1)
