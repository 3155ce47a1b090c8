import numpy as np
import pytest

from minifuser.checks.verification import Verification
from workloads import WORKLOADS

pytestmark = pytest.mark.kernel


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workload_is_one_kernel_and_agrees_with_numpy(name):
    function, make_arguments = WORKLOADS[name]
    arguments = [x[:64] if x.ndim > 1 else x for x in make_arguments()]
    verification = Verification(function, np, *arguments)
    assert (len(verification.compilation.kernels), verification.compilation.library_calls) == (
        1,
        (),
    )
    assert verification.whole.passed, verification.whole
