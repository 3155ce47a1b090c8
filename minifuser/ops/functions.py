"""What the ops that NumPy lacks mean, written in NumPy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from minifuser.ir.types import Array

# Below this, 1 + exp(x) is 1 even in float64, so sigmoid(x) is exp(x).
_SIGMOID_TAIL = -40


def sigmoid(x: Any) -> Any:
    """`1 / (1 + exp(-x))` for each element, with no overflow."""
    return _in_floating_point(_sigmoid, x)


def relu(x: Any) -> Any:
    """`maximum(x, 0)` for each element, in the dtype of `x`."""
    return np.maximum(x, False)  # False is the zero that changes no dtype.


def detach(x: Any) -> Any:
    """A copy that no gradient flows through, as in PyTorch."""
    return np.copy(x)


def with_slope(value: Any, x: Any, slope: Any) -> Any:
    """A copy of `value`. Its gradient goes to `x`, times `slope`, whatever it was computed from."""
    return np.where(True, value, np.where(True, x, slope))  # All three give the shape and dtype.


def erf(x: Any) -> Any:
    """The error function of each element, as in `scipy.special.erf`."""
    from scipy import special  # Slow to import, and seldom needed.

    return _in_floating_point(special.erf, x)


def rsqrt(x: Any) -> Any:
    """`1 / sqrt(x)` for each element."""
    return _in_floating_point(lambda x: 1 / np.sqrt(x), x)


def _sigmoid(x: Array) -> Array:
    with np.errstate(over="ignore"):
        result = np.asarray(1 / (1 + np.exp(-x)))
    tail = x.real < _SIGMOID_TAIL  # Where exp(-x) may overflow though the answer is not yet 0.
    if tail.any():
        result[tail] = np.exp(x[tail])
    return result


def _in_floating_point(function: Callable[[Array], Array], x: Any) -> Any:
    """Behave as `np.exp` does: give its dtype, and compute float16 in float32."""
    x = np.asanyarray(x)
    dtype = np.exp.resolve_dtypes((x.dtype, None))[-1]
    result = function(x.astype(np.promote_types(dtype, np.float32), copy=False))
    return np.asanyarray(result, dtype)[()]
