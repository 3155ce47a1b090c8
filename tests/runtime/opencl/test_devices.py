import numpy as np
import pytest

import minifuser as mf
from compare import assert_same, counting, noise
from minifuser.compile import compile_graph
from minifuser.passes.options import Target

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


def test_without_float64_on_the_device_numpy_does_those_ops():
    graph = mf.explain(lambda x, y: (x * x + 1, np.exp(y)), X, X.astype("f8")).steps[0].graph
    compilation = compile_graph("mixed", graph, Target(has_float64=False), mf.Options(), {})
    assert [node.kind for node in compilation.library_calls] == ["exp"]
    assert ["double" in kernel.source for kernel in compilation.kernels] == [False]
