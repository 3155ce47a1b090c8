"""What is counted, and how a roof is chosen. No test depends on a measured time."""

import numpy as np
import pytest
from typer.testing import CliRunner

import minifuser as mf
from compare import noise
from minifuser.checks.profile import profile_of
from minifuser.checks.roofline import Roofline
from minifuser.checks.verification import Verification
from minifuser_tui.cli import app

# A launch of 10 us, 100 GB/s from a cache, 10 GB/s from memory, and 1,000 Gop/s.
ROOFLINE = Roofline(((100, 1e-5), (10**7, 1e-4), (10**8, 1e-2)), 1e12)


@pytest.mark.parametrize(
    ("bytes", "operations", "seconds", "limit"),
    [
        (1000, 1000, 1e-5, "launch"),
        (5 * 10**6, 10**6, 5e-5, "memory"),
        (10**9, 10**9, 0.1, "memory"),
        (10**6, 10**9, 1e-3, "arithmetic"),
    ],
)
def test_the_roof_is_the_slowest_of_three_bounds(bytes, operations, seconds, limit):
    assert ROOFLINE.least_seconds(bytes, operations) == (pytest.approx(seconds), limit)


@pytest.mark.kernel
def test_each_kernel_and_call_has_its_bytes_and_arithmetic_and_no_argument_changes():
    def function(x, w):
        x += 1
        return (np.sort(x @ w) * 2).sum(1)

    x, w = noise(4, 8), noise(8, 16)
    before = x.copy()
    jitted = mf.jit(function, options=mf.Options(products="blas"))
    costs = profile_of(Verification(jitted, x, w)).costs
    assert [(cost.kernel, cost.bytes, cost.operations) for cost in costs] == [
        (0, 2 * 4 * 32, 32),
        (None, 4 * (32 + 128 + 64), 2 * 4 * 8 * 16),
        (None, 2 * 4 * 64, None),
        (1, 4 * (64 + 4), 2 * 64),
    ]
    assert costs[2].least is None and costs[3].least and (x == before).all()


@pytest.mark.kernel
def test_bench_lists_the_kernels_and_draws_both_pictures(tmp_path):
    program = ["bench", "unfused_cycle", "f32[4,4]", "f32[4,4]", "-o", str(tmp_path / "time.svg")]
    assert "needs --kernels" in CliRunner().invoke(app, program).output
    result = CliRunner().invoke(app, [*program, "--kernels"])
    assert result.exit_code == 0
    for text in ("Kernel 0", "mul, tanh", "sort, in NumPy", "At best this device moves"):
        assert text in result.output
    assert "where the time goes" in (tmp_path / "time.svg").read_text("utf-8")
    assert "Kernel 1: " in (tmp_path / "time_roofline.svg").read_text("utf-8")
