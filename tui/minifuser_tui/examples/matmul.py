"""A matrix product and the work after it, in one kernel. Its schedule shows how BLAS is fast."""

import numpy as np


def matmul(x, w, bias):
    return np.maximum(x @ w + bias, 0)


def inputs(random):
    return [random.standard_normal(shape, np.float32) for shape in [(384, 384), (384, 384), 384]]
