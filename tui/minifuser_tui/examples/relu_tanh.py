"""Three elementwise ops in a row: the simplest fusion there is."""

import numpy as np


def relu_tanh(a, b):
    total = a + b
    return np.tanh(np.maximum(total, 0))


def inputs(random):
    return [random.standard_normal((1024, 1024), np.float32) for _ in range(2)]
