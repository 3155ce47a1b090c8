"""Hold a gradient to central differences of the plain function, in float64."""

import numpy as np

import minifuser as mf
from compare import noise

STEP = 1e-6


def as_loss(function, *args):
    """One number from all its results, with a weight of its own on each element."""
    results = function(*map(np.array, args))
    results = results if isinstance(results, tuple | list) else [results]
    weights = [noise(*np.shape(x), dtype=np.float64, seed=at) for at, x in enumerate(results)]

    def loss(*args):
        results = function(*args)
        results = results if isinstance(results, tuple | list) else [results]
        return sum((x * weight).sum() for x, weight in zip(results, weights, strict=True))

    return loss


def differences(loss, args, position):
    slopes = np.zeros_like(args[position])
    for index in np.ndindex(slopes.shape):
        for sign in (1, -1):
            moved = [np.array(each) for each in args]
            moved[position][index] += sign * STEP
            slopes[index] += sign * loss(*moved) / (2 * STEP)
    return slopes


def in_numpy(transformed):
    """The same graph, in the interpreter, which spares a build."""
    return transformed.__wrapped__


def check_gradient(function, *args):
    """First derivatives, and second ones as the derivatives of those."""
    positions = tuple(range(len(args)))
    first = as_loss(function, *args)
    gradient = mf.grad(first, positions)
    second = as_loss(in_numpy(gradient), *args)
    for loss in (first, second):
        for at, got in enumerate(in_numpy(mf.grad(loss, positions))(*args)):
            assert (got.dtype, got.shape) == (args[at].dtype, args[at].shape)
            np.testing.assert_allclose(got, differences(loss, args, at), rtol=1e-5, atol=1e-6)
