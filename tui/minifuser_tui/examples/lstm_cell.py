"""The gates of an LSTM: five arrays in, two out, and nothing stored between."""

import numpy as np

import minifuser as mf


def lstm_cell(cx, i, f, g, o):
    cy = cx * mf.sigmoid(f) + mf.sigmoid(i) * np.tanh(g)
    hy = np.tanh(cy) * mf.sigmoid(o)
    return hy, cy


def inputs(random):
    return [random.standard_normal((512, 1024), np.float32) for _ in range(5)]
