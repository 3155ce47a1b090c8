"""Programs that were written after the tuning, and that search.py never sees.

They show whether the speed of the others holds for programs like yours.
"""

from functools import partial

import numpy as np

from programs import gelu, indices, layer_norm, softmax, weights
from workloads import listed_in, normal, sigmoid, uniform

NEW = {}  # name -> (function, callable that makes its arguments)
new = partial(listed_in, NEW)


@new(lambda: normal((3000, 1500), (1500,)))
def rms_norm(xp, x, gain):
    return x / xp.sqrt((x * x).mean(axis=-1, keepdims=True) + 1e-6) * gain


@new(lambda: normal((24, 1500, 96), (1500, 48)))
def rotary_embedding(xp, x, angles):
    first, second, cos, sin = x[..., :48], x[..., 48:], xp.cos(angles), xp.sin(angles)
    return xp.concatenate([first * cos - second * sin, first * sin + second * cos], axis=-1)


@new(lambda: normal((1500, 2100)))
def sobel_edges(xp, image):
    down = image[:-2] + 2 * image[1:-1] + image[2:]
    across = image[:, :-2] + 2 * image[:, 1:-1] + image[:, 2:]
    return xp.sqrt((down[:, 2:] - down[:, :-2]) ** 2 + (across[2:] - across[:-2]) ** 2)


@new(lambda: normal((1500, 3), dtype=np.float64) + uniform(0.5, 2, (1500,), dtype=np.float64))
def gravity(xp, positions, masses):
    apart = positions[None] - positions[:, None]
    squares = (apart * apart).sum(axis=-1) + 0.01
    return (apart * (masses / (squares * xp.sqrt(squares)))[..., None]).sum(axis=1)


@new(lambda: normal((2500, 1200), (2500, 1200)))
def distillation_loss(xp, student, teacher):
    wanted = softmax(xp, teacher / 2)
    return (wanted * (xp.log(wanted) - xp.log(softmax(xp, student / 2)))).sum(axis=-1).mean()


@new(lambda: normal((200, 400), (200, 400)) + weights((400, 1200), (400, 1200)))
def gru_cell(xp, x, h, w_input, w_hidden):
    a, b = x @ w_input, h @ w_hidden
    reset, update = sigmoid(xp, a[:, :400] + b[:, :400]), sigmoid(xp, (a + b)[:, 400:800])
    return (1 - update) * xp.tanh(a[:, 800:] + reset * b[:, 800:]) + update * h


@new(lambda: normal((16, 196, 192)) + weights((192, 768), (768,), (768, 192)))
def vision_mlp(xp, x, w_up, bias, w_down):
    return x + gelu(xp, layer_norm(xp, x) @ w_up + bias) @ w_down


@new(lambda: normal(*[(6, 900, 48)] * 3))
def sliding_window_attention(xp, q, k, v):
    position = xp.arange(q.shape[-2])
    is_near = xp.abs(position[:, None] - position) < 128
    scores = q @ xp.swapaxes(k, -1, -2) / q.shape[-1] ** 0.5
    return softmax(xp, xp.where(is_near, scores, -np.inf)) @ v


@new(lambda: normal((700, 160), (9000, 160)))
def best_cosine(xp, queries, items):
    def unit(x):
        return x / xp.sqrt((x * x).sum(axis=1, keepdims=True))

    return xp.amax(unit(queries) @ unit(items).T, axis=1)


@new(lambda: normal((30_000, 72), (8000, 72)) + indices(30_000, 60_000) + indices(8000, 60_000))
def predicted_ratings(xp, users, items, who, what):
    return 1 + 4 * sigmoid(xp, (users[who] * items[what]).sum(axis=1) / 8)
