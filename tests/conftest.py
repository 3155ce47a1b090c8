import pytest

import minifuser as mf
from minifuser.codegen.tuned import bands, blocks, choice, cpu_choice, gpu_choice, streams, tiles
from minifuser.runtime.opencl.devices import choose_device

pytest.register_assert_rewrite("compare")


@pytest.fixture
def all_arrays_are_large(monkeypatch):
    """Shrink the tuning constants, so that a few hundred elements make many blocks and parts."""
    monkeypatch.setattr(choice, "LARGE", 1)
    monkeypatch.setattr(blocks, "BLOCK_ELEMENTS", 48)
    monkeypatch.setattr(streams, "STREAM_FROM_BYTES", 1000)
    monkeypatch.setattr(streams, "STREAM_FROM_RUN", 20)
    monkeypatch.setattr(tiles, "SIDES", (16,))
    monkeypatch.setattr(bands, "BAND_BYTES", 256)
    monkeypatch.setattr(cpu_choice, "ENOUGH_TASKS", 8)
    monkeypatch.setattr(cpu_choice, "SHORTEST_PART", 17)
    monkeypatch.setattr(cpu_choice, "FEWEST_STEPS", 5)
    monkeypatch.setattr(gpu_choice, "ENOUGH_GROUPS", 8)
    monkeypatch.setattr(gpu_choice, "SHORTEST_PART", 1)


@pytest.fixture(autouse=True)
def _device_for_kernel_tests(request):
    """Without a device, a kernel test fails. If it were skipped, a broken install would pass."""
    if request.node.get_closest_marker("kernel"):
        try:
            choose_device()
        except mf.MinifuserError as problem:
            pytest.fail(f"this test needs an OpenCL device: {problem}", pytrace=False)
