"""Normalisation, attention, recurrent cells and the other layers of `torch.nn`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from minifuser.ops import functions
from minifuser.pytorch.aten.activations import sigmoid, softmax
from minifuser.pytorch.aten.pointwise import clamp
from minifuser.pytorch.aten.products import linear, matmul
from minifuser.pytorch.aten.reductions import norm
from minifuser.pytorch.aten.table import apply, op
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


def _standardised(x: Any, axes: tuple[int, ...], eps: float) -> Any:
    centred = x - np.mean(x, axes, keepdims=True)
    variance = np.mean(centred * centred, axes, keepdims=True)
    return centred * numpy_call(functions.rsqrt, variance + eps)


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
    return _affine(_standardised(input, _last_axes(input, normalized_shape), eps), weight, bias)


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
    groups = floating(input).reshape(len(input), num_groups, -1)
    result = _standardised(groups, (2,), eps).reshape(input.shape)
    return _affine(result, per_channel(weight, input), per_channel(bias, input))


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
    centred = input - per_channel(running_mean, input)
    deviation = np.sqrt(per_channel(running_var, input) + eps)
    return _affine(centred / deviation, per_channel(weight, input), per_channel(bias, input))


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
    rows = np.take(weight, input, 0)
    if padding_idx is None:
        return rows
    is_padding = as_tensor(input == padding_idx % len(weight))[..., None]
    return np.where(is_padding, apply("detach", rows), rows)  # That row is never trained.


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
@in_float32
def scaled_dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: Any = None,
    enable_gqa: bool = False,
) -> Any:
    if dropout_p or enable_gqa:
        raise ValueError("dropout_p and enable_gqa are not supported")
    scores = matmul(query, key.mT) * (1 / math.sqrt(query.shape[-1]) if scale is None else scale)
    if is_causal:
        rows, columns = (numpy_call(np.arange, size) for size in scores.shape[-2:])
        attn_mask = columns <= rows[:, None]
    if attn_mask is None:
        return matmul(softmax(scores, -1), value)
    scores = np.where(attn_mask, scores, -np.inf) if attn_mask.dtype == bool else scores + attn_mask
    sees_nothing = np.all(scores == -np.inf, -1, keepdims=True)  # Zeros there, and not NaN.
    return matmul(np.where(sees_nothing, 0, softmax(scores, -1)), value)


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
