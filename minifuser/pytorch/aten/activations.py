"""The activation functions of `torch.nn.functional`."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from minifuser.frontend.slopes import differentiated_as, with_slope
from minifuser.ops import functions
from minifuser.pytorch.aten.pointwise import clamp, scaled
from minifuser.pytorch.aten.reductions import axes_of
from minifuser.pytorch.aten.table import op, write_into
from minifuser.pytorch.aten.tensors import (
    DTYPE_CODES,
    converted,
    dtype_for,
    floating,
    in_float32,
    numpy_call,
    per_channel,
    promoted,
)
from minifuser.pytorch.aten.views import chunk

Formula = Callable[..., Any]


def activation(*names: str) -> Callable[[Formula], Formula]:
    """Like `op`, for one that also takes `inplace`: by keyword, or after all its own parameters."""

    def enter(formula: Formula) -> Formula:
        count, widened = len(inspect.signature(formula).parameters), in_float32(formula)

        @op(*names or [formula.__name__])
        def entry(*args: Any, inplace: bool = False, **kwargs: Any) -> Any:
            if len(args) == count + 1:
                args, inplace = args[:-1], args[-1]
            result = widened(*args, **kwargs)
            return write_into(args[0], result) if inplace else result

        return formula

    return enter


def sigmoid(input: Any) -> Any:
    return numpy_call(functions.sigmoid, floating(input))


@activation()
def relu(input: Any) -> Any:
    return numpy_call(functions.relu, input)


@activation()
def relu6(input: Any) -> Any:
    return hardtanh(input, 0, 6)


@activation()
def leaky_relu(input: Any, negative_slope: Any = 0.01) -> Any:
    return np.where(floating(input) > 0, input, input * negative_slope)


@op()
def prelu(input: Any, weight: Any) -> Any:
    if weight.ndim > 1:
        raise ValueError(f"the weight must be a number or a vector, not of shape {weight.shape}")
    return leaky_relu(input, per_channel(weight, input)).reshape(input.shape)


@activation()
def threshold(input: Any, threshold: Any, value: Any) -> Any:
    threshold, value = converted(threshold, input.dtype), converted(value, input.dtype)
    return np.where(input <= threshold, value, input)


@activation()
def hardtanh(input: Any, min_val: Any = -1, max_val: Any = 1) -> Any:
    """Unlike that of `clamp`, its slope at a bound is 0."""
    if min_val > max_val:
        raise ValueError(f"min_val is {min_val}, which is above max_val")
    low, high = converted(min_val, input.dtype), converted(max_val, input.dtype)
    return differentiated_as(
        clamp(input, low, high), lambda: np.where((input <= low) | (input >= high), 0, input)
    )


@activation()
def hardsigmoid(input: Any) -> Any:
    return relu6(floating(input) + 3) / 6


@activation()
def hardswish(input: Any) -> Any:
    return input * relu6(floating(input) + 3) / 6


@activation()
def hardshrink(input: Any, lambd: Any = 0.5) -> Any:
    return np.where(abs(floating(input)) <= lambd, 0, input)


@activation()
def softshrink(input: Any, lambd: Any = 0.5) -> Any:
    if lambd < 0:
        raise ValueError(f"lambd cannot be {lambd}")
    return input - clamp(floating(input), -lambd, lambd)


@activation()
def tanhshrink(input: Any) -> Any:
    (x,) = promoted(input, to_float=True)
    return x - np.tanh(x)


@activation()
def softsign(input: Any) -> Any:
    (x,) = promoted(input, to_float=True)
    return x / (abs(x) + 1)


@activation()
def softplus(input: Any, beta: Any = 1, threshold: Any = 20) -> Any:
    steep = scaled(floating(input), beta)
    smooth = np.log1p(np.exp(steep))
    return np.where(steep > threshold, input, smooth if steep is input else smooth / beta)


@activation()
def silu(input: Any) -> Any:
    return input * sigmoid(input)


@activation()
def mish(input: Any) -> Any:
    return input * np.tanh(softplus(input))


@activation("log_sigmoid", "logsigmoid")
def log_sigmoid(input: Any) -> Any:
    result = np.minimum(input, 0) - np.log1p(np.exp(-abs(floating(input))))
    return with_slope(result, input, lambda: sigmoid(-input))


@activation()
def elu(input: Any, alpha: Any = 1, scale: Any = 1, input_scale: Any = 1) -> Any:
    negative = scaled(np.expm1(scaled(floating(input), input_scale)), alpha)
    return scaled(np.where(input > 0, input, negative), scale)


@activation("F.elu")
def functional_elu(input: Any, alpha: Any = 1) -> Any:
    return elu(input, alpha)


@activation()
def celu(input: Any, alpha: Any = 1) -> Any:
    return elu(input, alpha, input_scale=1 / alpha)


@activation()
def selu(input: Any) -> Any:
    return elu(input, alpha=1.6732632423543772, scale=1.0507009873554805)


@op()
@in_float32
def gelu(input: Any, approximate: str = "none") -> Any:
    x = floating(input)
    if approximate == "tanh":
        cubic = math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)
        # Where the cubic overflows, `tanh` is flat. The product of their slopes would be 0 * inf.
        finite = differentiated_as(cubic, lambda: np.where(np.isinf(cubic), 0, cubic))
        return 0.5 * x * (1 + np.tanh(finite))
    if approximate != "none":
        raise ValueError(f"approximate is 'none' or 'tanh', not {approximate!r}")
    return 0.5 * x * (1 + numpy_call(functions.erf, x * math.sqrt(0.5)))


@op()
@in_float32
def glu(input: Any, dim: int = -1) -> Any:
    if input.shape[dim] % 2:
        raise ValueError(f"axis {dim} of the shape {input.shape} cannot be halved")
    values, gates = chunk(input, 2, dim)
    return values * sigmoid(gates)


def _minus_largest(input: Any, dim: Any, dtype: Any) -> tuple[Any, Any]:
    """`x - x.max(dim)`, whose `exp` cannot overflow, and the axes."""
    if dim is None:
        raise TypeError("give the axis, as dim=")
    x, axes = floating(converted(input, dtype_for(dtype, input.dtype))), axes_of(dim, input)
    return x - np.max(x, axes, keepdims=True) if x.size else x, axes


@op()
@in_float32
def softmax(input: Any, dim: Any = None, dtype: Any = None) -> Any:
    x, axes = _minus_largest(input, dim, dtype)
    e = np.exp(x)
    return e / np.sum(e, axes, keepdims=True)


@op()
@in_float32
def log_softmax(input: Any, dim: Any = None, dtype: Any = None) -> Any:
    x, axes = _minus_largest(input, dim, dtype)
    return x - np.log(np.sum(np.exp(x), axes, keepdims=True))


@op("_softmax")
def softmax_in_aten(input: Any, dim: int, half_to_float: bool) -> Any:
    return softmax(input, dim, DTYPE_CODES["float32"] if half_to_float else None)


@op("_log_softmax")
def log_softmax_in_aten(input: Any, dim: int, half_to_float: bool) -> Any:
    return log_softmax(input, dim, DTYPE_CODES["float32"] if half_to_float else None)


@op("F.softmax")
def functional_softmax(input: Any, dim: Any = None, _stacklevel: int = 3, dtype: Any = None) -> Any:
    return softmax(input, dim, dtype)


@op("F.log_softmax")
def functional_log_softmax(
    input: Any, dim: Any = None, _stacklevel: int = 3, dtype: Any = None
) -> Any:
    return log_softmax(input, dim, dtype)
