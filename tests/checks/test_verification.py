import dataclasses

import numpy as np
import pytest

import minifuser as mf
from compare import assert_same, noise
from minifuser.checks.differences import compare
from minifuser.checks.verification import Verification
from miswriting import miswrite


def miswritten(old, new):
    return mf.Options(replace={"simplify": lambda graph: mf.parse(str(graph).replace(old, new))})


def test_errors_are_measured_three_ways_and_located():
    expected = np.array([[1, 100], [np.nan, np.inf]], np.float32)
    got = expected.copy()
    got[0] += np.spacing(got[0]) * [3, 1]
    difference = compare("y", got, expected)
    assert (difference.ulps, difference.absolute) == (3, 2.0**-17)
    assert difference.relative == pytest.approx(3 * 2.0**-23)
    assert (difference.where, difference.mismatches) == ("y at [0, 0]", 2)
    assert difference.histogram == (2, 1, 0, 1, 0, 0, 0)
    assert [element.index for element in difference.worst] == [(0, 0), (0, 1)]


@pytest.mark.parametrize(
    ("got", "expected"),
    [
        (np.nan, 1.0),
        (1.0, np.nan),
        (np.inf, -np.inf),
        (2**62 + 1, 2**62),
        (True, False),
        (1j, 1 + 0j),
    ],
)
def test_no_wrong_value_hides(got, expected):
    assert compare("y", np.array([got]), np.array([expected])).mismatches == 1


def test_a_wrong_shape_or_dtype_is_a_mismatch():
    assert compare("y", noise(2), noise(2, dtype="f8")).problem == "it is f32[2], not f64[2]"


@pytest.mark.kernel
@pytest.mark.needs("NumPy's arithmetic")
def test_a_wrong_pass_is_the_first_divergence_even_by_one_bit():
    jitted = mf.jit(lambda x: x * 0.1, options=miswritten("{0.1}", "{0.10000001}"))
    verification = Verification(jitted, noise(50))
    assert verification.first_divergence.subject == "simplify"
    assert verification.first_divergence.largest("ulps") <= 2
    assert all(check.passed for check in verification.kernels) and not verification.whole.passed


def test_a_wrong_pass_is_caught_among_inexact_ops_too():
    jitted = mf.jit(lambda x: np.tanh(x * 0.1).sum(1), options=miswritten("{0.1}", "{0.1001}"))
    passed = [check.passed for check in Verification(jitted, noise(20, 50)).steps]
    assert passed[:3] == [True, True, False]


@pytest.mark.kernel
def test_a_wrong_kernel_is_blamed_and_not_the_kernels_after_it():
    verification = Verification(lambda x: np.sort(x * x) + 1, noise(50))
    miswrite(verification.compilation.kernels[0], "load_0 * load_0", "load_0 + load_0")
    failed = [check.subject for check in verification.checks if not check.passed]
    assert failed == ["kernel 0", "whole program"]


@pytest.mark.kernel
def test_rounding_that_a_program_magnifies_is_no_mismatch():
    functions = [
        lambda x: np.exp(x * 1e-4) - 1,
        lambda x: (x + 4096) - (x + 4096).mean(axis=0),
        lambda x: np.floor(np.tanh(x) * 1e5),
        lambda x: (x - x.mean()).sum(),
        lambda x: np.sqrt(1 - np.cos(x * 1e-1) ** 2),
        lambda x: x**3,
        lambda x: x * (1 + np.clip((u := x + x**3 / 22) * (27 + u * u) / (27 + 9 * u * u), -1, 1)),
        lambda x: np.arccos(((x / np.sqrt((x * x).sum(1, keepdims=True))) ** 2).sum(1)),
    ]
    verifications = [Verification(function, noise(3000, 100)) for function in functions]
    assert [each.first_divergence for each in verifications] == [None] * len(functions)
    # A driver may share a function's very code with NumPy, so which of them differ is not fixed.
    differing = [each for each in verifications if each.whole.largest("ulps") > 0]
    assert len(differing) > len(functions) / 2


@pytest.mark.kernel
def test_an_argmax_at_a_near_tie_may_land_anywhere():
    assert Verification(lambda x: np.tanh(5 * x).argmax(1), noise(500, 128)).whole.passed


@dataclasses.dataclass(slots=True)
class Holder:
    held: object


def test_arrays_are_found_however_deep_in_a_result():
    jitted = mf.jit(lambda x: Holder([Holder(x * 0.1)]), options=miswritten("{0.1}", "{0.2}"))
    assert Verification(jitted, noise(3)).steps[-1].worst.name == "result.held[0].held"
    assert not Verification(jitted, noise(3)).steps[-1].passed


@pytest.mark.kernel
def test_updated_arguments_are_checked_and_left_as_they_were():
    def update(x):
        x += 1
        return {"view": x[1:]}

    x = noise(5)
    verification = Verification(update, x)
    assert verification.first_divergence is None
    assert list(verification.results) == ["result['view']", "x (updated)"]
    assert_same(x, noise(5))
