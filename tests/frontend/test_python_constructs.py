"""The Python that people write around their arrays is compiled."""

import copy
import dataclasses
import functools
import math
import numbers
import pickle
from collections import OrderedDict, defaultdict
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import numpy as xp
import numpy.typing as npt
import pytest
from numpy import errstate, float32, sqrt, zeros

import minifuser as mf
from compare import assert_same, check, check_fallback, counting, noise, ramp
from frontend.calls import follower

pytestmark = pytest.mark.kernel

X, Y = noise(4), ramp(4)


def test_numpy_is_recognised_under_any_name():
    def function(x):
        import numpy.linalg as linalg
        from numpy import ones_like

        total = zeros(4, float32)
        with errstate(all="ignore"):
            total += sqrt(xp.asarray(x)) * ones_like(x)
        return total, linalg.inv(xp.diag(x))

    check(function, Y)


def test_numpy_may_be_an_argument():
    follower(lambda module, x: (module.asarray(x) * x, module is np))(np, X)


def test_arrays_made_inside_are_fresh_on_each_call():
    def function(x):
        total, filled, listed = np.zeros(4, x.dtype), np.empty(4, x.dtype), np.array([1.0, 2.0])
        total += x
        filled[:] = 1
        return total, filled, listed, np.array([x, x])

    jitted = mf.jit(function, strict=True)
    with counting() as grown:
        for array in jitted(X):
            array += 100
    assert_same(jitted(X), function(X))
    assert grown.launches


def test_an_array_made_from_plain_numbers_can_be_written():
    def function(x):
        roots, joined = np.sqrt([1.0, 4.0, 9.0, 16.0]), np.r_[0.0, 1.0, 2.0, 3.0]
        roots += x
        joined[0] = x[1]
        return roots, joined

    check(function, X)


def test_stand_ins_answer_questions_about_their_type():
    def function(x, rate, count):
        answers = []
        for item in (x, x[0], rate, count):
            kinds = (np.ndarray, np.floating, float, int | str, numbers.Real, type)
            answers += [type(item), np.isscalar(item), np.ndim(item), callable(item)]
            answers += [isinstance(item, kind) for kind in kinds]
            answers += [hasattr(item, name) for name in ("shape", "__len__", "value")]
        return x * x, answers, getattr(x, "layout", None), x.dtype.type is np.float32

    check(function, X, 0.5, 3)


def test_an_array_can_be_measured_and_unpacked():
    def function(x):
        first, second = x
        (rows, columns), *_ = x.shape, x.size
        return first * second, len(x), rows, columns, x.ndim, x.nbytes, list(reversed(x))

    check(function, noise(2, 4))


def test_functions_keep_their_identity():
    def square(x):
        return x * x

    def function(x, chosen):
        facts = chosen is np.square, chosen == square, chosen in (np.abs, np.square)
        return chosen(x), facts, chosen.__name__

    call = follower(function)
    for chosen in (np.square, square, np.square):
        call(X, chosen)


def test_generators_comprehensions_and_builtins_are_followed():
    def multiples(x):
        for factor in range(1, 4):
            yield x * factor

    def function(x):
        named = {str(number): item for number, item in enumerate(multiples(x))}
        largest = functools.reduce(np.maximum, map(abs, named.values()))
        return sum(multiples(x)), largest, [a - b for a, b in zip(multiples(x), [1], strict=False)]

    check(function, X)


def test_decorators_partials_and_recursion_are_followed():
    def doubled(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            return function(*args, **kwargs) * 2

        return wrapper

    @doubled
    def power(x, *, times):
        return x * power(x, times=times - 1) if times else x

    check(functools.partial(power, times=2), X, kernels=1)


def test_a_jitted_function_inside_another_joins_its_kernel():
    inner = mf.jit(lambda x: x * x)

    def outer(x):
        @mf.jit
        def local(y: npt.NDArray[np.float32]):
            return y * x

        return local(inner(x))

    check(outer, X, kernels=1)


def test_a_nonlocal_of_the_function_itself_may_change():
    def function(x):
        total = x

        def multiply(y):
            nonlocal total
            total = total * y

        multiply(x)
        return total

    check(function, X)


def test_math_works_on_shapes_and_scalars():
    check(lambda x, k: x * (math.pi / math.sqrt(x.shape[0]) * math.exp(k)), X, 0.5)


def test_inheritance_and_operators_of_the_users_classes_are_followed():
    class Base:
        def __init__(self, data):
            self.data = data

        def __mul__(self, other):
            return type(self).make(self.data * other.data)

        @classmethod
        def make(cls, data):
            return cls(data)

    class Child(Base):
        def __init__(self, data):
            super().__init__(data)

    def function(x, given=Child(Y)):  # noqa: B008
        product = Child(x) * given
        return product.data, isinstance(product, Base | int), product == product, product == given

    check(function, X)


def test_objects_made_inside_come_back_real():
    class Pair(NamedTuple):
        left: np.ndarray
        right: float = 1.0

    @dataclasses.dataclass(frozen=True)
    class State:
        w: np.ndarray
        step: int = 0

    def function(x, state):
        state = dataclasses.replace(state, w=state.w * x, step=state.step + 1)
        return state, SimpleNamespace(y=x), Pair._make([x, 2.0])._replace(right=3.0), Pair(x)

    with counting() as grown:
        state, namespace, *pairs = mf.jit(function, strict=True)(X, State(Y))
    assert (type(state), type(namespace), grown.launches) == (State, SimpleNamespace, 1)
    assert_same((vars(state), vars(namespace)), ({"w": X * Y, "step": 1}, {"y": X}))
    assert_same(pairs, [Pair(X, 3.0), Pair(X)])


def test_copies_of_containers_are_the_functions_own():
    def function(params, names):
        mine, listed, grouped = params.copy(), copy.copy(names), defaultdict(list)
        mine["square"] = params["w"] * params["w"]
        listed.append("square")
        grouped["all"].append(mine["square"])
        return mine, listed, dict(grouped), type(params)(a=1)

    check(function, OrderedDict(w=X), ["w"])


def test_a_deep_copy_has_its_own_arrays():
    def function(params):
        mine = copy.deepcopy(params)
        mine["w"] *= params["w"]
        return mine

    check(function, {"w": X, "rate": 0.5})


def test_an_exception_that_has_nothing_to_do_with_arrays_may_be_caught():
    def function(x, options):
        try:
            return x * options["w"]
        except KeyError:
            return x * x

    call = follower(function)
    call(X, {})
    call(X, {"w": Y})


def test_a_loop_too_long_to_unroll_falls_back(monkeypatch):
    def function(x):
        for _ in range(100):
            x = x + x[0]
        return x

    monkeypatch.setattr("minifuser.frontend.trace.MAX_NODES", 50)
    check_fallback(function, X, match="over 50 operations.*body of the loop")


def test_what_was_no_method_does_not_become_one():
    class Layer:
        square = mf.jit(np.square, strict=True)

        @mf.jit(strict=True)
        @staticmethod
        def static(x):
            return x * x

        @mf.jit(strict=True)
        @classmethod
        def of_class(cls, x):
            return cls.static(x)

    def function(x, layer=Layer()):  # noqa: B008
        return layer.square(x), layer.static(x), layer.of_class(x)

    assert_same(function(X), (X * X,) * 3)
    check(function, X)


@mf.jit(strict=True)
def decorated(x):
    return x * x


def test_a_jitted_function_can_be_pickled_and_copied():
    wrapped = mf.jit(np.square, strict=True)
    with counting() as grown:
        for jitted in (decorated, wrapped):
            jitted(X)
            assert_same(pickle.loads(pickle.dumps(jitted))(X), X * X)
            assert_same(copy.deepcopy(jitted)(X), X * X)
    assert grown.launches == 6
