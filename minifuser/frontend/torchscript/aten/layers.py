"""Matrix products, and the layers of `torch.nn.functional`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from minifuser.frontend.torchscript.aten.pointwise import clamp, scaled
from minifuser.frontend.torchscript.aten.reductions import axes_of, norm
from minifuser.frontend.torchscript.aten.table import op, write_into
from minifuser.frontend.torchscript.aten.tensors import (
    converted,
    dtype_for,
    floating,
    in_float32,
    numpy_call,
    sizes_of,
)
from minifuser.frontend.torchscript.aten.views import chunk
from minifuser.ops import functions


@op()
def matmul(input: Any, other: Any) -> Any:
    if input.dtype != other.dtype:
        raise TypeError(f"both must have one dtype, but they have {input.dtype} and {other.dtype}")
    return input @ other


def _product(name: str, *ranks: int) -> Callable[..., Any]:
    @op(name)
    def product(input: Any, mat2: Any) -> Any:
        if (input.ndim, mat2.ndim) != ranks:
            raise ValueError(
                f"expected {ranks[0]} and {ranks[1]} axes, not {input.ndim} and {mat2.ndim}"
            )
        return matmul(input, mat2)

    return product


mm, bmm = _product("mm", 2, 2), _product("bmm", 3, 3)
_product("mv", 2, 1)
_product("dot", 1, 1)


def _added(input: Any, product: Any, beta: Any, alpha: Any) -> Any:
    """With a `beta` of 0, even a NaN in `input` is ignored."""
    return scaled(product, alpha) if beta == 0 else scaled(input, beta) + scaled(product, alpha)


@op()
def addmm(input: Any, mat1: Any, mat2: Any, beta: Any = 1, alpha: Any = 1) -> Any:
    return _added(input, mm(mat1, mat2), beta, alpha)


@op()
def baddbmm(input: Any, batch1: Any, batch2: Any, beta: Any = 1, alpha: Any = 1) -> Any:
    return _added(input, bmm(batch1, batch2), beta, alpha)


@op()
def linear(input: Any, weight: Any, bias: Any = None) -> Any:
    product = matmul(input, weight.T)
    return product if bias is None else product + converted(bias, product.dtype)


@op()
def einsum(equation: str, *operands: Any) -> Any:
    """In the printed IR, the operands come as a list, and then a path that is only a hint."""
    return np.einsum(
        equation, *(operands[0] if isinstance(operands[0], list | tuple) else operands)
    )


def _activation(name: str, **defaults: Any) -> Callable[[Callable[..., Any]], None]:
    """Each takes its own parameters, and then `inplace`."""

    def enter(formula: Callable[..., Any]) -> None:
        @op(name)
        def activation(input: Any, *args: Any, inplace: bool = False, **kwargs: Any) -> Any:
            if len(args) == len(defaults) + 1 and isinstance(args[-1], bool):
                *rest, inplace = args
                args = tuple(rest)
            given = defaults | dict(zip(list(defaults)[: len(args)], args, strict=True)) | kwargs
            result = in_float32(formula)(input, **given)
            return write_into(input, result) if inplace else result

    return enter


def _sigmoid(x: Any) -> Any:
    return numpy_call(functions.sigmoid, floating(x))


def _softplus(x: Any, beta: Any = 1, threshold: Any = 20) -> Any:
    steep = scaled(floating(x), beta)
    smooth = np.log1p(np.exp(steep))
    return np.where(steep > threshold, x, smooth if steep is x else smooth / beta)


def _elu(x: Any, alpha: Any, scale: Any, input_scale: Any) -> Any:
    return scaled(np.where(x > 0, x, alpha * np.expm1(scaled(x, input_scale))), scale)


@op()
@in_float32
def gelu(input: Any, approximate: str = "none") -> Any:
    x = floating(input)
    if approximate == "tanh":
        return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    if approximate != "none":
        raise ValueError(f"approximate is 'none' or 'tanh', not {approximate!r}")
    return 0.5 * x * (1 + numpy_call(functions.erf, x * math.sqrt(0.5)))


_activation("relu")(lambda x: numpy_call(functions.relu, x))
_activation("relu6")(lambda x: clamp(x, 0, 6))
_activation("hardtanh", min_val=-1, max_val=1)(
    lambda x, min_val, max_val: clamp(x, min_val, max_val)
)
_activation("hardsigmoid")(lambda x: clamp(floating(x) + 3, 0, 6) / 6)
_activation("hardswish")(lambda x: x * clamp(floating(x) + 3, 0, 6) / 6)
_activation("silu")(lambda x: x * _sigmoid(x))
_activation("mish")(lambda x: x * np.tanh(_softplus(x)))
_activation("softplus", beta=1, threshold=20)(_softplus)
_activation("elu", alpha=1.0, scale=1, input_scale=1)(_elu)
_activation("leaky_relu", negative_slope=0.01)(
    lambda x, negative_slope: np.where(floating(x) > 0, x, x * negative_slope)
)
_activation("threshold", threshold=None, value=None)(
    lambda x, threshold, value: np.where(x <= threshold, converted(value, x.dtype), x)
)
for _name in ("log_sigmoid", "logsigmoid"):
    _activation(_name)(lambda x: np.minimum(x, 0) - np.log1p(np.exp(-abs(floating(x)))))


@op()
@in_float32
def glu(input: Any, dim: int = -1) -> Any:
    values, gates = chunk(input, 2, dim)
    return values * _sigmoid(gates)


def _lowered(input: Any, dim: Any, dtype: Any) -> tuple[Any, Any]:
    """Less the largest along the axis, so that `exp` cannot overflow."""
    if dim is None:
        raise TypeError("give the axis, as dim=")
    x, axes = floating(converted(input, dtype_for(dtype, input.dtype))), axes_of(dim, input)
    return x - np.max(x, axes, keepdims=True) if x.size else x, axes


@op()
@in_float32
def softmax(input: Any, dim: Any = None, dtype: Any = None) -> Any:
    x, axes = _lowered(input, dim, dtype)
    e = np.exp(x)
    return e / np.sum(e, axes, keepdims=True)


@op()
@in_float32
def log_softmax(input: Any, dim: Any = None, dtype: Any = None) -> Any:
    x, axes = _lowered(input, dim, dtype)
    return x - np.log(np.sum(np.exp(x), axes, keepdims=True))


def _last_axes(input: Any, normalized_shape: Any) -> tuple[int, ...]:
    shape = sizes_of([normalized_shape])
    if floating(input).shape[-len(shape) :] != shape:
        raise ValueError(f"the shape {input.shape} does not end with {shape}")
    return tuple(range(-len(shape), 0))


def _affine(x: Any, weight: Any, bias: Any) -> Any:
    x = x if weight is None else x * converted(weight, x.dtype)
    return x if bias is None else x + converted(bias, x.dtype)


@op()
@in_float32
def layer_norm(
    input: Any,
    normalized_shape: Any,
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Any:
    axes = _last_axes(input, normalized_shape)
    centred = input - np.mean(input, axes, keepdims=True)
    variance = np.mean(centred * centred, axes, keepdims=True)
    return _affine(centred * numpy_call(functions.rsqrt, variance + eps), weight, bias)


@op()
@in_float32
def rms_norm(input: Any, normalized_shape: Any, weight: Any = None, eps: Any = None) -> Any:
    square = np.mean(input * input, _last_axes(input, normalized_shape), keepdims=True)
    eps = float(np.finfo(input.dtype).eps) if eps is None else eps
    return _affine(input * numpy_call(functions.rsqrt, square + eps), weight, None)


@op("F.batch_norm")
@in_float32
def batch_norm(
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: Any = 0.1,
    eps: float = 1e-5,
) -> Any:
    if training:
        raise ValueError("only training=False is supported")
    shape = (-1, *[1] * (input.ndim - 2))
    mean, variance, weight, bias = (
        None if each is None else each.reshape(shape)
        for each in (running_mean, running_var, weight, bias)
    )
    return _affine((input - mean) / np.sqrt(variance + eps), weight, bias)


@op("batch_norm")
def batch_norm_in_atens_order(
    input: Any, weight: Any, bias: Any, mean: Any, var: Any, *rest: Any
) -> Any:
    return batch_norm(input, mean, var, weight, bias, *rest[:3])


@op()
@in_float32
def normalize(input: Any, p: Any = 2, dim: int = 1, eps: float = 1e-12) -> Any:
    return input / np.maximum(norm(input, p, dim, keepdim=True), eps)


@op()
def dropout(
    input: Any, p: float = 0.5, training: bool = True, inplace: bool = False, train: Any = None
) -> Any:
    if (training if train is None else train) and p != 0:
        raise ValueError("it is random in training, which is not supported; pass training=False")
    return input


@op("F.embedding")
def embedding(input: Any, weight: Any) -> Any:
    return np.take(weight, input, 0)


@op("embedding")
def embedding_in_atens_order(weight: Any, indices: Any, *for_gradients: Any) -> Any:
    return embedding(indices, weight)


@op("F.softmax")
def functional_softmax(input: Any, dim: Any = None, _stacklevel: int = 3, dtype: Any = None) -> Any:
    return softmax(input, dim, dtype)


@op("F.log_softmax")
def functional_log_softmax(
    input: Any, dim: Any = None, _stacklevel: int = 3, dtype: Any = None
) -> Any:
    return log_softmax(input, dim, dtype)


@op("F.elu")
def functional_elu(input: Any, alpha: float = 1.0, inplace: bool = False) -> Any:
    result = in_float32(_elu)(input, alpha, 1, 1)
    return write_into(input, result) if inplace else result
