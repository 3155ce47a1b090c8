"""The LSTM cell with all five of its gradients: forward and backward in one kernel."""

import numpy as np

import minifuser as mf
from minifuser_tui.examples.lstm_cell import lstm_cell


def lstm_gradient(cx, i, f, g, o, d_hy, d_cy):
    results, pullback = mf.vjp(lstm_cell, cx, i, f, g, o)
    return results, pullback((d_hy, d_cy))


def inputs(random):
    return [random.standard_normal((512, 1024), np.float32) for _ in range(7)]
