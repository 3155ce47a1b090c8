import dataclasses
import itertools

import numpy as np
import pytest

import minifuser as mf
from compare import assert_same, counting, noise
from minifuser.checks import schedules, timing, trials
from minifuser.checks.schedules import check_schedules, time_schedule
from minifuser.checks.verification import Verification
from minifuser.loops import bind, split, vectorise
from miswriting import miswrite


def in_blocks(nest):
    return vectorise(bind(split(nest, "i", 32), "i1", "task"), "i")


def verification_of(function, *args, **parts):
    options = mf.Options(replace={"schedule": in_blocks, **parts})
    return Verification(mf.jit(function, options=options), *args)


def checks_of(verification):
    return check_schedules(verification, [0])[0]


def step_kernel(verification, at):
    return verification.compilation.kernels[0].steps[at]._kernel


def square(x):
    return x * x


def square_in_place(x):
    x[1:] *= x[1:]


@pytest.fixture
def no_device(monkeypatch):
    monkeypatch.setattr(Verification, "device", None)


@pytest.mark.kernel
def test_each_step_is_launched_but_only_when_asked_for():
    verification = verification_of(lambda x: np.sort(x * x) + 1, noise(100))
    with counting() as grown:
        assert verification.first_divergence is None
    assert grown.launches == 4  # Each kernel alone, and the whole program.
    with counting() as grown:
        found = check_schedules(verification, [1])
    assert list(found) == [1] and grown.launches == 4
    assert [check.subject for check in found[1]] == [
        f"kernel 1, step {at} ({name})"
        for at, name in enumerate(["naive", "split", "bind", "vectorise"])
    ]
    assert all(check.passed and check.differences for check in found[1])


@pytest.mark.kernel
@pytest.mark.parametrize("dtype", ["f4", "i4"])
@pytest.mark.parametrize(
    "store", ["out_0[i] = 1 +", "if (i != 7) out_0[i] ="], ids=["wrong value", "missing store"]
)
def test_a_wrong_step_is_caught_between_right_ones(store, dtype):
    verification = verification_of(square, noise(100, dtype=dtype))
    miswrite(step_kernel(verification, 1), "out_0[i] =", store)
    assert [check.passed for check in checks_of(verification)] == [True, False, True, True]


@pytest.mark.kernel
def test_a_step_that_is_wrong_only_in_place_is_caught():
    x = noise(100)
    verification = verification_of(square_in_place, x)
    assert verification.compilation.kernels[0].overwrites
    miswrite(step_kernel(verification, 0), "for (", "for (int twice = 0; twice < 2; twice++) for (")
    assert [check.passed for check in checks_of(verification)] == [False, True, True, True]
    assert_same(x, noise(100))


@pytest.mark.parametrize("function", [square, square_in_place, lambda x: np.roll(x, 40) + 1])
def test_without_a_device_tiny_steps_run_in_the_interpreter(function, no_device):
    with counting() as grown:
        checks = checks_of(verification_of(function, noise(100)))
    assert all(check.passed and check.differences for check in checks) and not grown.launches


def test_the_interpreter_reports_an_access_out_of_bounds(no_device):
    verification = verification_of(square, noise(100))
    kernel = step_kernel(verification, 2)
    (nest,) = kernel.nests
    loads = tuple(load._replace(start=1) for load in nest.loads)
    vars(kernel)["nests"] = (dataclasses.replace(nest, loads=loads),)
    checks = checks_of(verification)
    assert [check.passed for check in checks] == [True, True, False, True]
    assert "in_0" in checks[2].worst.problem


def test_what_the_interpreter_cannot_run_is_said_to_be_left_out(no_device):
    large = checks_of(verification_of(square, noise(5000)))
    assert all("no device" in check.why_not_run and not check.differences for check in large)
    given = verification_of(square, noise(9), elementwise_kernel=lambda group: "out_0[task] = 0;")
    naive, text = checks_of(given)
    assert naive.differences and "OpenCL text" in text.why_not_run


@pytest.mark.kernel
def test_a_gpu_is_not_given_much_for_one_work_item(monkeypatch):
    verification = verification_of(square, noise(100))
    monkeypatch.setitem(vars(verification.device), "kind", "gpu")
    monkeypatch.setattr(schedules, "MOST_FOR_ONE_WORK_ITEM", 50)
    with counting() as grown:
        reasons = [check.why_not_run for check in checks_of(verification)]
    assert grown.launches == 2
    assert ["would do 100 elements" in each for each in reasons] == [True, True, False, False]
    assert [each is None for each in time_schedule(verification, 0)] == [True, True, False, False]


@pytest.mark.kernel
@pytest.mark.parametrize("through_buffers", [False, True])
def test_every_timed_launch_starts_from_the_same_numbers(monkeypatch, through_buffers):
    x, seen, launch = noise(100), [], trials.seconds_for_launch
    verification = verification_of(square_in_place, x)
    if through_buffers:
        monkeypatch.setitem(vars(verification.device), "_takes_pointers", False)

    def watched(launcher, operands):
        seen.append(operands[-1].tobytes())
        return launch(launcher, operands)

    monkeypatch.setattr(trials, "seconds_for_launch", watched)
    monkeypatch.setattr(timing, "MOST_ROUNDS", 1)
    with counting() as grown:
        seconds = time_schedule(verification, 0)
    assert len(seconds) == 4 and min(seconds) > 0 and grown.launches == len(seen)
    assert set(seen) == {noise(100).tobytes()}
    assert_same(x, noise(100))


def test_runs_take_turns_and_neither_the_build_nor_an_outlier_counts():
    order = []

    def run(name, *seconds):
        answers = itertools.chain(seconds, itertools.repeat(seconds[-1]))
        return lambda: order.append(name) or next(answers)

    runs = {"a": run("a", 900, 2, 50, 2), "b": run("b", 900, 1)}
    assert timing.medians_in_turns(runs) == {"a": 2, "b": 1}
    assert "".join(order) == "abab" + "aaabbb" * 3

    order.clear()
    runs = {"a": run("a", 900, 2), "b": run("b", 900, 1)}
    assert timing.medians_in_turns(runs, most_seconds=5) == {"a": 2, "b": 1}
    assert "".join(order) == "abab"  # One round would take 9 seconds.
