"""The twins of functions on matrices. They end in the rules of autodiff/linear_algebra.py."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from minifuser.frontend.operands import as_tracer
from minifuser.frontend.rules.products import spelled_out, subscripts_and_arrays
from minifuser.frontend.rules.registry import Data
from minifuser.frontend.rules.twins import twin
from minifuser.frontend.slopes import with_slope
from minifuser.frontend.tracer import Tracer


@twin(np.trace)
def trace(a: Tracer, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return np.diagonal(a, offset, axis1, axis2).sum(-1)


@twin(np.linalg.trace)
def trace_of_each(x: Tracer, /, *, offset: int = 0, dtype: Any = None) -> Any:
    return trace(x, offset, -2, -1)


@twin(np.einsum)
def einsum_of_diagonals(*operands: Data, **options: Any) -> Any:
    """`iij,j` of `a` and `b` is `ji,j` of `a.diagonal()` and `b`."""
    subscripts, arrays = subscripts_and_arrays(operands)
    *parts, result = spelled_out(subscripts, [each.ndim for each in arrays])
    for at, part in enumerate(parts):
        if repeated := next((x for x in part if part.count(x) > 1), None):
            axes = [axis for axis, x in enumerate(part) if x == repeated][:2]
            arrays[at] = as_tracer(np.diagonal(arrays[at], 0, *axes))
            parts[at] = part.replace(repeated, "", 2) + repeated
            return np.einsum(f"{','.join(parts)}->{result}", *arrays)
    return NotImplemented


@twin(np.linalg.det)
def determinant(a: Tracer) -> Any:
    """Only the gradient of a twin is used, so any function with these slopes will do."""
    return with_slope(a, a, lambda: _cofactors(a)).sum((-2, -1))


def _cofactors(a: Any) -> Any:
    """The slopes of `det(a)`. They are `det(a) * inv(a).T`, but a singular matrix has them too.

    Those of `[[1, 0], [0, 0]]` are `[[0, 0], [0, 1]]`. The last singular value is 0, so only a
    change along the last pair of singular vectors moves the determinant.
    """
    if not a.size:
        return a
    is_singular = np.linalg.slogdet(a).sign[..., None, None] == 0
    regular = np.where(is_singular, np.eye(a.shape[-1], dtype=a.dtype), a)
    sign, logarithm = np.linalg.slogdet(regular)
    usual = (sign * np.exp(logarithm))[..., None, None] * np.linalg.inv(regular).mT
    left, values, right = np.linalg.svd(np.where(is_singular, a, 0))
    scale = np.linalg.slogdet(left @ right).sign * values[..., :-1].prod(-1)
    special = scale[..., None, None] * left[..., -1:] * right[..., -1:, :]
    # `svd` has no rule, so there a second derivative is not known.
    return np.where(is_singular, with_slope(special, a, lambda: np.nan), usual)


def _takes_lists(function: Callable[..., Any]) -> None:
    @twin(function)
    def on_arrays(*matrices: Data, **options: Data) -> Any:
        """The rule needs arrays, but `np.linalg.solve(a, [x, 2])` has a list."""
        if not any(isinstance(each, list | tuple) for each in matrices):
            return NotImplemented
        return function(*map(as_tracer, matrices), **options)


for _function in (np.linalg.solve, np.linalg.inv, np.linalg.cholesky, np.linalg.slogdet):
    _takes_lists(_function)
