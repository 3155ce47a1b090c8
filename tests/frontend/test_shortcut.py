"""From its third time on, a call is confirmed by a generated check. It must miss no change."""

import gc
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import minifuser as mf
from compare import assert_same, clone, counting, fallbacks_allowed, noise
from minifuser.runtime.plan_cache import MAX_RECENT, PlanCache

pytestmark = pytest.mark.kernel

X, Y = noise(3, 3), noise(3, 3, seed=1)
MISALIGNED = np.frombuffer(b"-" + X.tobytes(), "f4", offset=1).reshape(3, 3)


@pytest.fixture
def long_ways(monkeypatch):
    """A list that grows whenever a call does not take a shortcut."""
    taken, find = [], PlanCache.find
    monkeypatch.setattr(PlanCache, "find", lambda *args: taken.append(1) or find(*args))
    return taken


def warmed(function, long_ways, *args, **kwargs):
    jitted = mf.jit(function)
    with counting() as grown:
        for _ in range(3):
            jitted(*args, **kwargs)
    assert (len(long_ways), grown.launches) == (2, 3)
    return jitted


def weighted(x, y):
    return x * 2 + y if x is not y else x - 1


CHANGED_ARGUMENTS = {
    "shape": (weighted, (X, Y), (X[:2], Y[:2])),
    "strides": (weighted, (X, Y), (X.T, Y)),
    "dtype": (weighted, (X, Y), (X.view("i4") >> 20, Y)),
    "alignment": (weighted, (X, Y), (MISALIGNED, Y)),
    "subclass": (weighted, (X, Y), (X.view(np.recarray), Y)),
    "two become one": (weighted, (X, Y), (X, X)),
    "one becomes two": (weighted, (X, X), (X, Y)),
    "int to float": (weighted, (X.astype("i4"), 1), (X.astype("i4"), 1.5)),
    "int to bool": (weighted, (X > 0, 1), (X > 0, True)),
    "huge int": (weighted, (X, 1), (X, 1 << 70)),
    "NumPy scalar": (weighted, (X, np.float32(1)), (X, np.float64(1))),
    "a value that Python used": (lambda x, k: x * 2 if k > 1 else -x, (X, 2.0), (X, 0.5)),
    "string": (lambda x, how: x * 2 if how == "a" else -x, (X, "a"), (X, "b")),
    "length": (lambda xs: sum(xs), ([X, Y],), ([X, Y, X * 2],)),
    "list to tuple": (lambda xs: xs[0] * (2 if isinstance(xs, list) else 3), ([X, Y],), ((X, Y),)),
    "keys": (lambda d: d["a"] - d["b"], ({"a": X, "b": Y},), ({"b": X, "a": Y},)),
    "set": (lambda x, s: x * len(s) if 1 in s else -x, (X, {1, 2}), (X, {2, 3})),
    "function": (lambda f, x: f(x), (np.sqrt, abs(X)), (np.negative, abs(X))),
    "lambda": (lambda f, x: f(x), (lambda x: x * 2, X), (lambda x: x * 3, X)),
    "count": (lambda *xs: sum(xs), (X, Y), (X, Y, X)),
}


@pytest.mark.parametrize("name", CHANGED_ARGUMENTS)
def test_a_changed_argument_is_seen(name, long_ways):
    function, before, after = CHANGED_ARGUMENTS[name]
    jitted = warmed(function, long_ways, *before)
    with fallbacks_allowed():
        assert_same(jitted(*after), function(*after))
    assert len(long_ways) == 3


def test_keywords_count_by_name(long_ways):
    jitted = warmed(weighted, long_ways, x=X, y=Y)
    assert_same(jitted(y=X, x=Y), weighted(y=X, x=Y))


def test_new_numbers_and_new_arrays_keep_to_the_shortcut(long_ways):
    model = SimpleNamespace(w=X, rate=0.5)

    def step(x, shift):
        return x * model.w * model.rate + shift

    jitted = warmed(step, long_ways, Y, 1.0)
    model.w, model.rate = clone(Y), 0.25
    assert_same(jitted(clone(X), 3.0), step(X, 3.0))
    assert len(long_ways) == 2


def test_what_the_function_reads_is_still_guarded(long_ways):
    model, activation = SimpleNamespace(w=X, mode="add"), np.negative

    def helper(x):
        return x + 1

    def step(x):
        return activation(helper(x) + model.w if model.mode == "add" else x * model.w)

    def check():
        for _ in range(3):
            assert_same(jitted(Y), step(Y))

    jitted = warmed(step, long_ways, Y)
    model.w = X[0]
    check()
    helper.__code__ = (lambda x: x - 7).__code__
    check()
    activation = np.abs
    check()
    model.mode = "multiply"
    check()


def test_more_kinds_of_call_than_it_remembers():
    jitted, arrays = mf.jit(weighted, strict=True), [noise(n) for n in range(2, MAX_RECENT + 5)]
    for x in arrays * 4:
        assert_same(jitted(x, 1.0), weighted(x, 1.0))


def test_it_keeps_no_argument_alive(long_ways):
    class Model:
        def __init__(self):
            self.w = noise(3)

    model, x = Model(), noise(3)
    jitted = warmed(lambda model, x: model.w * x, long_ways, model, x)
    references = [weakref.ref(each) for each in (model, model.w, x)]
    del model, x
    gc.collect()
    assert jitted and [reference() for reference in references] == [None] * 3
