"""Generated chains of products give NumPy's answer: by each recipe, and by random schedules.

For a longer run: FUZZ_PROGRAMS=1000 FUZZ_SEED=1 pytest tests/fuzz/test_random_products.py
"""

import os
from dataclasses import replace

import numpy as np
import pytest

import minifuser as mf
from compare import ALL_ARRAYS_ARE_LARGE, assert_same, counting
from minifuser.checks.schedules import interpret_step
from minifuser.checks.trials import try_kernels
from minifuser.checks.verification import Verification
from random_products import program_with_products
from random_schedules import random_steps

COUNT, SEED = int(os.environ.get("FUZZ_PROGRAMS", "60")), os.environ.get("FUZZ_SEED", "0")
SIZES = (0, 1, 2, 3, 5, 8, 16, 17, 17, 32, 37, 50, 64, 70, 80, 131)
SMALL_SIZES = (1, 2, 3, 5, 9, 17, 18)
IN_KERNELS = mf.Options(products="kernel", _tuning=ALL_ARRAYS_ARE_LARGE)


def assert_gives_numpys_answer(program, options):
    function, arguments = program.load()
    jitted = mf.jit(function, strict=True, options=options)
    with counting() as grown:
        got = jitted(*arguments)
    with np.errstate(all="ignore"):
        expected = function(*arguments)
    # A score of 100 is known to 64 ULP of 1, and so is the weight that it gives.
    tolerance = {} if program.is_exact else {"ulps": 256, "scale": 1}
    assert_same(got, expected, zero_signs=False, **tolerance)
    compilation = mf.explain(jitted, *arguments)
    assert not compilation.library_calls
    variants = str([kernel.variants for kernel in compilation.kernels])
    assert "not possible" not in variants, variants
    assert grown.launches == sum(kernel.work_groups > 0 for kernel in compilation.kernels)


@pytest.mark.kernel
@pytest.mark.parametrize("seed", range(COUNT // 2))
def test_the_recipes(seed, monkeypatch):
    monkeypatch.setenv("MINIFUSER_VECTOR_WIDTH", ["16", "8"][seed % 2])
    options = replace(IN_KERNELS, schedule="plain" if seed % 5 == 0 else None)
    assert_gives_numpys_answer(program_with_products(f"{SEED} {seed}", SIZES), options)


def randomly_scheduled(seed):
    options = replace(IN_KERNELS, replace={"schedule": lambda nest: random_steps(nest, seed)})
    return program_with_products(seed, SMALL_SIZES), options


@pytest.mark.kernel
@pytest.mark.small
@pytest.mark.parametrize("seed", range(COUNT // 3))
def test_random_schedules_on_the_device(seed):
    assert_gives_numpys_answer(*randomly_scheduled(f"{SEED} {seed}"))


@pytest.mark.kernel
@pytest.mark.small
@pytest.mark.parametrize("seed", ["23 532", "23 1311", "23 1588"])
def test_workers_combine_one_result_after_another(seed):
    """Intel's runtime gave these the same result at each step of a loop."""
    assert_gives_numpys_answer(*randomly_scheduled(seed))


@pytest.mark.parametrize("seed", range(COUNT // 3))
def test_random_schedules_in_the_interpreter(seed):
    program, options = randomly_scheduled(f"{SEED} {seed}")
    function, arguments = program.load()
    verification = Verification(mf.jit(function, options=options), *arguments)
    compilation = verification.compilation

    def mismatches(trial):
        step = trial.kernel.steps[-1]
        assert "for " in step.loops
        if trial.kernel.elements > 20_000:
            return 0
        differences = trial.differences(lambda operands: interpret_step(step, operands))
        return sum(each.mismatches for each in differences)

    graph = compilation.steps[-1].graph
    assert not any(try_kernels(graph, verification.inputs, compilation.kernels, mismatches))
