"""GPT-2's activation after a bias, which is broadcast down the rows."""

import math

import numpy as np


def gelu(x, bias):
    x = x + bias
    inner = math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)
    return 0.5 * x * (1 + np.tanh(inner))


def inputs(random):
    return [random.standard_normal(shape, np.float32) for shape in [(256, 3072), 3072]]
