"""Kernels in a row are queued together, unless NumPy or a large dead array comes between."""

import numpy as np
import pytest

import minifuser as mf
from compare import check
from minifuser.memory.lifetimes import dead_after
from minifuser.runtime.opencl.launch import Launcher, LaunchError
from minifuser.runtime.queueing import queued_together
from nests import whole

APART = mf.Options(skip=["fuse"])


@pytest.fixture(autouse=True)
def _only_100_elements_are_tiny(monkeypatch):
    monkeypatch.setattr("minifuser.runtime.opencl.launch.TINY", 10_000)


def with_a_sort(x):
    return abs(np.sort(-(x + 1))[::-1] * 2) - 3


@pytest.mark.parametrize(
    ("size", "queued"),
    [(100, []), (10_000, ["add", "mul", "abs"]), (1_000_000, ["add"])],
)
def test_which_kernels_are_not_waited_for(size, queued):
    compilation = mf.explain(mf.jit(with_a_sort, options=APART), whole(size))
    graph = compilation.steps[-1].graph
    launchers = {kernel.group: Launcher(kernel, None) for kernel in compilation.kernels}
    following = queued_together(graph, launchers, dead_after(graph, {}))
    assert [node.name for node in following] == queued


@pytest.mark.kernel
def test_queued_kernels_give_numpys_answer():
    check(with_a_sort, whole(10_000), options=APART, kernels=5)


@pytest.mark.kernel
@pytest.mark.parametrize("to_python", [lambda x: float(x), lambda x: int(x), round])
def test_a_python_number_waits_for_the_kernel_that_makes_it(to_python):
    check(lambda x: x * to_python((x * x).max() + 1), whole(1_000_000), kernels=2)


@pytest.mark.kernel
def test_a_failure_waits_for_the_kernels_before_it(monkeypatch):
    if not mf.devices()[0]._takes_pointers:
        pytest.skip("only a device that takes pointers has kernels that are not waited for")
    jitted = mf.jit(lambda x: -(x + 1), strict=True, options=APART, device=mf.devices()[0])
    jitted(whole(10_000))
    events, run, wait = [], Launcher.run, Launcher.wait

    def failing(self, operands, is_first, is_last, places):
        if is_last:
            raise LaunchError(self.device, "a test")
        events.append("queued")
        run(self, operands, is_first, is_last, places)

    monkeypatch.setattr(Launcher, "run", failing)
    monkeypatch.setattr(Launcher, "wait", lambda self: (wait(self), events.append("waited")))
    with pytest.raises(mf.MinifuserError, match="a test"):
        jitted(whole(10_000))
    assert events == ["queued", "waited"]
