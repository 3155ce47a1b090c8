"""A mean and a variance along each row. The variance repeats the mean, and a pass notices."""

import numpy as np


def layer_norm(x, gain, bias):
    mean = x.mean(axis=-1, keepdims=True)
    variance = x.var(axis=-1, keepdims=True)
    return (x - mean) / np.sqrt(variance + 1e-5) * gain + bias


def inputs(random):
    return [random.standard_normal(shape, np.float32) for shape in [(1024, 768), 768, 768]]
