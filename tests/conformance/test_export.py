"""An exported function is called like its program, before and after it is saved."""

import os
import subprocess
import sys
from collections import namedtuple
from functools import partial

import numpy as np
import pytest

import minifuser as mf
from compare import assert_same, clone, counting, noise, sharing

pytestmark = pytest.mark.kernel

Pair = namedtuple("Pair", "first second")


def restored(program, *args, **kwargs):
    with counting() as grown:
        function = mf.Function.deserialize(mf.export(program, *args, **kwargs).serialize())
    assert (grown.builds, grown.launches) == (0, 0)
    return function


def assert_like(function, program, *args, **kwargs):
    ours, theirs = clone(args), clone(args)
    with counting() as grown:
        got = function(*ours, **kwargs)
    expected = program(*theirs, **kwargs)
    assert_same((got, ours), (expected, theirs))
    assert sharing((got, ours)) == sharing((expected, theirs))
    assert grown.launches and not grown.fallbacks


class Layer:
    def __init__(self):
        self.weights, self.scale = np.rint(noise(3, 4) * 3), 0.5

    @mf.jit
    def forward(self, x):
        return (x @ self.weights) * self.scale


def test_captured_arrays_become_parameters_and_no_longer_change():
    layer, x = Layer(), np.rint(noise(2, 3) * 3)
    function, expected = restored(layer.forward, x), layer.forward(x)
    assert_same(list(function.parameters), [layer.weights, np.array(0.5)])
    assert [(spec.sizes, spec.dtype) for spec in function.input_specs] == [((2, 3), np.float32)]
    layer.weights += 1
    assert_same((function(x), function.run([x])), (expected, [expected]))


def nested(x, p, rate, mode, *, xp):
    y = xp.sort(x * p["w"][0] - p["b"]) * rate
    return {"y": y, "part": y[1:, ::2].T, "x": x, "n": (3, None, mode), "top": [y.max(), rate * 2]}


@pytest.mark.needs("NumPy's arithmetic")
def test_arguments_and_results_keep_their_nesting():
    x, p = noise(3, 4), {"w": [noise(4)], "b": np.float32(2)}
    function = restored(nested, x, p, mode="fast", rate=0.5, xp=np)
    assert_like(function, nested, x + 1, {"b": np.float32(3), "w": [x[0]]}, 0.25, "fast", xp=np)
    assert_same(function(mode="fast", rate=2.0, p=p, x=x, xp=np), nested(x, p, 2.0, "fast", xp=np))


def test_a_named_tuple_keeps_its_fields():
    result = restored(lambda x: Pair(x * 2, x + 1), noise(3))(noise(3))
    assert_same((result.first, result.second), (noise(3) * 2, noise(3) + 1))


def test_an_update_in_place_is_made_to_the_callers_array():
    def step(w, gradient):
        w -= 0.1 * gradient

    assert_like(restored(step, noise(5), noise(5)), step, noise(5, seed=1), noise(5, seed=2))


def test_any_strides_and_one_array_twice():
    def program(a, b):
        return (a - 2 * b).reshape(-1)

    x = noise(4, 6)
    function = restored(program, x, x)
    for args in [(x, x), (noise(6, 4).T, noise(8, 12)[::-2, 1::2])]:
        assert_like(function, program, *args)


def test_scripts_and_graphs_export_too():
    x = noise(2, 3)
    module = mf.script("def forward(self, x, k: float): return x * self.w + k", w=x[0])
    assert_same(restored(module, x, 1.0)(x=x, k=2), x * x[0] + 2)
    graph = mf.parse("graph(%a.1):\n %b = mul(%a.1, %a.1)\n return (%b)")
    assert_same(restored(graph, x)(x), x * x)


def test_it_is_a_program_like_any_other():
    function, x = restored(lambda x: x * x, noise(5)), noise(5)
    assert len(mf.explain(function, x).kernels) == 1
    assert_like(mf.jit(lambda x: function(x + 1) - x, strict=True), lambda x: (x + 1) ** 2 - x, x)
    assert_like(mf.StaticRuntime(mf.StaticModule(function, [x])), np.square, x)


def chosen(x, p, k):
    return x * p[0] if k > 1 else x


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((noise(4), [noise(3)], 2), r"argument x of chosen must be f32\[3\], but is f32\[4\]"),
        ((noise(3), [noise(3, dtype="f8")], 2), r"argument p\[0\] .* but is f64\[3\]"),
        (([1, 2, 3], [noise(3)], 2), "argument x .* but is list"),
        ((noise(3), noise(3), 2), "argument p of chosen must be a list of 1"),
        ((noise(3), [noise(3)], 0), "argument k of chosen was fixed as 2 when it was exported"),
        ((noise(3),), r"chosen takes \(x, p, k\)"),
    ],
)
def test_a_wrong_input_is_refused_before_any_launch(args, message):
    function = restored(chosen, noise(3), [noise(3)], 2)
    with counting() as grown, pytest.raises(mf.MinifuserError, match=message):
        function(*args)
    assert (grown.launches, grown.fallbacks) == (0, 0)


STATE = np.zeros(3)
FOREIGN = mf.library_call(np.sort)


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (lambda x: FOREIGN(x) * 2, "cannot hold the library_call sort"),
        (lambda x: x if x.any() else -x, "cannot be compiled"),
        (lambda x: np.add(STATE, x, out=STATE), "changes an array that it captured"),
    ],
)
def test_what_a_file_cannot_hold_is_refused(program, message):
    with pytest.raises(mf.MinifuserError, match=f"cannot export .*{message}"):
        mf.export(program, noise(3))


def test_an_object_is_bound_and_not_passed():
    with pytest.raises(mf.MinifuserError, match=r"an argument is a Layer.*functools\.partial"):
        mf.export(Layer.forward, Layer(), noise(2, 3))
    assert len(mf.export(partial(Layer.forward, Layer()), noise(2, 3)).parameters) == 2


def test_it_runs_in_a_new_process_with_the_other_schedule(tmp_path):
    layer, x = Layer(), np.ones((2, 3), np.float32)
    mf.export(layer.forward, x).save(tmp_path / "layer.mfz")
    code = (
        "import numpy as np, minifuser as mf\n"
        "np.save('y.npy', mf.load('layer.mfz')(np.ones((2, 3), 'f4')))\n"
        "assert mf.stats().launches == 1"
    )
    other = "cpu" if os.environ.get("MINIFUSER_SCHEDULE") == "gpu" else "gpu"
    environment = os.environ | {"MINIFUSER_SCHEDULE": other}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, check=True)
    assert_same(np.load(tmp_path / "y.npy"), layer.forward(x))


def test_a_view_that_is_returned_twice_is_one_object_and_two_alike_are_two():
    def views(x):
        y = x + 1
        top = y[:1]
        return top, top, y[:1]

    x = noise(3, 4)
    first, again, alike = mf.Function.deserialize(mf.export(views, x).serialize())(x)
    assert first is again and first is not alike and np.shares_memory(first, alike)
