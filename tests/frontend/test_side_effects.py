"""A side effect happens exactly once a call, on real arrays. No stand-in outlives its trace."""

import gc
import itertools
import random
import weakref
from collections import OrderedDict, defaultdict
from types import SimpleNamespace

import numpy as np
import pytest

import minifuser as mf
from compare import assert_same, counting, noise, ramp
from frontend.calls import check_once_a_call
from minifuser.frontend.tracer import StandIn

X = noise(4)
CALLS = 0


def test_a_generator_draws_once_a_call():
    def make():
        generator = np.random.default_rng(0)
        return lambda x: x + generator.normal(size=4), generator.random

    check_once_a_call(make, X, match="generator draws new numbers.*pass them in")


@pytest.mark.parametrize("module", [np.random, random])
def test_a_global_generator_draws_once_a_call(module):
    def function(x):
        return x + module.random()

    module.seed(0)
    expected = [function(X) for _ in range(3)]
    module.seed(0)
    with pytest.warns(mf.FallbackWarning, match="draws new numbers") as caught:
        assert_same(list(map(mf.jit(function), [X] * 3)), expected)
    assert len(caught) == 3


def test_a_global_counter_counts_once_a_call():
    def function(x):
        global CALLS
        CALLS += 1
        return x * CALLS

    before = CALLS
    with pytest.warns(mf.FallbackWarning, match="changes the variable CALLS"):
        assert_same(mf.jit(function)(X), X * (before + 1))
    assert before + 1 == CALLS


def test_a_nonlocal_counter_counts_once_a_call():
    def make():
        count = 0

        def function(x):
            nonlocal count
            count += 1
            return x * count

        return function, lambda: count

    check_once_a_call(make, X, match="changes the variable count")


def test_an_iterator_advances_once_a_call():
    def make():
        steps = itertools.count()
        return lambda x: x * next(steps), lambda: next(steps)

    check_once_a_call(make, X, match="steps is a count")


def test_a_counter_on_a_class_or_a_function_counts_once_a_call():
    def on_class():
        class Layer:
            calls = 0

            def __call__(self, x):
                self.__class__.calls += 1
                return x * 2

        return Layer(), lambda: Layer.calls

    def on_function():
        def function(x):
            function.calls += 1
            return x * 2

        function.calls = 0
        return function, lambda: function.calls

    check_once_a_call(on_class, X, match=r"changes Layer\.calls")
    check_once_a_call(on_function, X, match=r"changes function\.calls")


class Cell:
    def __init__(self):
        self.state = ramp(4)


@pytest.mark.parametrize(
    ("new", "change"),
    [
        (Cell, lambda cell, y: setattr(cell, "state", cell.state + y)),
        (Cell, lambda cell, y: object.__setattr__(cell, "state", y)),
        (Cell, lambda cell, y: vars(cell).update(state=y)),
        (SimpleNamespace, lambda cell, y: setattr(cell, "state", y)),
        (list, lambda log, y: log.append(y)),
        (list, lambda log, y: list.append(log, y)),
        (set, lambda seen, y: seen.add(len(seen))),
        (dict, lambda cache, y: cache.__setitem__(len(cache), y)),
        (OrderedDict, lambda cache, y: cache.update(last=y)),
        (lambda: defaultdict(list), lambda groups, y: groups["all"].append(y)),
    ],
)
def test_what_is_stored_outside_is_real_and_stored_once(new, change):
    def make():
        target = new()

        def function(x):
            change(target, x * 2)
            return x + 1

        return function, lambda: target if isinstance(target, list | set | dict) else vars(target)

    check_once_a_call(make, X, match="this changes .*target.*outlives the call")


def test_a_setter_runs_though_it_stores_the_same_array():
    def make():
        log = []

        class Logged(Cell):
            def __setattr__(self, name, value):
                log.append(name)
                super().__setattr__(name, value)

            def __call__(self, x):
                self.state += x

        cell = Logged()
        return cell, lambda: (log, cell.state)

    check_once_a_call(make, X, match=r"changes .*\.state")


def test_an_update_before_the_fallback_happens_once():
    def make():
        total = ramp(4)

        def function(x):
            np.add(total, x, out=total)
            return x if total[0] > 0 else -x

        return function, lambda: total

    check_once_a_call(make, X, match="a branch")


def test_print_prints_real_arrays_once_a_call(capsys):
    jitted = mf.jit(lambda x: print(x * 2))
    with pytest.warns(mf.FallbackWarning, match="print has to run on each call"):
        jitted(X)
        jitted(X)
    assert capsys.readouterr().out == f"{X * 2}\n" * 2


@pytest.mark.kernel
def test_a_side_effect_that_is_not_reached_does_no_harm():
    def function(x, verbose=False):
        if verbose:
            print(x, np.random.rand())
        return x * x

    with counting() as grown:
        assert_same(mf.jit(function, strict=True)(X), X * X)
    assert grown.launches == 1


@pytest.mark.kernel
def test_captured_arrays_are_updated_once_a_call_with_no_fallback():
    cell, params, buffer = Cell(), {"w": ramp(4)}, ramp(4)

    @mf.jit(strict=True)
    def step(x):
        cell.state += x
        params["w"] += x
        return np.add(buffer, x, out=buffer)

    with counting() as grown:
        assert step(X) is step(X) is buffer
    assert_same([cell.state, params["w"], buffer], [ramp(4) + X + X] * 3)
    assert grown.launches == 2


@pytest.mark.kernel
def test_neither_a_stand_in_nor_an_argument_is_kept():
    log, x = [], noise(4)
    compiled, fallen = mf.jit(lambda x: x * x), mf.jit(lambda x: log.append(x[0]))
    with counting() as grown, pytest.warns(mf.FallbackWarning):
        compiled(x)
        fallen(x)
    reference = weakref.ref(x)
    del x
    gc.collect()
    assert (reference(), grown.launches) == (None, 1)
    assert not [item for item in gc.get_objects() if issubclass(type(item), StandIn)]
