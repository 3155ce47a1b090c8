"""One step of heat flow. Five shifted slices are five offsets into one array."""

import numpy as np


def heat_stencil(u, rate):
    centre = u[1:-1, 1:-1]
    neighbours = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
    return centre + rate * (neighbours - 4 * centre)


def inputs(random):
    return [random.random((1026, 1026), np.float32), 0.2]
