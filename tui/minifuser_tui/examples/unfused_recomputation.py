"""Not fused: an expensive function of one row would be computed again for every row."""

import numpy as np


def unfused_recomputation(x, angle):
    wave = np.exp(np.sin(angle))
    return x * wave


def inputs(random):
    return [random.standard_normal(shape, np.float32) for shape in [(1024, 1024), 1024]]
