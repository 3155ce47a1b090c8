"""Where scripts once differed from PyTorch without a word."""

import numpy as np
import pytest

import minifuser as mf
from compare import counting, noise
from pytorch.oracle import assert_agree, check, check_expressions, quietly, torch

X = noise(4, 6)


@pytest.mark.kernel
@pytest.mark.parametrize("wrong", [-1, 6])
@pytest.mark.parametrize(
    "look_up",
    ["x.gather(1, k[None])", "x.index_select(1, k)", "F.embedding(k, x.t())", "F.one_hot(k, 6)"],
)
def test_an_index_that_pytorch_rejects_is_an_error(look_up, wrong):
    program = mf.script(f"def f(x, k):\n    return {look_up} * 2")
    with counting() as grown:
        program(X, np.array([0, 5]))
    assert grown.launches and not grown.fallbacks
    with pytest.raises(mf.MinifuserError, match=f"index {wrong} is out of bounds"):
        program(X, np.array([0, wrong]))


def test_ranges_of_integers():
    ranges = [
        "torch.linspace(-4.5, 7.9, 6",
        "torch.arange(-1.5, 6, 1.5",
        "torch.arange(0.5, 4.2, 2",
    ]
    expressions = [f"{each}, dtype=torch.{name})" for each in ranges for name in ("int32", "int64")]
    check_expressions(expressions, ["eager"], x=X)


@pytest.mark.parametrize(
    "made",
    ["torch.cat([x.t(), x.t()])", "x.t().softmax(0)", "F.pad(x.t(), [1, 1])", "x.topk(2, 0)[0]"],
)
def test_a_write_through_a_view_reaches_the_original(made):
    check(f"def f(x):\n    y = {made}\n    y.view(-1)[1:4] = 9.0\n    return y\n", X)


@pytest.mark.parametrize("written", ["flat", "y"])
def test_a_write_that_a_view_would_lose_is_refused(written):
    source = (
        "def f(x, z):\n    y = (x.t() + z).t()\n    flat = y.view(-1)\n    {}\n    return y, flat"
    )
    check(source.format("pass"), X, noise(6, 4))
    program = mf.script(source.format(f"{written}.zero_()"))
    for way in (program, program.__wrapped__):
        with pytest.raises(mf.MinifuserError, match=r"Call \.contiguous\(\) before"):
            way(X, noise(6, 4))


def test_the_operators_that_pytorchs_own_fuser_is_given():
    source = """
        def f(x, w, mean, var):
            a, _, scale = torch.native_layer_norm(x, [6], w, w, 1e-5)
            b = torch.native_batch_norm(x, w, w, mean, var, False, 0.1, 1e-5)[0]
            c = torch.native_batch_norm(x, w, None, mean, var, True, 0.1, 1e-5)[0]
            return a, scale, b, c, torch._softmax(x, 1, False), torch._log_softmax(x, 0, False)
    """
    check(source, X, noise(6), noise(6, seed=1), abs(noise(6)) + 1, routes=["inlined"])


def test_a_graph_as_it_was_printed_in_2018():
    program = mf.from_torchscript("""
        graph(%0 : Float(4, 6)
              %1 : Float(4, 6)) {
          %2 : Float(6) = prim::FusionGroup_0(%0, %1)
          return (%2);
        }
        with prim::FusionGroup_0 = graph(%3 : Float(4, 6)
              %4 : Float(4, 6)) {
          %5 : Float(4, 6) = aten::add[alpha={2}](%3, %4)
          %6 : Float(6) = aten::sum[dim=0, keepdim=0](%5)
          return (%6);
        }
    """)
    assert_agree(program(X, X), torch.from_numpy(3 * X).sum(0))


def test_a_state_dict_and_tensors_are_taken_as_they_are():
    model, x = torch.nn.Sequential(torch.nn.Linear(6, 3), torch.nn.Tanh()), torch.from_numpy(X)
    with quietly():
        text = str(torch.jit.trace(model, x).inlined_graph)
    program = mf.from_torchscript(text, **model.state_dict())
    assert_agree(program(x), model(x))
    model[0].bias.data += 1
    assert_agree(program(X), model(x))
    with pytest.raises(mf.MinifuserError, match="bfloat16 on cpu cannot be read"):
        program(x.bfloat16())


@pytest.mark.parametrize(
    "update",
    ["y[rows.pop()] += 1", "sizes[rows.pop()] *= 2", "y[0][int(y[0].argmax())] -= 9"],
)
def test_an_update_of_an_item_evaluates_its_key_once(update):
    source = f"""def f(x):
        y, rows, sizes = x.clone(), [0, 1, 2], [5, 6, 7]
        {update}
        return y + sizes[1] + len(rows)"""
    names = {}
    exec(source, names)
    assert_agree(mf.script(source).__wrapped__(X), names["f"](torch.tensor(X)), update)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("torch.arange(5, step=7)", "give the end"),
        ("torch.arange(start=5)", "give the end"),
        ("x.flatten(1, 0)", "comes after end_dim"),
        ("x.split([7, -1], 1)", "no size can be negative"),
        ("F.glu(x[:, :3])", "cannot be halved"),
        ("torch.addmm(x[:2, :1, None], x, x.t())", "cannot be added"),
    ],
)
def test_a_call_that_pytorch_rejects_gives_no_answer(call, message):
    with pytest.raises((RuntimeError, TypeError)):
        eval(call, {"torch": torch, "F": torch.nn.functional, "x": torch.tensor(X)})
    with pytest.raises(mf.MinifuserError, match=message):
        mf.script(f"def f(x):\n    return {call}")(X)
