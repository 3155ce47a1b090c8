"""A common library call gets its type without any real data."""

import numpy as np
import pytest

import minifuser as mf
from compare import check, noise
from minifuser.frontend.trace import Trace
from minifuser.ops.library import KEEP_THEIR_SIZES

TALL, ROW = noise(12, 9, dtype=float), noise(9, dtype=float, seed=1)
SQUARE = TALL.T @ TALL
OTHER_CALLS = {
    "searchsorted": (np.searchsorted, np.sort(ROW), TALL),
    "digitize": (np.digitize, TALL, np.sort(ROW)),
    "interp": (np.interp, TALL, np.sort(ROW), ROW),
    "cross": (np.cross, TALL[:, :3], ROW[:3]),
    "argsort": (lambda x: np.argsort(x, axis=0), TALL.T),
    "linalg.solve": (np.linalg.solve, SQUARE, TALL.T),
    "linalg.norm": (lambda x: np.linalg.norm(x, 2), TALL),
    **{name: (getattr(np, name), TALL, ROW) for name in ("isclose", "allclose", "array_equal")},
    **{
        f"linalg.{name}": (getattr(np.linalg, name), SQUARE)
        for name in ("inv", "det", "slogdet", "cholesky", "eigh", "eigvalsh")
    },
}


def call_of(name):
    function = getattr(np, name.partition(".")[0])
    function = getattr(function, name.partition(".")[2]) if "." in name else function
    return OTHER_CALLS.get(name, (function, TALL))


def without_data(monkeypatch, function, *args):
    with monkeypatch.context() as patch:
        patch.setattr(Trace, "evaluate", lambda *_: pytest.fail("it ran on the real data"))
        return mf.explain(function, *args)


@pytest.mark.kernel
@pytest.mark.parametrize("kind", sorted(KEEP_THEIR_SIZES))
def test_each_is_typed_as_numpy_would_have_it(kind, monkeypatch):
    function, *args = call_of(kind.removeprefix("numpy::"))

    def program(x, *rest):
        return function(x * 2, *rest)

    (call,) = without_data(monkeypatch, program, *args).library_calls
    results = program(*args)
    results = results if isinstance(results, tuple | list) else [results]
    assert [value.type for value in call.outputs] == [*map(mf.ir.TensorType.of, results)]
    check(program, *args)


@pytest.mark.kernel
@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.argsort(x * 2, axis=None),
        lambda x: np.fft.fft(x * 2, 7),
        lambda x: np.sort(x * 2, axis=None),
    ],
)
def test_a_call_with_a_size_of_its_own_is_run(function):
    check(function, TALL)
