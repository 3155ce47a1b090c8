"""Two products with a masked softmax between, in one kernel. The scores are never stored."""

import math

import numpy as np


def attention(q, k, v):
    length, width = q.shape
    scores = q @ k.T / math.sqrt(width)
    is_past = np.arange(length)[:, None] >= np.arange(length)
    masked = np.where(is_past, scores, -np.inf)
    e = np.exp(masked - masked.max(axis=1, keepdims=True))
    weights = e / e.sum(axis=1, keepdims=True)
    return weights @ v


def inputs(random):
    return [random.standard_normal((512, 64), np.float32) for _ in range(3)]
