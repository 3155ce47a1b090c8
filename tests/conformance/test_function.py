import pickle
import uuid

import numpy as np
import pytest

import minifuser as mf
from compare import assert_same, counting, noise
from minifuser.runtime import Function, InputSpec, MemoryPlan, OutputSpec, register_kernel

SLOW_MUL = """
__kernel void slow_mul(__global const float *x, __global float *y, __global const int *n,
                       __global float *scratch) {
    const int i = get_global_id(0);
    scratch[i] = 0;
    for (int step = 0; step < *n; step++) scratch[i] += x[i];
    y[i] = scratch[i];
}"""


def slow_mul(x, y, n, scratch):
    total = scratch.view(np.float32)
    total[:] = 0
    for _ in range(n):
        total += x
    y[:] = total


def multiplier(kernel):
    id = str(uuid.uuid4())
    assert register_kernel(id)(kernel) is kernel
    specs = [InputSpec([128], np.float32)], [OutputSpec([128], np.float32)]
    return Function("times", id, *specs, [np.int32(100)], MemoryPlan([512]))


@pytest.mark.kernel
@pytest.mark.parametrize(("kernel", "launches"), [(SLOW_MUL, 2), (slow_mul, 0)], ids=["cl", "py"])
def test_a_kernel_gets_inputs_outputs_parameters_and_scratch(kernel, launches):
    function, strided = multiplier(kernel), np.arange(256, dtype=np.float32)[::-2]
    with counting() as grown:
        assert_same(function.run([np.full(128, 999, "f4")]), [np.full(128, 99900, "f4")])
        assert_same(function.run(strided), [strided * 100])
    assert grown.launches == launches


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([noise(256)], r"input 0 of times must be f32\[128\], but is f32\[256\]"),
        ([noise(128, dtype="f8")], r"input 0 .* but is f64\[128\]"),
        ([noise(1, 128)], r"input 0 .* but is f32\[1,128\]"),
        ([0.5], "input 0 .* but is float"),
        ([noise(128)] * 2, r"takes 1 input\(s\), but got 2"),
    ],
)
def test_a_wrong_input_is_named_before_the_kernel_runs(inputs, message):
    calls = []
    with pytest.raises(mf.MinifuserError, match=message):
        multiplier(lambda *arrays: calls.append(arrays)).run(inputs)
    assert not calls


def test_an_id_is_registered_once():
    with pytest.raises(mf.MinifuserError, match="already registered"):
        register_kernel(multiplier(slow_mul).kernel_id, slow_mul)


def test_outputs_parameters_and_scratch_may_be_empty():
    seen = []
    register_kernel("test::look", seen.append)
    assert Function("look", "test::look", [InputSpec([2], bool)]).run(np.ones(2, bool)) == []
    assert_same(seen, [np.ones(2, bool)])


def test_every_field_is_restored_though_the_kernel_is_not_registered(tmp_path):
    parameters = [noise(1, 16, 3, 3), noise(16, 32, 1, 1, dtype="f2"), noise(8, 1, 3, 3).T]
    specs = [InputSpec((1, 3, 224, 224), "float32")], [OutputSpec([1000], np.float64)]
    function = Function("forward", "test::absent", *specs, parameters, MemoryPlan([4096, 8192]))
    function.save(tmp_path / "f.mfz")
    copies = Function.deserialize(function.serialize()), pickle.loads(pickle.dumps(function))
    for restored in (mf.load(tmp_path / "f.mfz"), *copies):
        assert (restored.name, restored.kernel_id) == ("forward", "test::absent")
        assert [list(restored.input_specs), list(restored.output_specs)] == list(specs)
        assert restored.memory_plan.buffer_sizes == (4096, 8192)
        assert_same(list(restored.parameters), parameters)
        assert restored == function
    with pytest.raises(
        mf.MinifuserError, match="no kernel is registered with the id 'test::absent'"
    ):
        restored.run(noise(1, 3, 224, 224))


@pytest.mark.kernel
@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("__kernel void k(__global float *x) {}", "takes 1 arguments, but the function has 4"),
        ("void no_kernel(void) {}", "one kernel|OpenCL failed"),
    ],
)
def test_opencl_that_does_not_fit_is_an_error(source, message):
    with pytest.raises(mf.MinifuserError, match=message):
        multiplier(source).run(noise(128))
