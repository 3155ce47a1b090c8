"""What NumPy rejects raises the same exception, at the user's line, after the same changes."""

import traceback

import numpy as np
import pytest

import minifuser as mf
from compare import assert_same, counting, noise, ramp


def check_raises(jitted, plain, make_arguments):
    ours, theirs = make_arguments(), make_arguments()
    with pytest.raises(Exception) as expected:
        plain(*theirs)
    with counting() as grown, pytest.raises(Exception) as got:
        jitted(*ours)
    assert (got.type, str(got.value)) == (expected.type, str(expected.value))
    assert traceback.extract_tb(got.tb)[-1] == traceback.extract_tb(expected.tb)[-1]
    assert got.value.__context__ is None or expected.value.__context__
    assert_same(ours, theirs)
    assert not grown.fallbacks


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: x + x[:, :2],
        lambda x: x @ x,
        lambda x: x[5],
        lambda x: x[0.5],
        lambda x: x[[0, 7]],
        lambda x: x[x[0] > 0],
        lambda x: x.reshape(4),
        lambda x: x.sum(axis=2),
        lambda x: x[:0].max(),
        lambda x: x.transpose(0, 0),
        lambda x: ~x,
        lambda x: (x > 0) - (x > 1),
        lambda x: x.astype(np.uint8) + 300,
        lambda x: x.astype(int) ** -1,
        lambda x: x.astype(int).__iadd__(0.5),
        lambda x: x.astype(int, casting="safe"),
        lambda x: x[0].__iadd__(x),
        lambda x: x.__setitem__(0, x),
        lambda x: x.sum().__setitem__((), 1),
        lambda x: np.broadcast_to(x, (2, 2, 3)).fill(0),
        lambda x: np.concatenate([x, x.T]),
        lambda x: np.split(x, 2, axis=1),
        lambda x: np.clip(x, 0),
        lambda x: np.round(x, 1.5),
        lambda x: np.sum(x, 0, None, None, out=None),
        lambda x: np.zeros(-1),
        lambda x: np.linalg.norm(x[0, 0], 1, axis=0),
        lambda x: len(x.sum()),
        lambda x: float(x),
        lambda x: x.sum().dot(x),
        lambda x: x.nonesuch,
        lambda x: np.nonesuch,
        lambda x: 1 / (x.ndim - 2),
    ],
)
def test_a_mistake_raises_numpys_error_after_earlier_updates(mistake, strict):
    def function(x):
        x += 1
        return mistake(x)

    check_raises(mf.jit(function, strict=strict), function, lambda: [noise(2, 3)])


@pytest.mark.kernel
@pytest.mark.parametrize(
    ("use", "good", "bad"),
    [
        (lambda x, index: x[index], np.array([0]), np.array([9])),
        (lambda x, count: x + count, 1, 300),
        (lambda x, count: 1 / count, 1, 0),
        (lambda x, powers: x**powers, np.int8([2]), np.int8([-2])),
    ],
)
def test_an_error_on_later_data_is_raised_though_nothing_uses_the_result(use, good, bad):
    def function(x, other):
        x += 1
        use(x, other)
        x += 1

    jitted = mf.jit(function, strict=True)
    with counting() as grown:
        jitted(ramp(4, dtype=np.int8), good)
    assert grown.launches
    check_raises(jitted, function, lambda: [ramp(4, dtype=np.int8), bad])


def test_writing_to_a_read_only_argument_raises():
    def function(x, y):
        x += 1
        y += 1

    jitted = mf.jit(function, strict=True)
    check_raises(jitted, function, lambda: [ramp(4), np.broadcast_to(ramp(4), (4,))])


def test_a_call_with_the_wrong_arguments_raises_type_error():
    with pytest.raises(TypeError, match="missing 1 required"):
        mf.jit(lambda x, y: x + y)(ramp(4))


def test_an_exception_may_hold_a_number_that_was_computed():
    def function(x):
        raise ValueError(x.sum())

    with pytest.raises(ValueError, match=r"^3\.0$"):
        mf.jit(function)(np.ones(3))
