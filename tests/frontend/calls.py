"""Follow one jitted function over several calls. It is also the tests' "other module"."""

import numpy as np
import pytest

import minifuser as mf
from compare import assert_same, counting

OFFSET = np.ones(4, np.float32)


def shifted(x):
    return x + OFFSET


def follower(function):
    """Each call of the result must run a kernel, and give what `function` gives just then."""
    jitted = mf.jit(function, strict=True)

    def call(*args, **kwargs):
        with counting() as grown:
            got = jitted(*args, **kwargs)
        assert_same(got, function(*args, **kwargs))
        assert grown.launches >= 1
        grown.compilation = mf.explain(jitted, *args, **kwargs)
        return grown

    return call


def check_sees(function, args, *changes):
    """It is compiled and right at first, and again after each change to what it reads."""
    call = follower(function)
    call(*args)
    for change in changes:
        change()
        call(*args)


def check_once_a_call(make, *args, match):
    """`make()` gives a function with a side effect, and a function that reports the state."""
    (plain, expected_state), (function, state) = make(), make()
    jitted = mf.jit(function)
    for _ in range(3):
        with pytest.warns(mf.FallbackWarning, match=match) as caught:
            got = jitted(*args)
        assert len(caught) == 1
        assert_same((got, state()), (plain(*args), expected_state()))
