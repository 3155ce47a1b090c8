"""NumPy, the interpreter after every pass, and both schedules agree on generated programs.

For a long run: FUZZ_PROGRAMS=5000 FUZZ_SEED=1 pytest tests/fuzz
"""

import os
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, seed, settings

import minifuser as mf
from compare import ALL_ARRAYS_ARE_LARGE, assert_same, counting, fallbacks_allowed, sharing
from minifuser.checks.verification import Verification
from minifuser.deploy import static
from minifuser.ops import lint
from on_device import to_device, to_host
from random_programs import SIZES, WIDE_SIZES, programs

PROGRAMS = int(os.environ.get("FUZZ_PROGRAMS", "20"))
SEED = int(os.environ.get("FUZZ_SEED", "0"))


def fuzzed(count, sizes=SIZES):
    limits = settings(
        max_examples=count, deadline=None, database=None, suppress_health_check=list(HealthCheck)
    )
    return lambda test: seed(SEED)(limits(given(program=programs(sizes))(test)))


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
    check_kernels(mf.Options(schedule), program)


@pytest.mark.kernel
@pytest.mark.parametrize("schedule", ["cpu", "gpu"])
@fuzzed(PROGRAMS // 2, WIDE_SIZES)
def test_tuned_kernels_give_numpys_answer(schedule, program):
    check_kernels(mf.Options(schedule, _tuning=ALL_ARRAYS_ARE_LARGE), program)


@pytest.mark.kernel
@fuzzed(PROGRAMS // 3)
def test_arrays_on_a_device_give_numpys_answer(program):
    function, arguments = program.load()
    ours, theirs = to_device(arguments), program.load()[1]
    with fallbacks_allowed():  # A view that only NumPy can make is no result for a device.
        got = mf.jit(function)(*ours)
    on_host = mf.jit(function, strict=True)(*theirs)
    assert_same(to_host((got, ours)), to_host((on_host, theirs)), **tolerance_for(program))


@pytest.mark.kernel
@fuzzed(PROGRAMS // 4)
def test_general_kernels_and_working_memory_give_the_same_answer(program):
    function, ours = program.load()
    runtime, theirs = mf.StaticRuntime(mf.StaticModule(function, ours)), program.load()[1]
    versions = static.versions_of
    with patch.object(static, "versions_of", lambda *given: [*versions(*given)][-1:]):
        got = runtime(*ours)
    assert runtime.last_path.is_fused
    runtime(*program.load()[1])  # It must not overwrite the first call's results.
    assert_same((got, ours), (mf.jit(function)(*theirs), theirs), **tolerance_for(program))


@pytest.mark.kernel
@fuzzed(PROGRAMS // 4)
def test_a_saved_and_loaded_function_gives_the_same_answer(program):
    function, ours = program.load()
    try:
        loaded = mf.Function.deserialize(mf.export(function, *ours).serialize())
    except mf.MinifuserError as error:
        assume("a view that only a library call" not in str(error))
        raise
    theirs = program.load()[1]
    got, expected = loaded(*ours), mf.jit(function)(*theirs)
    assert_same((got, ours), (expected, theirs), **tolerance_for(program))
    assert sharing((got, ours)) == sharing((expected, theirs))


def tolerance_for(program):
    """Between two sets of kernels, which may add up a mean in different orders."""
    return {} if program.is_exact else {"ulps": 8, "scale": 1}


def check_kernels(options, program):
    function, ours = program.load()
    _, theirs = program.load()
    jitted = mf.jit(function, strict=True, options=options)
    verification = Verification(jitted, *ours)
    assert verification.whole.passed, verification.first_divergence

    with counting() as grown:
        got = jitted(*ours)
    with np.errstate(all="ignore"):
        expected = function(*theirs)
    kernels = verification.compilation.kernels
    assert "not possible" not in str([kernel.variants for kernel in kernels])
    assert grown.launches == sum(kernel.work_groups > 0 for kernel in kernels)
    assert sharing((got, ours)) == sharing((expected, theirs))
    if program.is_exact:
        assert_same((got, ours), (expected, theirs))
