"""A neuron that fires or does not, with `heaviside`: the op that the course has you write."""

import numpy as np


def step_function(x, threshold):
    return np.heaviside(x - threshold, np.float32(0.5)) * x


def inputs(random):
    return [random.standard_normal((512, 1024), np.float32), 0.25]
