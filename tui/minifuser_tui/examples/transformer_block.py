"""A block of GPT-2: causal attention, then a two-layer network, each after a layer norm."""

import math

import numpy as np

HEADS = 4


def layer_norm(x, gain, bias):
    centred = x - x.mean(axis=-1, keepdims=True)
    variance = (centred**2).mean(axis=-1, keepdims=True)
    return centred / np.sqrt(variance + 1e-5) * gain + bias


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def gelu(x):
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def attention(x, p):
    length, width = x.shape
    qkv = x @ p["w_qkv"] + p["b_qkv"]
    q, k, v = qkv.reshape(length, 3, HEADS, -1).transpose(1, 2, 0, 3)
    scores = q @ k.swapaxes(1, 2) / math.sqrt(width / HEADS)
    is_past = np.arange(length)[:, None] >= np.arange(length)
    mixed = softmax(np.where(is_past, scores, -np.inf)) @ v
    return mixed.swapaxes(0, 1).reshape(length, width) @ p["w_out"] + p["b_out"]


def transformer_block(x, p):
    x = x + attention(layer_norm(x, p["gain1"], p["bias1"]), p)
    hidden = gelu(layer_norm(x, p["gain2"], p["bias2"]) @ p["w_up"] + p["b_up"])
    return x + hidden @ p["w_down"] + p["b_down"]


def inputs(random):
    shapes = {"w_qkv": (256, 768), "b_qkv": 768, "w_out": (256, 256), "b_out": 256}
    shapes |= {"w_up": (256, 1024), "b_up": 1024, "w_down": (1024, 256), "b_down": 256}
    shapes |= {"bias1": 256, "bias2": 256}
    p = {name: 0.05 * random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    p |= {"gain1": np.ones(256, np.float32), "gain2": np.ones(256, np.float32)}
    return [random.standard_normal((256, 256), np.float32), p]
