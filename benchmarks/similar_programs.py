"""More programs of the kinds in programs.py, with transposed weights and awkward sizes."""

from functools import partial

import numpy as np

from programs import softmax, weights
from workloads import listed_in, normal, row_max, sigmoid

SIMILAR = {}  # name -> (function, callable that makes its arguments)
similar = partial(listed_in, SIMILAR)


def stored_by_output(*shapes):
    """As PyTorch stores a layer's weights: one row for each output."""
    return [w.T.copy() for w in weights(*shapes)]


@similar(lambda: normal((1000, 300)) + stored_by_output((300, 1000), (1000,), (1000, 50), (50,)))
def transposed_layers(xp, x, w1, b1, w2, b2):
    return xp.clip(x @ w1.T + b1, 0, None) @ w2.T + b2


@similar(lambda: normal((300, 1000)) + weights((1000, 2700), (1000, 2700), (2700, 1000)))
def gated_mlp(xp, x, w_gate, w_up, w_down):
    gate = x @ w_gate
    return x + (gate * sigmoid(xp, gate) * (x @ w_up)) @ w_down


@similar(lambda: normal((2, 4, 300, 80), (2, 1, 1000, 80), (2, 1, 1000, 80), (300, 1000)))
def grouped_query_attention(xp, q, k, v, bias):
    scores = q @ xp.swapaxes(k, -1, -2) / 80**0.5
    return softmax(xp, 30 * xp.tanh(scores / 30) + bias) @ v


@similar(lambda: normal((50, 300, 50), (50, 80, 50), (50, 80, 50)))
def cross_attention(xp, q, k, v):
    weighting = softmax(xp, xp.einsum("hid,hjd->hij", q, k) * 50**-0.5)
    return xp.einsum("hij,hjd->hid", weighting, v)


def windows(xp, image):
    """Of 3 by 3, along axes 1 and 2. JAX has no such view, so it stacks slices."""
    if xp.__name__ == "numpy":
        return np.lib.stride_tricks.sliding_window_view(image, (3, 3), (1, 2))
    if xp.__name__ == "torch":
        return image.unfold(1, 3, 1).unfold(2, 3, 1)
    _, height, width, _ = image.shape
    rows = xp.stack([image[:, i : height - 2 + i] for i in range(3)], -1)
    return xp.stack([rows[:, :, j : width - 2 + j] for j in range(3)], -1)


@similar(lambda: normal((8, 52, 52, 50)) + [w / 3 for w in weights((3, 3, 50, 80), (80,))])
def window_convolution(xp, image, kernel, bias):
    return xp.clip(xp.tensordot(windows(xp, image), kernel, ([4, 5, 3], [0, 1, 2])) + bias, 0, None)


@similar(lambda: normal((3000, 50), (5000, 50), (5000, 10)))
def kernel_regression(xp, queries, points, targets):
    squares = (queries * queries).sum(axis=1)[:, None] + (points * points).sum(axis=1)
    nearness = xp.exp((2 * queries @ points.T - squares) / 50)
    return nearness @ targets / nearness.sum(axis=1, keepdims=True)


@similar(lambda: normal((1000, 300)) + stored_by_output((300, 10_000)))
def log_partition(xp, x, embeddings):
    logits = x @ embeddings.T
    top = row_max(xp, logits)
    return top + xp.log(xp.exp(logits - top).sum(axis=-1, keepdims=True))


@similar(lambda: normal((1000, 1000)) + weights((1000, 1000), (1000, 50), (50, 1000)))
def low_rank_update(xp, x, w, down, up):
    return xp.tanh(x @ w + 0.5 * (x @ down) @ up)
