"""The functions of codegen/cl/functions.cl, more closely than test_accuracy.py looks at every op.

To try every float32 there is: FLOAT_STEP=1 pytest tests/codegen/test_own_functions.py
"""

import os

import numpy as np
import pytest

import minifuser as mf
from compare import assert_same, counting, ulp_errors

pytestmark = pytest.mark.kernel

STEP = int(os.environ.get("FLOAT_STEP", "4099"))
CHUNK = 1 << 20
ULPS = {np.exp: 1.5, np.log: 1.5, np.sin: 2, np.cos: 2, np.tanh: 3, mf.sigmoid: 3}
HUGE_ANGLE = {"float32": 2**17, "float64": 2**40}
EACH_FUNCTION = pytest.mark.parametrize("function", ULPS, ids=lambda each: each.__name__)
EACH_DTYPE = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def ours(function):
    jitted = mf.jit(lambda x: function(x), strict=True, options=mf.Options("cpu"))

    def call(x):
        with counting() as grown:
            result = jitted(x)
        assert grown.launches == 1
        return result

    source = mf.explain(jitted, np.ones(3, np.float32)).kernels[0].source
    assert "rounding_shift" in source
    return call


def assert_accurate(call, function, x):
    got = call(x)
    errors = ulp_errors(got, function(x.astype(float if x.dtype == "f4" else np.longdouble)))
    is_the_drivers = function in (np.sin, np.cos) and abs(x) > HUGE_ANGLE[x.dtype.name]
    excess = errors - np.where(is_the_drivers, 4, ULPS[function])
    assert excess.max() <= 0, (errors[excess.argmax()], x[excess.argmax()])


@EACH_FUNCTION
@pytest.mark.needs("NumPy's arithmetic")
def test_float32_over_all_its_bits(function):
    call = ours(function)
    for start in range(0, 1 << 32, CHUNK * STEP):
        bits = np.arange(start, min(start + CHUNK * STEP, 1 << 32), STEP, dtype=np.uint32)
        assert_accurate(call, function, bits.view(np.float32))


@EACH_FUNCTION
def test_float64_at_every_scale(function):
    random = np.random.default_rng(0)
    scales = np.exp2(
        [random.uniform(*ends, 100_000) for ends in ((-4, 3), (-60, 45), (-1074, 1023))]
    )
    x = np.append(scales, random.uniform(700, 750, 20_000))
    assert_accurate(ours(function), function, x * random.choice([-1, 1], x.shape))


@EACH_DTYPE
@pytest.mark.parametrize("function", [np.sin, np.cos], ids=lambda each: each.__name__)
def test_angles_next_to_a_quarter_turn_lose_no_digits(function, dtype):
    turns = np.append(np.arange(90_000), np.random.default_rng(0).integers(1 << 41, size=50_000))
    x = (turns * np.arccos(np.longdouble(0))).astype(dtype)
    assert_accurate(ours(function), function, np.append(x, np.nextafter(x, dtype(0))))


@EACH_DTYPE
@EACH_FUNCTION
def test_special_values_are_exact_whatever_their_neighbours(function, dtype):
    special = np.array([0.0, -0.0, np.inf, -np.inf, np.nan], dtype)
    ordinary, call = np.linspace(0.1, 9, 27, dtype=dtype), ours(function)
    mixed = call(np.concatenate([special, ordinary, [1e30, -1, 1e-40]], dtype=dtype))
    assert_same(mixed[:5], function(special))
    assert_same(mixed[5:-3], call(ordinary))


@EACH_DTYPE
def test_results_stay_in_range(dtype):
    x = np.linspace(-25, 25, 1_000_001, dtype=dtype)
    for function in (np.tanh, np.sin, np.cos):
        assert abs(ours(function)(x)).max() <= 1
    assert ours(np.log)(np.ones(1, dtype)) == 0
