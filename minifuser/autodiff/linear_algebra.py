"""The derivatives of `np.linalg`'s functions. Each works on a stack of matrices too.

A rule gets `g` and `y`, as those of derivatives.py do, and then the arguments of the call.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from minifuser.ir import TensorType
from minifuser.ops.builder import Var, call_library
from minifuser.ops.layouts import broadcast_shape


def _solve(g: Var, y: Var, a: Var, b: Var) -> tuple[Var, Var]:
    """From `a @ y = b`, small changes satisfy `a @ dy = db - da @ y`."""
    if b.ndim == 1:  # NumPy takes this as one vector, and anything else as matrices.
        g, y = (each.reshape(shape=(*each.shape, 1)) for each in (g, y))
    d_b = _solved(_transposed(a), g)
    return -(d_b @ _transposed(y)), d_b.reshape(shape=d_b.shape[:-1]) if b.ndim == 1 else d_b


def _inverse(g: Var, y: Var, a: Var) -> tuple[Var]:
    return (-(_transposed(y) @ g @ _transposed(y)),)


def _log_determinant(g: Var, y: Var, a: Var) -> tuple[Var]:
    inverse = call_library("numpy::linalg.inv", [a], {}, TensorType.make(a.dtype, a.shape))
    return (g.reshape(shape=(*g.shape, 1, 1)) * _transposed(inverse),)


def _cholesky(g: Var, y: Var, a: Var, upper: bool = False) -> tuple[Var]:
    """From `a = y @ y.T`, a small change is `dy = y @ lower(inv(y) @ da @ inv(y).T)`.

    The gradient takes those steps backwards. NumPy reads only the lower triangle of `a`, where one
    element stands for both `a[i, j]` and `a[j, i]`. It gets the gradients of both.
    """
    if upper:
        return (_transposed(*_cholesky(_transposed(g), _transposed(y), a)),)
    y_t = _transposed(y)
    inner = _lower(y_t @ _lower(g, diagonal=1), diagonal=0.5)
    outer = _solved(y_t, _transposed(_solved(y_t, inner)))
    return (_lower(outer + _transposed(outer), diagonal=0.5),)


def _lower(a: Var, diagonal: float) -> Var:
    """The lower triangle, with the diagonal multiplied by this."""
    size = a.shape[-1]
    rows, columns = (a.builder.append("iota", shape=shape) for shape in ((size, 1), (1, size)))
    return (rows > columns).where(a, rows.equal(columns).where(a * diagonal, 0))


def _solved(a: Var, b: Var) -> Var:
    shape = (*broadcast_shape(a.shape[:-2], b.shape[:-2]), *b.shape[-2:])
    dtype = np.float32 if a.dtype == b.dtype == np.float32 else np.float64
    return call_library("numpy::linalg.solve", [a, b], {}, TensorType.make(dtype, shape))


def _transposed(a: Var) -> Var:
    *stack, rows, columns = range(a.ndim)
    return a.transpose(axes=(*stack, columns, rows))


LINEAR_ALGEBRA: dict[str, Callable[..., Any]] = {
    "numpy::linalg.solve": _solve,
    "numpy::linalg.inv": _inverse,
    "numpy::linalg.cholesky": _cholesky,
    "numpy::linalg.slogdet": _log_determinant,
}
