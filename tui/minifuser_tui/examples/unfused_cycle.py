"""Not fused: one kernel would have to run both before a library call and after it."""

import numpy as np


def unfused_cycle(x, w):
    a = np.tanh(x * w)
    b = np.sort(a)
    return a + b


def inputs(random):
    return [random.standard_normal((256, 256), np.float32) for _ in range(2)]
