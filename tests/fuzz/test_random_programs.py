"""NumPy, the interpreter after every pass, and both schedules agree on generated programs.

For a long run: FUZZ_PROGRAMS=5000 FUZZ_SEED=1 pytest tests/fuzz
"""

import os

import numpy as np
import pytest
from hypothesis import HealthCheck, given, seed, settings

import minifuser as mf
from compare import assert_same, counting, sharing
from minifuser.checks.verification import Verification
from minifuser.ops import lint
from random_programs import programs

PROGRAMS = int(os.environ.get("FUZZ_PROGRAMS", "60"))
SEED = int(os.environ.get("FUZZ_SEED", "0"))


def fuzzed(count):
    limits = settings(
        max_examples=count, deadline=None, database=None, suppress_health_check=list(HealthCheck)
    )
    return lambda test: seed(SEED)(limits(given(program=programs())(test)))


@fuzzed(5 * PROGRAMS)  # These build no kernel, so they are cheap.
def test_every_step_lints_prints_and_gives_numpys_answer(program):
    function, arguments = program.load()
    verification = Verification(function, *arguments)
    assert verification.compilation.fallback is None
    for step, check in zip(verification.compilation.steps, verification.steps, strict=True):
        lint(step.graph)
        assert check.passed, (check, step.graph)
    text = str(step.graph)
    assert str(mf.parse(text)) == text


@pytest.mark.kernel
@pytest.mark.parametrize("schedule", ["cpu", "gpu"])
@fuzzed(PROGRAMS)
def test_kernels_give_numpys_answer(schedule, program):
    function, ours = program.load()
    _, theirs = program.load()
    jitted = mf.jit(function, strict=True, options=mf.Options(schedule=schedule))
    verification = Verification(jitted, *ours)
    assert verification.whole.passed, verification.first_divergence

    with counting() as grown:
        got = jitted(*ours)
    with np.errstate(all="ignore"):
        expected = function(*theirs)
    kernels = verification.compilation.kernels
    assert grown.launches == sum(kernel.work_groups > 0 for kernel in kernels)
    assert sharing((got, ours)) == sharing((expected, theirs))
    if program.is_exact:
        assert_same((got, ours), (expected, theirs))
