import pytest

import minifuser as mf
from minifuser.runtime.opencl.devices import choose_device

pytest.register_assert_rewrite("compare", "explorer_user")


@pytest.fixture(autouse=True)
def _device_for_kernel_tests(request):
    """Without a device, a kernel test fails. If it were skipped, a broken install would pass."""
    if request.node.get_closest_marker("kernel"):
        try:
            choose_device()
        except mf.MinifuserError as problem:
            pytest.fail(f"this test needs an OpenCL device: {problem}", pytrace=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Most tests use float64 in passing. Where minifuser says that it is missing, they skip."""
    try:
        return (yield)
    except (mf.FallbackWarning, mf.MinifuserError, AssertionError) as error:
        if "has no float64" in str(error) and not choose_device()._has_float64:
            pytest.skip("this device has no float64")
        raise
