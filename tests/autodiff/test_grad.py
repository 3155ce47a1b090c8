"""`grad`, `value_and_grad` and `vjp` as users call them."""

import math
import pickle
from collections import namedtuple

import numpy as np
import pytest

import minifuser as mf
from compare import assert_same, counting, fallbacks_allowed, kinds, noise, ramp, sharing
from gradient_workloads import GRADIENTS
from minifuser.checks.verification import Verification
from minifuser.runtime import RequiresGrad
from minifuser_tui.examples import training_step
from minifuser_viz import draw
from on_device import to_device, to_host
from processes import NO_DRIVER, run_python

pytestmark = pytest.mark.kernel

x, y = ramp(2, 3), ramp(3) + 4
Pair = namedtuple("Pair", "left right")


def cubed(x):
    return (x * x * x).sum()


def product(a, b):
    return (a * b).sum()


def run(function, *args, **kwargs):
    with counting() as grown:
        result = function(*args, **kwargs)
    assert grown.launches and not grown.fallbacks
    return result


def test_it_works_alone_and_on_either_side_of_jit():
    inside = mf.jit(lambda x: mf.grad(cubed)(x))
    for way in (mf.grad(cubed), mf.jit(mf.grad(cubed)), mf.grad(mf.jit(cubed)), inside):
        assert_same(run(way, x), 3 * x * x)
    assert_same(run(mf.value_and_grad(cubed), x), (cubed(x), 3 * x * x))


def test_argnums_keywords_and_aux():
    def scaled(a, b, scale=1):
        return product(a, b) * scale, {"top": a.max()}

    got = run(mf.grad(scaled, (-1, 0), has_aux=True), x, y, scale=2)
    assert_same(got, ((2 * x.sum(0), np.tile(2 * y, (2, 1))), {"top": x.max()}))


def test_a_gradient_is_nested_as_its_argument_and_is_a_new_array():
    def loss(p):
        return (p["list"][0] + p["pair"].left).sum() * p["pair"].right

    p = {"list": [x, y], "pair": Pair(x + 1, np.float32(2)), "none": None}
    got, twos = run(mf.grad(loss), p), np.full_like(x, 2)
    assert_same(got, {"list": [twos, y * 0], "pair": Pair(twos, (2 * x + 1).sum()), "none": None})
    assert sharing((got, p)) == sharing(([np.ones(1) for _ in range(3)], p))


def test_one_array_as_two_arguments_or_also_captured():
    assert_same(run(mf.grad(product, (0, 1)), x, x), (x, x))
    assert_same(run(mf.grad(lambda a: product(a, x)), x), x)
    nested = mf.grad(lambda a: a * mf.grad(lambda b: a + b)(a))  # 2, if it confused a with b.
    assert nested(np.float32(3)) == 1


def test_a_gradient_of_a_gradient():
    third = mf.grad(mf.grad(mf.grad(lambda x: x**5)))
    assert_same(run(third, np.float32(2)), np.float32(240))


def test_a_python_number_is_a_float64_and_changing_it_builds_nothing():
    slope = mf.grad(lambda x: x * x)
    assert_same(slope(3.0), np.float64(6))
    with counting() as grown:
        assert_same(slope(0.25), np.float64(0.5))
    assert not grown.builds


def test_the_function_cannot_change_its_argument():
    def doubling(a):
        a *= 2
        return a.sum()

    given = x.copy()
    assert_same((run(mf.grad(doubling), given), given), (x * 0 + 2, x))


def test_a_library_call_may_read_a_gradient():
    assert_same(run(mf.jit(lambda x: np.sort(-mf.grad(cubed)(x))), x), np.sort(-3 * x * x))


def test_a_pullback_keeps_what_the_function_read():
    a, weights = x.copy(), y.copy()
    result, pullback = run(mf.vjp, lambda a: {"y": a * a * weights, "n": a.argmax()}, a)
    a[...], weights[...] = 0, 0
    assert_same(result["y"], x * x * y)
    for cotangent in (x, x.T.copy().T + 1):
        assert_same(run(pullback, {"y": cotangent, "n": None}), (2 * x * y * cotangent,))
    with pytest.raises(mf.MinifuserError, match=r"shape \(2, 3\), not \(3,\)"):
        pullback({"y": y, "n": None})
    with pytest.raises(mf.MinifuserError, match="nested as"):
        pullback(x)


def test_requires_grad_says_which_gradients_are_built():
    gradient = mf.grad(lambda p: (p[0] @ p[1]).sum())
    marked = [x, RequiresGrad(y)]
    assert_same(gradient(marked), [None, x.sum(0)])
    assert_same(gradient([RequiresGrad(x), y]), [np.tile(y, (2, 1)), None])
    graphs = [mf.explain(gradient, p).steps[-1].graph for p in (marked, [x, y])]
    assert [kinds(graph).count("matmul") for graph in graphs] == [1, 2]


def test_a_script_and_its_detach():
    module = mf.script("def forward(self, x): return (x * x.detach() * self.w).sum()", w=y)
    assert_same(run(mf.grad(module), x), x * y)


def test_it_can_be_exported_pickled_made_static_and_run_on_device_arrays():
    gradient = mf.grad(cubed)
    loaded = mf.Function.deserialize(mf.export(gradient, x).serialize())
    runtime = mf.StaticRuntime(mf.StaticModule(gradient, [x]))
    for way in (loaded, pickle.loads(pickle.dumps(gradient)), runtime):
        assert_same(run(way, x), 3 * x * x)
    assert_same(run(mf.grad(lambda x: loaded(x).sum()), x), 6 * x)
    assert_same(to_host(run(gradient, to_device(x))), 3 * x * x)


def test_a_step_that_falls_back_still_gets_its_gradient():
    def logged(x, log):
        log.append(mf.grad(cubed)(x))

    log = []
    with fallbacks_allowed():
        mf.jit(logged)(x, log)
    assert_same(log, [3 * x * x])


def test_without_a_device_numpy_computes_it():
    done = run_python(NO_DRIVER, "import minifuser as mf; print(mf.grad(lambda x: x * x)(3.0))")
    assert done.stdout == "6.0\n" and "FallbackWarning" in done.stderr


@pytest.mark.parametrize(("name", "kernels"), list(zip(GRADIENTS, (1, 1, 3), strict=True)))
def test_the_classic_gradients_fuse(name, kernels):
    function, make_arguments = GRADIENTS[name]
    arguments = [each[:67] if each.ndim == 2 else each for each in make_arguments()]
    verification = Verification(function, np, *arguments)
    compilation = verification.compilation
    assert len(compilation.kernels) <= kernels and not compilation.library_calls
    assert verification.first_divergence is None


def test_layer_norm_stores_nothing_large_but_its_gradient():
    function, make_arguments = GRADIENTS["layer_norm_gradient"]
    x, *others = make_arguments()
    kernels = mf.explain(function, np, x, *others).kernels
    assert [v.name for k in kernels for v in k.group.outputs if v.type.size == x.size] == ["d_x"]


def test_it_is_a_step_whose_nodes_point_at_their_lines():
    def loss(x):
        y = np.exp(x)
        return y.sum()

    compilation = mf.explain(mf.grad(loss), x)
    step = compilation.steps[1]
    (slope,) = (node for node in step.graph.nodes if node.kind == "mul")
    assert (step.name, slope.is_backward, slope.origin.text) == (
        "differentiate",
        True,
        "y = np.exp(x)",
    )
    assert "backward" in str(compilation) and "peripheries=2" in draw(compilation).source
    for each in compilation.steps:
        assert str(mf.parse(str(each.graph))) == str(each.graph)
        assert_same(mf.interpret(mf.parse(str(each.graph)), x), np.exp(x))


def test_what_is_cheap_is_recomputed_and_stays_so():
    def loss(w, x):
        z = x @ w
        gate = z * z + 1
        hidden = z / gate
        return (hidden @ w).sum() ** 2

    w, x = noise(300, 300) / 20, noise(400, 300)
    verification = Verification(mf.grad(loss), w, x)
    compilation = verification.compilation
    decided = {d.nodes[0]: (d.reason, d.bytes) for d in compilation.steps[1].decisions}
    assert decided["gate"] == ("recomputed", x.nbytes)
    assert decided["z"] == decided["hidden"] == ("saved", x.nbytes)
    assert [value.name for value in compilation.kernels[0].group.outputs] == ["z", "hidden"]
    assert verification.first_divergence is None


def test_training_builds_nothing_after_its_first_step(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    losses = run(training_step.train, 600)
    assert losses[-1] < losses[0] / 10 and (tmp_path / "loss.svg").exists()
    assert "after the first step: 0" in capsys.readouterr().out


def swallowing(x):
    try:
        return x.sum() * float(x.sum())
    except BaseException:
        return x.sum()


foreign = mf.library_call(np.exp)


@pytest.mark.parametrize(
    ("function", "argument", "message"),
    [
        (lambda x: x * 2, x, r"must be one float, but is f32\[2,3\]"),
        (lambda x: (x.sum(), 1), x, "but is tuple"),
        (lambda x: x.argmax(), x, r"but is i64\[\]"),
        (cubed, np.arange(3), "argument 0 has the dtype int64"),
        (lambda x: x * 1.0, 3, "argument 0 has the dtype int64"),
        (cubed, {"name": "x"}, "argument 0 holds a str"),
        (lambda x: np.unique(x).sum(), x, "no derivative rule for unique"),
        (lambda x: foreign(x).sum(), x, "no derivative rule for exp"),
        (lambda x: x.sum().item() * 2, x, "no derivative rule for item"),
        (lambda x: abs(x * 1j).sum(), x, "no derivative rule"),
        (lambda x: x if x > 0 else -x, 1.0, "cannot be traced: .*a branch"),
        (lambda x: math.sin(x), 1.0, "cannot be traced: .*a Python float"),
        (swallowing, x, "no derivative rule|cannot be traced"),
    ],
)
def test_bad_input_is_an_error_with_its_line(function, argument, message):
    for way in (mf.grad(function), mf.jit(lambda x: mf.grad(function)(x))):
        with pytest.raises(mf.MinifuserError, match=message) as caught:
            way(argument)
        assert "test_grad.py:" in str(caught.value)


def test_a_constant_argument_is_not_folded_out_of_sight():
    with pytest.raises(mf.MinifuserError, match="no derivative rule for unique"):
        mf.jit(lambda: mf.grad(lambda x: np.unique(x).sum())(np.array([2.0, 1.0])))()


def test_argnums_out_of_range():
    with pytest.raises(mf.MinifuserError, match="argnums is 1, but the call has 1"):
        mf.grad(cubed, 1)(x)
