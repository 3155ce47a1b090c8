"""More workloads, in the form of workloads.py, on shapes that do not suit vectors or two cores."""

from functools import partial

import numpy as np

from workloads import bias_gelu, listed_in, normal, residual_layer_norm, sigmoid, softmax, uniform

AWKWARD = {}  # name -> (function, callable that makes its arguments)
awkward = partial(listed_in, AWKWARD)


# Odd and prime sizes.


@awkward(lambda: normal(*[(3_000_017,)] * 3))
def prime_length(xp, a, b, c):
    return xp.where(a > b, a * sigmoid(xp, c), b - c)


@awkward(lambda: normal((2003, 1009), (1009,)))
def prime_gelu(xp, x, bias):
    return bias_gelu(xp, x, bias)


@awkward(lambda: [*normal((1499, 2003)), normal((2003, 1499))[0].T])
def prime_transpose(xp, a, b):
    return xp.abs(a - b) * 0.5


@awkward(lambda: normal((3001, 1021)))
def prime_column_scores(xp, x):
    centred = x - xp.mean(x, axis=0, keepdims=True)
    return centred / xp.sqrt(xp.mean(centred * centred, axis=0, keepdims=True))


# Short and long rows.


@awkward(lambda: normal((1_000_003, 3)))
def unit_vectors_of_3(xp, x):
    return x / xp.sqrt(xp.sum(x * x, axis=-1, keepdims=True))


@awkward(lambda: normal((1_000_003, 3), (3,)))
def distances_of_3(xp, points, centre):
    return xp.sqrt(xp.sum((points - centre) ** 2, axis=-1))


@awkward(lambda: normal((1_000_003, 3), (1_000_003, 1), (3,)))
def scaled_rows_of_3(xp, x, weight, offset):
    return x * weight + offset


@awkward(lambda: normal((300_007, 10)))
def softmax_of_10(xp, x):
    return softmax(xp, x)


@awkward(lambda: normal((300_007, 10)))
def column_sums_of_10(xp, x):
    return xp.sum(x * x, axis=0)


@awkward(lambda: normal((60_013, 50), (60_013, 50), (50,), (50,)))
def layer_norm_of_50(xp, x, residual, gain, bias):
    return residual_layer_norm(xp, x, residual, gain, bias)


@awkward(lambda: normal((199, 20_000)))
def softmax_of_20000(xp, x):
    return softmax(xp, x)


@awkward(lambda: normal((199, 20_000), dtype=np.float64))
def log_sum_exp_of_20000(xp, x):
    top = xp.amax(x, axis=-1, keepdims=True)
    return top + xp.log(xp.sum(xp.exp(x - top), axis=-1, keepdims=True))


# Whole-array reductions.


@awkward(lambda: normal((2039, 2053), (2039, 2053)))
def mean_squared_error(xp, a, b):
    return xp.mean((a - b) ** 2)


@awkward(lambda: uniform(0.01, 0.99, (4_000_037,), (4_000_037,)))
def cross_entropy(xp, p, y):
    return -xp.mean(y * xp.log(p) + (1 - y) * xp.log(1 - p))


@awkward(lambda: normal((2039, 2053)))
def rescale_to_unit(xp, x):
    low, high = xp.min(x), xp.max(x)
    return (x - low) / (high - low)


# Several outputs.


@awkward(lambda: [*normal(*[(1021, 2039)] * 3), *uniform(0.1, 1, (1021, 2039))])
def adam_update(xp, weights, gradient, mean, variance):
    mean = 0.9 * mean + 0.1 * gradient
    variance = 0.999 * variance + 0.001 * gradient * gradient
    return weights - 0.001 * mean / (xp.sqrt(variance) + 1e-8), mean, variance


@awkward(lambda: normal((4099, 1031)))
def row_statistics(xp, x):
    return xp.amin(x, axis=1), xp.amax(x, axis=1), xp.mean(x, axis=1)


@awkward(lambda: normal((2_000_003,), (2_000_003,)))
def polar_to_cartesian(xp, radius, angle):
    return radius * xp.cos(angle), radius * xp.sin(angle)


# Broadcasts in the middle of four axes.


@awkward(lambda: [*normal((32, 61, 47, 43), (61, 1, 1)), *uniform(0.5, 2, (61, 1, 1))])
def channel_norm(xp, x, mean, variance):
    return xp.clip((x - mean) / xp.sqrt(variance + 1e-5), 0, None)


@awkward(lambda: normal((16, 12, 131, 131), (16, 1, 1, 131), (1, 12, 131, 1)))
def masked_scores(xp, scores, mask, slope):
    return scores * 0.125 + mask * slope


@awkward(lambda: normal((64, 97, 101, 7), (64, 1, 101, 1), (1, 97, 1, 7)))
def interleaved_broadcasts(xp, x, scale, shift):
    return xp.tanh(x * scale + shift)
