"""Not fused: a kernel divides its work by rows or by columns, not both."""

import numpy as np


def unfused_axes(x):
    by_row = x / x.sum(axis=1, keepdims=True)
    return by_row / by_row.sum(axis=0, keepdims=True)


def inputs(random):
    return [random.random((1024, 1024), np.float32)]
