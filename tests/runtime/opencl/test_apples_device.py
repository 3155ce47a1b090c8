"""On a GPU with no float64 and inexact float32. tests/apple makes the driver stand in for one."""

import os
from pathlib import Path

import numpy as np
import pytest

import minifuser as mf
from compare import check, noise, refusals
from minifuser.checks.tolerance import Tolerance
from minifuser.runtime.opencl.arithmetic import Arithmetic
from processes import run_python

PRELUDE = """
    import warnings, numpy as np, minifuser as mf
    warnings.simplefilter("always")
    x = np.random.default_rng(0).random(1000)
    def f(x):
        return np.sqrt(x) * x + 1
"""


def on_the_stand_in(script):
    paths = [str(Path(__file__).parents[2] / "apple"), os.environ.get("PYTHONPATH")]
    path = os.pathsep.join(filter(None, paths))
    return run_python(PRELUDE, script, PYTHONPATH=path, MINIFUSER_DEVICE="", MINIFUSER_SCHEDULE="")


def test_float64_gets_its_cause_and_its_cure_from_a_call_from_strict_and_from_explain():
    process = on_the_stand_in("""
        print((mf.jit(f)(x) == f(x)).all(), mf.stats().launches, mf.stats().fallbacks)
        print(mf.explain(f, x))
        mf.jit(f, strict=True)(x)
    """)
    assert process.stdout.startswith("True 0 1\nf runs as plain NumPy.")
    assert "Nothing is left unfused" not in process.stdout
    warning, error = process.stderr.split("Traceback")
    assert "FallbackWarning" in warning and "FallbackError" in error
    for text in (warning, error, process.stdout):
        assert "has no float64" in text and "x.astype(np.float32)" in text


def test_a_part_in_float64_warns_and_the_rest_is_a_kernel():
    process = on_the_stand_in("""
        print(mf.jit(lambda n: (n * n > 1).mean(), strict=True)(np.arange(4)), mf.stats().launches)
    """)
    assert process.stdout == "0.5 1\n"
    assert process.stderr.count("runs partly in NumPy") == 1 and "has no float64" in process.stderr


def test_inexact_arithmetic_is_told_of_once_and_not_for_integers():
    assert not on_the_stand_in("mf.jit(lambda n: n * n)(np.arange(4))").device_warnings
    script = "for function in (f, np.tanh): mf.jit(function)(x.astype(np.float32))"
    (warning,) = on_the_stand_in(script).device_warnings
    assert "flushes subnormal" in warning


def test_doctor_measures_it():
    shown = on_the_stand_in("from minifuser_tui.cli import app; app(['doctor'])").stdout
    for fact in ("contracts a * b + c", "sqrt loosely", "flushes subnormal", "no float64"):
        assert fact in shown


def test_the_checks_pass_its_right_answers_and_still_catch_a_wrong_kernel():
    process = on_the_stand_in("""
        from minifuser.checks.verification import Verification
        x = x.astype(np.float32)
        for program in (np.sqrt, lambda x: x * x - x[::-1], lambda x: x * 1e-39):
            checked = Verification(program, x)
            print(checked.whole.largest("ulps") > 0, checked.first_divergence)
        body = "out_0[task] = sqrt(in_0[task]) * 1.0001f;"
        wrong = mf.Options(replace={"elementwise_kernel": lambda group: body})
        print(Verification(mf.jit(np.sqrt, options=wrong), x).first_divergence.subject)
    """)
    assert process.stdout.split() == ["True", "None"] * 3 + ["kernel", "0"], process.stderr


@pytest.mark.parametrize("is_loose", [False, True])
def test_a_root_may_be_a_place_off_only_on_a_device_that_rounds_loosely(is_loose):
    x = abs(noise(100))
    tolerance = Tolerance(mf.explain(np.sqrt, x).steps[0].graph, [x], Arithmetic(False, is_loose))
    (found,) = tolerance.compare({"root": np.nextafter(np.sqrt(x), np.inf)}, [np.sqrt(x)])
    assert found.mismatches == (0 if is_loose else 100)


@pytest.mark.kernel
@pytest.mark.parametrize("ordered", [np.prod, np.cumprod, np.cumsum])
def test_a_gpu_leaves_a_long_row_that_keeps_its_order_to_numpy(ordered):
    x, options = np.ones((16, 300_000), np.float32), mf.Options("gpu")
    compilation = check(lambda x: ordered(x * x, 1), x, library_calls=1, options=options)
    assert refusals(compilation) == {"one_work_item"}
    check(lambda x: ordered(x * x, 1), x[:, :100], library_calls=0, options=options)
