"""Each inexact op's error in ULP, over the whole range of its dtype."""

import numpy as np
import pytest
from scipy import special

import minifuser as mf
from compare import counting, ulp_errors
from minifuser.ops.table import OPS
from minifuser.runtime.opencl.devices import choose_device

pytestmark = pytest.mark.kernel

INEXACT = [op for op in OPS.values() if op.promote and not op.is_exact]
POINTS = 1 << 15
ON_A_CPU = 4
# From the OpenCL specification's table of ULP values, where that allows more.
ON_A_GPU = {"pow": 16, "erf": 16, "arctan2": 6, "sigmoid": 6}
ON_A_GPU |= dict.fromkeys(["tan", "tanh", "arctan", "arctanh"], 5)


def whole_range(dtype, seed):
    """Random bits reach every exponent. Most functions do their real work between -110 and 110."""
    random, limits = np.random.default_rng(seed), np.finfo(dtype)
    bits = np.frombuffer(random.bytes(POINTS * limits.bits // 8), dtype)
    moderate = [random.uniform(-end, end, POINTS // 4) for end in (1, 4, 110, 750)]
    logarithms = np.log([limits.max, limits.tiny, limits.smallest_subnormal], dtype=np.float64)
    edges = [
        0,
        1,
        np.pi / 2,
        np.pi,
        *logarithms,
        *logarithms / np.log(2),
        logarithms[0] + np.log(2),
    ]
    edges = np.array([*edges, limits.tiny, limits.max, np.inf, np.nan], dtype)
    edges = np.concatenate([edges, *(np.nextafter(edges, dtype.type(to)) for to in (0, np.inf))])
    points = np.concatenate([np.where(np.isnan(bits), np.nan, bits), *moderate, edges, -edges])
    return points.astype(dtype)


def precisely(op, operands):
    if op.name == "erf":  # SciPy has no long double, and is within 1 ULP in float64.
        return special.erf(operands[0].astype(np.float64))
    wider = np.longdouble if operands[0].dtype == np.float64 else np.float64
    return op.numpy(*(operand.astype(wider) for operand in operands))


@pytest.mark.parametrize("dtype", [np.dtype(code) for code in ("f2", "f4", "f8")], ids=str)
@pytest.mark.parametrize("schedule", [None, "plain"])
@pytest.mark.needs("NumPy's arithmetic")
def test_every_inexact_op_is_within_its_bound(dtype, schedule):
    x, y = whole_range(dtype, 0), whole_range(dtype, 1)
    y[-200:] = np.random.default_rng(2).permutation(y[-200:])
    functions = [op.numpy for op in INEXACT]
    arities = [op.arity for op in INEXACT]

    def all_of_them(x, y):
        return [f(*(x, y)[:arity]) for f, arity in zip(functions, arities, strict=True)]

    with counting() as grown:
        results = mf.jit(all_of_them, strict=True, options=mf.Options(schedule))(x, y)
    assert grown.launches == 1

    too_far = {}
    for op, got in zip(INEXACT, results, strict=True):
        expected = precisely(op, (x, y)[: op.arity])
        errors = ulp_errors(got, expected)
        bound = ON_A_CPU if choose_device().kind == "cpu" else ON_A_GPU.get(op.name, ON_A_CPU)
        zeros = (got == 0) & (expected == 0)
        errors[zeros & (np.signbit(got) != np.signbit(expected))] = np.inf
        if errors.max() > bound:
            at = errors.argmax()
            too_far[op.name] = f"{errors[at]:.1f} ULP at {x[at]!r}, {y[at]!r}: {got[at]!r}"
    assert too_far == {}
