"""Programs next to the hard cases: the same kinds of fault, by other routes.

Single ops on special values are in tests/ops. These need several ops, or a pass, to go wrong.
"""

import numpy as np
import pytest

from compare import check, noise, ramp
from hard_cases import arr, pairs, specials

pytestmark = pytest.mark.kernel

inf, nan = np.inf, np.nan
NEIGHBOURS = {
    "nan: in a reduction's tail and down a column": (
        lambda x: (x.max(1), x.min(0), x.argmax(0), np.ptp(x, 1)),
        np.where(ramp(3, 35) % 35 == 0, nan, ramp(3, 35)),
    ),
    "nan: the branch not taken": (
        lambda x: np.where(x > 0, np.sqrt(x), 0) + np.where(x != 0, 1 / x, 0),
        specials(),
    ),
    "nan: as a truth value": (lambda x: (x.astype(bool), x.any(), np.count_nonzero(x)), specials()),
    "zero: sums and products of negative zeros": (
        lambda x: (x.sum(1), x.sum(0), x.prod(1), x.mean(), 0 - x, -(x - x)),
        np.full((2, 3), -0.0, "f4"),
    ),
    "literal: the ends of each integer type": (
        lambda a, b, c: (a & -(2**63), a + (2**63 - 1), b ^ (2**64 - 1), c + -(2**31)),
        *(arr("i8", -1, 1), arr("u8", 1, 2), arr("i4", -1, 1)),
    ),
    "literal: too large or small for the dtype": (
        lambda x, h: (x * 1e39, x + 1e-46, x * 1e-45, h * 70000.0, h * 1e-7),
        *(arr("f4", 0, 1), arr("f2", 0, 1)),
    ),
    "literal: a negative one after a minus": (lambda x: -(x - -1.5) * -2 - -x, ramp(3)),
    "divide: by a constant that is not its reciprocal": (
        lambda x: (x / 3, x / 10, x / 1e-40, x // 0.1),
        noise(100),
    ),
    "divide: the least integer by a constant -1": (
        lambda x: (x // -1, x % -1, abs(x), -x),
        arr("i4", -(2**31), 7),
    ),
    "integer: small types wrap inside a reduction only if asked": (
        lambda x: (x.sum(), x.sum(dtype="i1"), (x * x).sum(), x.prod(), x.mean()),
        np.full(40, 127, "i1"),
    ),
    "integer: powers wrap": (lambda x: (x**7, x**0, x**2), arr("i2", -300, 0, 300)),
    "promote: booleans stay booleans": (
        lambda a, b: (a + b, a * b, (a + b).astype("i1"), a + b + 1, ~a ^ b),
        *pairs(bool, (False, True), (False, True)),
    ),
    "promote: a cast there and back loses what it should": (
        lambda x, n: (x.astype("f4").astype("f8"), n.astype("f4").astype("i8"), n.astype("u1") + n),
        *(arr("f8", 0.1, 1e300), arr("i8", 2**24 + 1, -1)),
    ),
    "half: a reduction works in float32": (
        lambda x: (x.sum(), x.mean(), (x * x).max()),
        np.full(5000, 3, "f2"),
    ),
    "rewrite: no reassociation": (
        lambda x: ((x + 1e20) - 1e20, x * 1e30 * 1e-30, (x + 1) + -1, np.sqrt(x * x)),
        arr("f4", 1e-10, 1, 1e20),
    ),
    "rewrite: a negated comparison is not the opposite one": (
        lambda a, b: (~(a < b), np.where(a < b, a, b), np.where(~(a >= b), 1, 0)),
        *pairs("f4", (nan, 1, 2), (nan, 1, inf)),
    ),
    "rounding: no fused multiply-add next to an inlined function": (
        lambda x, y: (x * y - x * y * 1.0000001, x * x - y, np.exp(x * 0) * x * y + y),
        *(noise(200), noise(200, seed=1)),
    ),
    "subnormal: through products, casts and reductions": (
        lambda x: (x * 0.5, x.astype("f8"), x.sum(), x.max(), (x.astype("f8") * 3).astype("f4")),
        arr("f4", 1e-45, 3e-42, 1e-39),
    ),
    "alias: equal results are separate arrays": (
        lambda x: (x + 1, x + 1, (x + 1).T, np.zeros(3), np.zeros(3), np.negative(-x)),
        ramp(2, 3),
    ),
    "alias: one element that is assigned a scalar can still be written": (
        lambda x: np.add(x, x, out=np.zeros(1, "f4")),
        np.array(2, "f4"),
    ),
    "layout: one array passed as two views": (lambda x: x[1:] * x[:-1] + x[::-1][1:], ramp(40)),
    "shape: an empty piece, slice and broadcast": (
        lambda x: (x[:0] + 1, np.concatenate([x[:0], x]) * 2, x[:, None] * x[:0], x[:0].sum()),
        ramp(3),
    ),
    "concat: pieces of other layouts, then more work": (
        lambda a, b: np.concatenate([a.T, b[::-1], a.T + 1], axis=1) * 2 - 1,
        *(ramp(4, 3), ramp(3, 2, dtype="i2")),
    ),
    "reduce: a broadcast counts each time": (
        lambda x: (np.broadcast_to(x, (5, 3)).sum(0), (x + np.zeros((4, 1))).mean()),
        ramp(3),
    ),
}


@pytest.mark.parametrize("name", NEIGHBOURS)
def test_it_gives_numpys_bits(name):
    check(*NEIGHBOURS[name], library_calls=0)
