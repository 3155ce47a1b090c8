"""What a function reads besides its arguments is compiled, and every change to it is seen."""

import enum
import sys
from collections import OrderedDict, defaultdict
from dataclasses import dataclass
from functools import cached_property, partial
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

import minifuser as mf
from compare import check_fallback, noise, ramp
from frontend import calls
from frontend.calls import check_sees, follower

pytestmark = pytest.mark.kernel

X = noise(4)
WEIGHT = ramp(4)
SCALE = 2.0


@pytest.fixture
def rebind(monkeypatch):
    return lambda name, value: lambda: monkeypatch.setattr(sys.modules[__name__], name, value)


def test_a_global_may_be_rebound_to_anything(rebind):
    values = (ramp(4) + 1, ramp(2, 4), ramp(8)[::2], 3.0, np.float32(5))
    check_sees(lambda x: x * WEIGHT, [X], *(rebind("WEIGHT", value) for value in values))


def test_changing_a_captured_array_or_number_needs_no_new_plan(rebind):
    rebind("WEIGHT", ramp(4))()
    call = follower(lambda x: x * WEIGHT * SCALE)
    first = call(X).compilation
    WEIGHT[1] = 50
    rebind("SCALE", 0.1)()
    assert call(X).compilation is first


def test_a_closure_variable_is_read_on_each_call():
    weight = ramp(4)

    def rebind():
        nonlocal weight
        weight = weight + 1

    check_sees(lambda x: x * weight, [X], rebind, lambda: weight.fill(3))


def test_closures_of_one_function_keep_their_own_variables():
    call = follower(lambda x, function: function(x))
    for weight in (ramp(4), -ramp(4)):
        call(X, partial(lambda weight: lambda x: x * weight, weight)())


def test_a_global_of_a_helper_in_another_module_is_seen(monkeypatch):
    check_sees(
        lambda x: calls.shifted(x),
        [X],
        lambda: monkeypatch.setattr(calls, "OFFSET", ramp(4)),
        lambda: calls.OFFSET.fill(9),
        lambda: monkeypatch.setattr(calls, "shifted", lambda x: x * WEIGHT),
    )


def test_a_captured_array_may_also_be_the_argument():
    call = follower(lambda x: x * WEIGHT)
    for x in (WEIGHT, X, WEIGHT):
        call(x)


def test_attributes_of_an_object_and_of_its_class_are_seen():
    class Layer:
        scale = 2.0

        def __init__(self):
            self.w = ramp(4)

        def __call__(self, x):
            return x * self.w * (self.scale + self.__class__.scale + type(self).scale)

    layer = Layer()
    check_sees(
        layer,
        [X],
        lambda: layer.w.fill(3),
        lambda: setattr(layer, "w", noise(4)),
        lambda: setattr(Layer, "scale", 5.0),
        lambda: setattr(layer, "scale", 7.0),
        lambda: setattr(Layer, "__call__", lambda self, x: x * self.w),
    )


def test_a_jitted_method_serves_each_object():
    class Layer:
        def __init__(self, w):
            self.w = w

        @mf.jit(strict=True)
        def forward(self, x):
            return x * self.w

    for layer in (Layer(ramp(4)), Layer(noise(4))):
        np.testing.assert_array_equal(layer.forward(X), X * layer.w)
        assert mf.explain(layer.forward, X).kernels


def test_a_list_of_layers_may_grow():
    layers = [SimpleNamespace(w=ramp(4))]

    def forward(x):
        for layer in layers:
            x = x * layer.w
        return x

    check_sees(forward, [X], lambda: layers.append(SimpleNamespace(w=X)), layers.reverse)


class Settings(dict):
    __getattr__ = dict.__getitem__


@pytest.mark.parametrize("kind", [dict, OrderedDict, partial(defaultdict, float), Settings])
def test_a_dict_of_parameters_is_seen(kind):
    params = kind(w=ramp(4))

    def forward(x):
        return x * params["w"] * params.get("scale", 1.0), list(params), {**params}

    check_sees(
        forward,
        [X],
        lambda: params["w"].fill(2),
        lambda: params.update(w=noise(4)),
        lambda: params.update(scale=3.0),
    )


def test_a_dict_may_be_read_by_attribute():
    settings = Settings(w=ramp(4))
    check_sees(lambda x: x * settings.w, [X], lambda: settings.update(w=X))


def test_a_set_of_names_is_seen():
    frozen = {"a"}
    check_sees(lambda x: x * (X if "b" in frozen else WEIGHT), [X], lambda: frozen.add("b"))


@pytest.mark.parametrize("slots", [False, True])
def test_a_dataclass_and_its_properties_are_seen(slots):
    @dataclass(slots=slots)
    class Params:
        w: np.ndarray

        @property
        def reversed(self):
            return self.w[::-1]

    params = Params(ramp(4))
    check_sees(lambda x, p: x * p.reversed, [X, params], lambda: setattr(params, "w", X))


def test_a_named_tuple_with_a_method_is_seen(rebind):
    class Params(NamedTuple):
        w: np.ndarray

        def apply(self, x):
            (w,) = self
            return x * self.w * SCALE, w, self[0]

    params = Params(ramp(4))
    check_sees(params.apply, [X], lambda: params.w.fill(2), rebind("SCALE", 3.0))


def test_an_attribute_that_appears_later_is_seen():
    options = SimpleNamespace()

    def forward(x):
        return x * getattr(options, "w", WEIGHT), hasattr(options, "w"), list(vars(options))

    check_sees(forward, [X], lambda: setattr(options, "w", X))


def test_default_arguments_are_seen():
    weight = ramp(4)

    def forward(x, w=weight, *, scale=2.0):
        return x * w * scale

    check_sees(
        forward,
        [X],
        lambda: weight.fill(3),
        lambda: setattr(forward, "__defaults__", (X,)),
        lambda: forward.__kwdefaults__.update(scale=0.5),
    )


def test_an_attribute_of_a_function_is_seen():
    def forward(x):
        return x * forward.w, forward.__name__

    forward.w = ramp(4)
    check_sees(forward, [X], lambda: setattr(forward, "w", X))


def test_a_branch_on_an_enum_is_seen():
    class Mode(enum.Enum):
        PLAIN = 1
        SELF = 2

    call = follower(lambda x, mode: (x * (x if mode is Mode.SELF else WEIGHT), mode, mode.value))
    for mode in (*Mode, Mode.PLAIN):
        call(X, mode)


def test_a_cached_property_is_compiled_once_it_is_filled():
    class Layer:
        @cached_property
        def w(self):
            return ramp(4)

    layer = Layer()
    jitted = mf.jit(lambda x: x * layer.w)
    with pytest.warns(mf.FallbackWarning, match="changes layer"):
        jitted(X)
    assert mf.explain(jitted, X).kernels


def test_a_descriptor_is_not_bypassed():
    class Doubled:
        def __get__(self, instance, owner):
            return vars(instance)["w"] * 2

        def __set__(self, instance, value):
            vars(instance)["w"] = value

    class Layer:
        w = Doubled()

    layer = Layer()
    layer.w = ramp(4)
    check_fallback(lambda x: x * layer.w, X, match="computed out of sight")


def test_an_enum_with_a_method_falls_back():
    class Mode(enum.Enum):
        PLAIN = 1

        def scale(self):
            return SCALE

    check_fallback(lambda x, mode: x * mode.scale(), X, Mode.PLAIN, match="enum with methods")
