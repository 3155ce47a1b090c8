"""Normalisation, embeddings, recurrent cells and the other layers of `torch.nn`."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from minifuser.frontend.slopes import detached
from minifuser.ops import functions
from minifuser.pytorch.aten.activations import sigmoid
from minifuser.pytorch.aten.indexing import counted_from_start
from minifuser.pytorch.aten.pointwise import clamp
from minifuser.pytorch.aten.products import linear
from minifuser.pytorch.aten.reductions import norm
from minifuser.pytorch.aten.table import op, write_into
from minifuser.pytorch.aten.tensors import (
    as_tensor,
    converted,
    floating,
    in_float32,
    numpy_call,
    per_channel,
    sizes_of,
)
from minifuser.pytorch.aten.views import chunk


def _last_axes(input: Any, normalized_shape: Any) -> tuple[int, ...]:
    shape = sizes_of([normalized_shape])
    if floating(input).shape[-len(shape) :] != shape:
        raise ValueError(f"the shape {input.shape} does not end with {shape}")
    return tuple(range(-len(shape), 0))


class _Standardised(NamedTuple):
    result: Any
    mean: Any
    variance: Any
    scale: Any  # One over the standard deviation.


def _standardised(x: Any, axes: tuple[int, ...], eps: float) -> _Standardised:
    mean = np.mean(x, axes, keepdims=True)
    centred = x - mean
    variance = np.mean(centred * centred, axes, keepdims=True)
    scale = numpy_call(functions.rsqrt, variance + eps)
    return _Standardised(centred * scale, mean, variance, scale)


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
    return native_layer_norm(input, normalized_shape, weight, bias, eps)[0]


@op()
@in_float32
def native_layer_norm(input: Any, normalized_shape: Any, weight: Any, bias: Any, eps: float) -> Any:
    """A `native_` operator also returns what its gradient will need."""
    axes = _last_axes(input, normalized_shape)
    for each in (weight, bias):
        if each is not None and each.shape != input.shape[axes[0] :]:
            raise ValueError(f"a weight or bias of shape {each.shape} does not fit {input.shape}")
    result, mean, _, scale = _standardised(input, axes, eps)
    return _affine(result, weight, bias), mean, scale


@op()
@in_float32
def group_norm(
    input: Any,
    num_groups: int,
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
    cudnn_enabled: bool = True,
) -> Any:
    if input.ndim < 2 or input.shape[1] % num_groups:
        raise ValueError(f"the channels of {input.shape} do not make {num_groups} equal groups")
    groups = floating(input).reshape(
        len(input), num_groups, math.prod(input.shape[1:]) // num_groups
    )
    result = _standardised(groups, (2,), eps).result.reshape(input.shape)
    return _affine(result, per_channel(weight, input), per_channel(bias, input))


@op()
@in_float32
def rms_norm(input: Any, normalized_shape: Any, weight: Any = None, eps: Any = None) -> Any:
    square = np.mean(input * input, _last_axes(input, normalized_shape), keepdims=True)
    eps = float(np.finfo(input.dtype).eps) if eps is None else eps
    return _affine(input * numpy_call(functions.rsqrt, square + eps), weight, None)


@op("F.batch_norm")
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
    statistics = running_mean, running_var
    return native_batch_norm(input, weight, bias, *statistics, training, momentum, eps)[0]


@op()
def native_batch_norm(
    input: Any,
    weight: Any,
    bias: Any,
    running_mean: Any,
    running_var: Any,
    training: bool,
    momentum: float,
    eps: float,
) -> Any:
    if input.ndim < 2:
        raise ValueError(f"expected a batch with channels, not the shape {input.shape}")
    x = converted(floating(input), np.promote_types(input.dtype, np.float32))
    if training:
        result, *statistics = _standardised(x, (0, *range(2, x.ndim)), eps)
        mean, variance, scale = (each.reshape(-1) for each in statistics)
        count = x.size // x.shape[1]
        for running, now in ((running_mean, mean), (running_var, variance * count / (count - 1))):
            if running is not None:
                write_into(running, detached(running * (1 - momentum) + now * momentum))
    else:
        mean, variance = (
            per_channel(converted(v, x.dtype), x) for v in (running_mean, running_var)
        )
        result = (x - mean) / np.sqrt(variance + eps)
        mean, scale = (numpy_call(np.zeros, 0, x.dtype) for _ in range(2))
    result = _affine(result, per_channel(weight, x), per_channel(bias, x))
    return [converted(each, input.dtype) for each in (result, mean, scale)]


@op("batch_norm")
def batch_norm_in_atens_order(
    input: Any, weight: Any, bias: Any, mean: Any, var: Any, *rest: Any
) -> Any:
    return batch_norm(input, mean, var, weight, bias, *rest[:3])


@op()
@in_float32
def normalize(input: Any, p: Any = 2, dim: int = 1, eps: float = 1e-12) -> Any:
    return input / clamp(norm(input, p, dim, keepdim=True), min=eps)


@op("dropout", "feature_dropout")
def dropout(
    input: Any, p: float = 0.5, training: bool = True, inplace: bool = False, train: Any = None
) -> Any:
    if (training if train is None else train) and p != 0:
        raise ValueError("it is random in training, which is not supported; pass training=False")
    return input


@op("F.embedding")
def embedding(
    input: Any,
    weight: Any,
    padding_idx: Any = None,
    max_norm: Any = None,
    norm_type: Any = 2,
    scale_grad_by_freq: Any = False,
    sparse: Any = False,
) -> Any:
    if max_norm is not None or scale_grad_by_freq:
        raise ValueError("max_norm and scale_grad_by_freq are not supported")
    rows = np.take(weight, counted_from_start(input, len(weight)), 0)
    if padding_idx is None:
        return rows
    is_padding = as_tensor(input == padding_idx % len(weight))[..., None]
    return np.where(is_padding, detached(rows), rows)  # That row is never trained.


@op("embedding")
def embedding_in_atens_order(
    weight: Any,
    indices: Any,
    padding_idx: Any = -1,
    scale_grad_by_freq: Any = False,
    sparse: Any = False,
) -> Any:
    return embedding(
        indices, weight, padding_idx if padding_idx >= 0 else None, None, 2, scale_grad_by_freq
    )


@op()
def lstm_cell(input: Any, hx: Any, w_ih: Any, w_hh: Any, b_ih: Any = None, b_hh: Any = None) -> Any:
    hidden, cell = hx
    gates = linear(input, w_ih, b_ih) + linear(hidden, w_hh, b_hh)
    admit, forget, candidate, show = chunk(gates, 4, 1)
    cell = sigmoid(forget) * cell + sigmoid(admit) * np.tanh(candidate)
    return sigmoid(show) * np.tanh(cell), cell


@op()
def gru_cell(input: Any, hx: Any, w_ih: Any, w_hh: Any, b_ih: Any = None, b_hh: Any = None) -> Any:
    input_reset, input_keep, input_new = chunk(linear(input, w_ih, b_ih), 3, 1)
    hidden_reset, hidden_keep, hidden_new = chunk(linear(hx, w_hh, b_hh), 3, 1)
    new = np.tanh(input_new + sigmoid(input_reset + hidden_reset) * hidden_new)
    return new + sigmoid(input_keep + hidden_keep) * (hx - new)
