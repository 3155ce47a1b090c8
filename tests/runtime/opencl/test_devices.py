from unittest import mock

import numpy as np
import pytest

import minifuser as mf
from compare import assert_same, counting, noise
from minifuser.compile import compile_graph
from minifuser.passes.options import Target
from minifuser.runtime.opencl.devices import Device, target_for

X = noise(5)


def square(x):
    return x * x


@pytest.mark.kernel
def test_a_device_is_chosen_by_itself_its_index_its_kind_or_part_of_its_name():
    for device in mf.devices():
        for choice in (device, device.index, device.kind, device.platform[:5].upper()):
            with counting() as grown:
                assert_same(mf.jit(square, device=choice)(X), X * X)
            assert grown.launches == 1


@pytest.mark.parametrize("choice", ["abacus", 99])
def test_an_unknown_device_is_an_error_that_lists_the_known_ones(choice, monkeypatch):
    with pytest.raises(mf.MinifuserError, match=f"device='{choice}' matches no .* devices are"):
        mf.jit(square, device=choice)(X)
    monkeypatch.setenv("MINIFUSER_DEVICE", str(choice))
    with pytest.raises(mf.MinifuserError, match=f"MINIFUSER_DEVICE='{choice}' matches no"):
        mf.jit(square)(X)


def test_the_environment_picks_a_schedule_unless_the_options_do(monkeypatch):
    monkeypatch.setenv("MINIFUSER_SCHEDULE", "gpu")
    assert mf.explain(square, X).schedule == "gpu"
    assert mf.explain(mf.jit(square, options=mf.Options("cpu")), X).schedule == "cpu"
    monkeypatch.setenv("MINIFUSER_SCHEDULE", "fast")
    with pytest.raises(
        mf.MinifuserError, match="MINIFUSER_SCHEDULE is 'cpu', 'gpu' or 'plain', not 'fast'"
    ):
        mf.jit(square)(X)


@pytest.mark.parametrize(
    ("platform", "reported", "believed"),
    [
        ("Intel(R) OpenCL", 256 << 10, None),
        ("Intel(R) OpenCL", 2 << 20, None),
        ("Portable Computing Language", 8 << 20, 8 << 20),
    ],
)
def test_a_cores_own_cache_is_not_taken_for_the_last_level(platform, reported, believed):
    handle = mock.MagicMock(
        global_mem_cache_size=reported,
        max_work_group_size=256,
        max_work_item_sizes=[256],
        native_vector_width_float=8,
    )
    device = Device(0, "a processor", platform, "cpu", handle)
    assert target_for(device, mf.Options()).cache_bytes == believed


def test_without_float64_on_the_device_numpy_does_those_ops():
    graph = mf.explain(lambda x, y: (x * x + 1, np.exp(y)), X, X.astype("f8")).steps[0].graph
    compilation = compile_graph("mixed", graph, Target(has_float64=False), mf.Options(), {})
    assert [node.kind for node in compilation.library_calls] == ["exp"]
    assert ["double" in kernel.source for kernel in compilation.kernels] == [False]
