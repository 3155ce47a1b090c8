"""Each matrix product shares a kernel with what follows it, even with a softmax."""

import numpy as np


def two_layer_network(x, w1, b1, w2, b2):
    hidden = np.maximum(x @ w1 + b1, 0)
    logits = hidden @ w2 + b2
    e = np.exp(logits - logits.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def inputs(random):
    shapes = [(512, 784), (784, 256), 256, (256, 10), 10]
    return [0.1 * random.standard_normal(shape, np.float32) for shape in shapes]
