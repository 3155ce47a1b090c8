"""Three workloads with their gradients, for given cotangents, by each engine's own `vjp`."""

from functools import partial

import minifuser as mf
from workloads import lstm_cell, normal, softmax


def layer_norm(xp, x, gain, bias):
    centred = x - xp.mean(x, axis=-1, keepdims=True)
    return (
        centred / xp.sqrt(xp.mean(centred * centred, axis=-1, keepdims=True) + 1e-5) * gain + bias
    )


def jax_vjp():
    import jax

    return jax.vjp


def vjp_of(xp):
    if xp.__name__ == "torch":
        return xp.func.vjp
    return mf.vjp if xp.__name__ == "numpy" else jax_vjp()


def lstm_cell_gradient(xp, cx, i, f, g, o, d_hy, d_cy):
    results, pullback = vjp_of(xp)(partial(lstm_cell, xp), cx, i, f, g, o)
    return *results, *pullback((d_hy, d_cy))


def softmax_gradient(xp, x, cotangent):
    return vjp_of(xp)(partial(softmax, xp), x)[1](cotangent)


def layer_norm_gradient(xp, x, gain, bias, cotangent):
    return vjp_of(xp)(partial(layer_norm, xp), x, gain, bias)[1](cotangent)


GRADIENTS = {
    "lstm_cell_gradient": (lstm_cell_gradient, lambda: normal(*[(1024, 1024)] * 7)),
    "softmax_gradient": (softmax_gradient, lambda: normal((4096, 1024), (4096, 1024))),
    "layer_norm_gradient": (
        layer_norm_gradient,
        lambda: normal((2048, 2048), 2048, 2048, (2048, 2048)),
    ),
}
