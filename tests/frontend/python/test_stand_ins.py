"""A stand-in answers as the real object would, or ends the trace."""

import collections
import collections.abc as abc
import copy
import dataclasses
import inspect
import math
import numbers
import operator
import re
import sys
import textwrap
import types
import typing
import warnings

import numpy as np
import pytest

import minifuser as mf
from compare import assert_same, check, check_fallback, counting, fallbacks_allowed, noise
from frontend.python import kinds
from frontend.python.kinds import KINDS, STATEMENTS
from minifuser.errors import FallbackError

MODULES = (collections, copy, dataclasses, math, numbers, operator, types, typing)
NAMES = vars(kinds) | {module.__name__: module for module in MODULES} | {"abc": abc, "np": np}
NEVER_TRACED = re.compile(r"\b(id|hash|is_dataclass)\(|np.True_|Empty|raise")

# An error that only the stand-in raises must not reach the `except`.
TEMPLATE = """
def use(v, w):
    try:
{}
    except Exception as error:
        return error.__class__.__name__
    return "answered", answer
"""


def described(item):
    """Text that is equal for two results just if a user could not tell them apart."""
    if isinstance(item, tuple | list):
        return type(item), [*map(described, item)]
    return type(item), re.sub("0x[0-9a-fA-F]{6,}", "", repr(item))


def outcome(function, make):
    v = inspect.unwrap(function).__globals__["SAME"] = make()
    return described((function(v, make()), v))


@pytest.mark.parametrize("statement", STATEMENTS, ids=lambda text: text.replace("\n", ";"))
@pytest.mark.slow
def test_each_use_of_each_kind_of_argument_is_pythons_or_is_refused(statement):
    scope = NAMES | {"__name__": "uses"}
    exec(TEMPLATE.format(textwrap.indent(statement, " " * 8)), scope)
    # One for all kinds, so that a plan which is wrongly reused shows too.
    jitted, wrong, traced = mf.jit(scope["use"], strict=True), {}, 0
    with warnings.catch_warnings(action="ignore"):
        for kind, make in KINDS.items():
            expected = outcome(scope["use"], make)
            try:
                got = outcome(jitted, make)
            except FallbackError:
                continue
            traced += 1
            if got != expected:
                wrong[kind] = got, expected
    assert not wrong
    assert traced or NEVER_TRACED.search(statement)


X, LIMITS = noise(5), (0.0, 1.0)


def fill(x, missing=np.nan, limits=LIMITS):
    found = np.isnan(x) if missing is np.nan else x == missing
    return np.where(found, limits[0], x) * (2 if limits is LIMITS else 3)


@pytest.mark.kernel
def test_is_tells_a_default_from_an_equal_value_on_every_call():
    x, jitted = np.float32([1, np.nan, 3]), mf.jit(fill, strict=True)
    equal = {"missing": float("nan")}, {"limits": (*LIMITS[:1], 1.0)}
    calls = [{}, {"missing": np.nan}, {"missing": 3.0}, {"limits": LIMITS}, *equal] * 3
    with counting() as grown:
        for options in calls:
            assert_same(jitted(x, **options), fill(x, **options))
    assert grown.launches == len(calls)


def test_a_number_that_is_only_compared_by_identity_may_change_with_no_new_trace():
    jitted = mf.jit(fill)
    assert mf.explain(jitted, X, 3.5) is mf.explain(jitted, X, 4.5)


@pytest.mark.kernel
def test_an_export_keeps_numbers_that_were_one_object_equal():
    exported = mf.export(lambda x, a, b: x * a + b if a is b else x, X, *[2.5] * 2)
    assert_same(exported(X, 2.5, 2.5), X * 2.5 + 2.5)
    with pytest.raises(mf.MinifuserError, match=r"2\.5"):
        exported(X, 2.5, 4.0)


@pytest.mark.kernel
def test_a_bool_from_an_array_is_not_compared_by_identity():
    def choose(x):
        close = np.allclose(x, x)
        return x * (2 if close is True else 3)

    check_fallback(choose, X, match="`is` may look at this True or False")
    assert len(mf.explain(choose, X).breaks) == 2  # Each line once: neither is cut again.


def test_a_region_has_one_plan_whether_or_not_two_of_its_numbers_are_one_object():
    def scaled(x, a, b):
        print(end="")
        return np.tanh(x * a + b)

    jitted, x = mf.jit(scaled), np.ones(100_000, np.float32)
    with fallbacks_allowed():
        jitted(x, 1, 2), jitted(x, 1, 1)
    (split,) = jitted._splits.values()
    accounts = [each.jitted._account for each in split.outlined.values()]
    assert [account.traces for account in accounts] == [1]


def by_pattern(x, thing):
    match thing:
        case {"act": "relu"}:
            return np.maximum(x, 0)
        case (low, high) | kinds.Point(low, high):
            return np.clip(x, low, high)
        case kinds.HasForward():
            return x * 2
    return x + 1


@pytest.mark.kernel
@pytest.mark.parametrize(
    "kind", ["dict subclass", "named tuple with a method", "dataclass", "object", "float"]
)
def test_patterns_and_equality_on_the_users_own_classes_compile(kind):
    def function(x, one, other):
        return by_pattern(x, one) * (1 + (one == other))

    one, other = KINDS[kind](), KINDS[kind]()
    with counting() as grown:
        assert_same(mf.jit(function, strict=True)(X, one, other), function(X, one, other))
    assert grown.launches == 1


@pytest.mark.kernel
def test_a_protocol_is_asked_again_on_each_call():
    jitted = mf.jit(lambda x, model: x * (1 + isinstance(model, kinds.HasForward)) + 1, strict=True)
    model = kinds.Plain()
    assert_same(jitted(X, model), X * 2 + 1)
    del model.forward
    assert_same(jitted(X, model), X + 1)


@pytest.mark.kernel
def test_errors_that_the_real_objects_raise_too_may_be_caught():
    def function(x, size, options):
        try:
            low, high = size
        except TypeError:
            low = high = size
        try:
            return x * options["gain"]
        except KeyError:
            return x * low + high

    check(function, X, 3, {})


@pytest.mark.kernel
def test_a_bare_except_does_not_hide_an_error_of_the_stand_ins():
    def function(x, rate):
        try:
            length = len(float.hex(rate))
        except:  # noqa: E722
            length = 0
        return x * length

    hook = sys.gettrace()
    warning = check_fallback(function, X, 0.5, match="catches a TypeError that tracing may have")
    assert warning.lineno == function.__code__.co_firstlineno + 2
    assert sys.gettrace() is hook
