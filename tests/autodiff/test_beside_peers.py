"""Whole models and every kink against JAX, and scripts against PyTorch's autograd."""

from functools import partial

import numpy as np
import pytest

import minifuser as mf
from autodiff.differences import in_numpy
from compare import counting, noise


@pytest.fixture
def jax():
    return pytest.importorskip("jax")


def sigmoid(xp, x):
    return 1 / (1 + xp.exp(-x))


def cross_entropy(xp, logits, labels):
    shifted = logits - logits.max(-1, keepdims=True)
    picked = xp.take_along_axis(shifted, labels[..., None], -1)[..., 0]
    return (xp.log(xp.exp(shifted).sum(-1)) - picked).mean()


def lstm(xp, p, tokens):
    h = c = xp.zeros((len(tokens), 5), "f4")
    states, inputs = [], p["table"][tokens]
    for t in range(tokens.shape[1] - 1):
        gates = xp.concatenate([inputs[:, t], h], 1) @ p["gates"] + p["bias"]
        i, f, g, o = xp.split(gates, 4, 1)
        c = sigmoid(xp, f) * c + sigmoid(xp, i) * xp.tanh(g)
        h = sigmoid(xp, o) * xp.tanh(c)
        states.append(h)
    return cross_entropy(xp, xp.stack(states, 1) @ p["out"].T, tokens[:, 1:])


def transformer(xp, p, tokens):
    x = p["table"][tokens]
    normal = (x - x.mean(-1, keepdims=True)) / xp.sqrt(x.var(-1, keepdims=True) + 1e-5) * p["gain"]
    q, k, v = (normal @ p["qkv"]).reshape(3, 4, 3, 2, 3).transpose(2, 0, 3, 1, 4)
    scores = xp.where(xp.tril(xp.ones((4, 4))) > 0, q @ k.mT / 2, -1e9)
    weights = xp.exp(scores - scores.max(-1, keepdims=True))
    x = x + (weights / weights.sum(-1, keepdims=True) @ v).transpose(0, 2, 1, 3).reshape(x.shape)
    return cross_entropy(xp, xp.maximum(x, 0) @ p["table"].T, tokens[:, ::-1])


MODELS = {
    lstm: {"table": (7, 6), "gates": (11, 20), "bias": (20,), "out": (7, 5)},
    transformer: {"table": (7, 6), "gain": (6,), "qkv": (6, 18)},
}


@pytest.mark.kernel
@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.__name__)
def test_a_model_has_jaxs_gradients(model, jax):
    p = {name: noise(*shape, seed=len(name)) / 2 for name, shape in MODELS[model].items()}
    tokens = np.random.default_rng(0).integers(0, 7, (3, 4))
    expected_loss, expected = jax.jit(jax.value_and_grad(partial(model, jax.numpy)))(p, tokens)
    with counting() as grown:
        loss, got = mf.value_and_grad(partial(model, np))(p, tokens)
    assert grown.launches and not grown.fallbacks
    np.testing.assert_allclose(loss, expected_loss, rtol=1e-5)
    for name in p:
        np.testing.assert_allclose(got[name], expected[name], rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(
    "text",
    [
        *(f"xp.{name}(a, b)" for name in ("maximum", "minimum", "fmax", "fmin", "logaddexp")),
        *("xp.abs(a)", "xp.clip(a, 0, 1)", "xp.clip(a, b, 1)", "a.max() + b.min()", "a.prod()"),
        *("xp.sign(a) + xp.floor(b)", "a ** 2", "xp.abs(a) ** (b + 2)", "xp.where(a > 0, a, b)"),
    ],
)
def test_ties_and_kinks_are_jaxs(text, jax):
    a, b = np.float32([0, 1, 1, -1, 0.5]), np.float32([0, 1, 0, 0, 1])
    loss = eval(f"lambda xp, a, b: ({text}).sum()")
    expected = jax.grad(partial(loss, jax.numpy), (0, 1))(a, b)
    np.testing.assert_allclose(in_numpy(mf.grad(partial(loss, np), (0, 1)))(a, b), expected, 1e-6)


@pytest.mark.parametrize(
    "text",
    [
        *(f"F.{name}(x * 60)" for name in ("softplus", "elu", "selu", "celu", "mish", "silu")),
        *(f"F.{name}(x)" for name in ("gelu", "relu", "leaky_relu", "logsigmoid", "hardswish")),
        *("x.softmax(1)", "x.log_softmax(0)", "F.layer_norm(x, [6], x[0])", "x.logsumexp(1)"),
        *("F.linear(x, x, x[:, 0])", "x.max(1)[0]", "x.std(0)", "x.gather(1, x.argsort(1))"),
        *("F.scaled_dot_product_attention(x, x, x)", "x / x.detach().sum()", "F.normalize(x)"),
        "F.embedding(x.argmax(0), x, padding_idx=1)",
    ],
)
def test_a_script_has_pytorchs_gradient(text):
    torch = pytest.importorskip("torch")
    source, x, weights = f"def f(x, w): return (({text}).sin() * w).sum()", noise(4, 6), noise(1)
    names, tensor = {"F": torch.nn.functional}, torch.tensor(x, requires_grad=True)
    exec(source, names)
    names["f"](tensor, torch.tensor(weights)).backward()
    got = in_numpy(mf.grad(mf.script(source)))(x, weights)
    np.testing.assert_allclose(got, tensor.grad, rtol=1e-3, atol=1e-4)
