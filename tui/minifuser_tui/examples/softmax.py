"""Two reductions along each row, and the work around them, in one kernel."""

import numpy as np


def softmax(x):
    shifted = x - x.max(axis=-1, keepdims=True)
    e = np.exp(shifted)
    return e / e.sum(axis=-1, keepdims=True)


def inputs(random):
    return [random.standard_normal((1024, 1024), np.float32)]
