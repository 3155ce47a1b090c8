"""Generated OpenCL is teaching material, and holds no text of the user's."""

import numpy as np
import pytest

import minifuser as mf
from compare import noise
from minifuser.compile import compile_graph
from minifuser.passes.options import Target
from workloads import WORKLOADS

BOTH_SCHEDULES = pytest.mark.parametrize("schedule", ["cpu", "gpu"])


def kernel_of(function, *args, schedule="cpu"):
    (kernel,) = mf.explain(mf.jit(function, options=mf.Options(schedule)), *args).kernels
    return kernel


def secret_function(secret_argument):
    secret_variable = np.sqrt(secret_argument)
    return secret_variable * 2


@BOTH_SCHEDULES
def test_values_are_named_after_their_ops_and_not_by_the_user(schedule):
    kernel = kernel_of(secret_function, noise(4), schedule=schedule)
    assert "secret" not in kernel.source and "test_source" not in kernel.source
    assert "sqrt_1 = sqrt(load_0);" in kernel.source


@BOTH_SCHEDULES
def test_a_line_knows_the_value_that_it_computes(schedule):
    kernel = kernel_of(secret_function, noise(4), schedule=schedule)
    owners = dict(zip(kernel.source.splitlines(), kernel.line_values, strict=True))
    assert [name for line, name in owners.items() if "= sqrt(" in line] == ["secret_variable"]


def test_only_the_helpers_that_it_uses_are_there():
    assert "floor_divide" not in kernel_of(lambda x: x * x, noise(4)).source
    assert "floor_divide_float16(float16 a" in kernel_of(lambda x: x // x, noise(4)).source


@BOTH_SCHEDULES
def test_a_float32_kernel_never_mentions_double(schedule):
    kernel = kernel_of(lambda x: np.tanh(x * 0.1) / x.var(), noise(4), schedule=schedule)
    assert "double" not in kernel.source


def test_axes_that_continue_one_another_collapse_into_one_loop():
    shapes = [noise(24), noise(2, 3, 4), noise(2, 3, 4).T, noise(1, 24, 1)]
    assert len({kernel_of(lambda x: x * x, x).source for x in shapes}) == 1


def test_the_cpu_schedule_has_vectors_and_the_gpu_schedule_local_memory():
    cpu, gpu = (kernel_of(lambda x: x.sum(1), noise(4, 99), schedule=s) for s in ("cpu", "gpu"))
    assert "vload16" in cpu.source and "__local" not in cpu.source
    assert "__local" in gpu.source and "vload16" not in gpu.source


@pytest.mark.parametrize("schedule", ["cpu", "gpu"])
def test_a_device_with_no_extensions_gets_plain_opencl(schedule):
    target = Target(schedule, has_float64=False)
    for function, make_arguments in WORKLOADS.values():
        graph = mf.explain(function, np, *make_arguments()).steps[0].graph
        for kernel in compile_graph("f", graph, target, mf.Options(), {}).kernels:
            assert not any(word in kernel.source for word in ("__builtin", "EXTENSION", "double"))
