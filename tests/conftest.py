import pytest

import minifuser as mf
from minifuser.passes import device_limits
from minifuser.runtime.opencl.devices import arithmetic_of, choose_device

pytest.register_assert_rewrite("compare", "explorer_user")

# What a test may ask of the device, with `@pytest.mark.needs(...)`.
NEEDS = {
    "a CPU": lambda device: device.kind == "cpu",
    "float64": lambda device: device._has_float64,
    "NumPy's arithmetic": lambda device: not arithmetic_of(device).faults,
}


@pytest.fixture(autouse=True)
def _device_for_the_test(request):
    """Without a device, a kernel test fails. If it were skipped, a broken install would pass."""
    needs = [need for mark in request.node.iter_markers("needs") for need in mark.args]
    is_kernel_test = request.node.get_closest_marker("kernel")
    try:
        device = choose_device() if needs or is_kernel_test else None
    except mf.MinifuserError as problem:
        if is_kernel_test:
            pytest.fail(f"this test needs an OpenCL device: {problem}", pytrace=False)
        return
    for need in needs:
        if not NEEDS[need](device):
            pytest.skip(f"it needs {need}, unlike {device}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Hundreds of tests use float64 in passing, as it is NumPy's default.

    On a device without it, one of them that fails is skipped, if the fuser did meet float64.
    """
    answers = []

    def noted(node, ask=device_limits._uses_float64):
        answers.append(ask(node))
        return answers[-1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(device_limits, "_uses_float64", noted)
        try:
            return (yield)
        except (Exception, pytest.fail.Exception):
            if any(answers) and not choose_device()._has_float64:
                pytest.skip(f"it needs float64, unlike {choose_device()}")
            raise
