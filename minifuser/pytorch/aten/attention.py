"""Attention, and the whole layers that PyTorch runs as one operator in inference.

All of them are written out as two products around a softmax. The fuser makes one kernel of that.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from minifuser.pytorch.aten.activations import gelu, relu, softmax
from minifuser.pytorch.aten.layers import layer_norm
from minifuser.pytorch.aten.products import linear, matmul
from minifuser.pytorch.aten.reductions import logsumexp
from minifuser.pytorch.aten.table import op
from minifuser.pytorch.aten.tensors import in_float32, numpy_call

_PADDING_MASK = 1  # The `mask_type` of one that has a row for each sequence of the batch.


def _scores(query: Any, key: Any, mask: Any, is_causal: bool, scale: Any) -> Any:
    scores = matmul(query, key.mT) * (1 / math.sqrt(query.shape[-1]) if scale is None else scale)
    if is_causal:
        rows, columns = (numpy_call(np.arange, size) for size in scores.shape[-2:])
        scores = np.where(columns <= rows[:, None], scores, -np.inf)
    if mask is None:
        return scores
    return np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask


def _attended(scores: Any, value: Any, mask: Any) -> Any:
    if mask is None:
        return matmul(softmax(scores, -1), value)
    sees_nothing = np.all(scores == -np.inf, -1, keepdims=True)  # Zeros there, and not NaN.
    return matmul(np.where(sees_nothing, 0, softmax(scores, -1)), value)


def _for_each_head(shared: Any, query: Any) -> Any:
    """In grouped-query attention, several heads of queries share one of keys and values."""
    repeats = query.shape[-3] // shared.shape[-3]
    return shared if repeats == 1 else np.repeat(shared, repeats, -3)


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
    if dropout_p:
        raise ValueError("dropout_p is not supported")
    if enable_gqa:
        key, value = _for_each_head(key, query), _for_each_head(value, query)
    return _attended(_scores(query, key, attn_mask, is_causal, scale), value, attn_mask)


@op("_scaled_dot_product_flash_attention_for_cpu")
@in_float32
def flash_attention(
    query: Any,
    key: Any,
    value: Any,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    attn_mask: Any = None,
    scale: Any = None,
) -> Any:
    """PyTorch's own backward operator rebuilds the softmax from the second result."""
    if dropout_p:
        raise ValueError("dropout_p is not supported")
    scores = _scores(query, _for_each_head(key, query), attn_mask, is_causal, scale)
    total = logsumexp(scores, -1)
    result = _attended(scores, _for_each_head(value, query), attn_mask)
    return result, np.where(total == -np.inf, 0, total)


@op("_native_multi_head_attention")
def multi_head_attention(
    query: Any,
    key: Any,
    value: Any,
    embed_dim: int,
    num_head: int,
    qkv_weight: Any,
    qkv_bias: Any,
    proj_weight: Any,
    proj_bias: Any,
    mask: Any = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> Any:
    """Here a mask says what to leave out, whatever its dtype."""
    if query is key is value:
        projected = np.split(linear(query, qkv_weight, qkv_bias), 3, -1)
    else:
        pieces = np.split(qkv_weight, 3), np.split(qkv_bias, 3)
        projected = [*map(linear, (query, key, value), *pieces)]
    q, k, v = (x.reshape(*x.shape[:2], num_head, -1).swapaxes(1, 2) for x in projected)
    if mask is not None:
        mask = (mask[:, None, None] if mask_type == _PADDING_MASK else mask) == 0
    weights = softmax(_scores(q, k, mask, False, None), -1)
    joined = matmul(weights, v).swapaxes(1, 2).reshape(query.shape)
    result = linear(joined, proj_weight, proj_bias)
    if not need_weights:
        return result, numpy_call(np.zeros, 0, query.dtype)
    return result, weights.mean(1) if average_attn_weights else weights


@op("_transformer_encoder_layer_fwd")
def encoder_layer(x: Any, width: int, heads: int, *settings: Any) -> Any:
    projections, (use_gelu, norm_first, eps) = settings[:4], settings[4:7]
    first_norm, second_norm, up, down = (settings[at : at + 2] for at in range(7, 15, 2))
    mask, mask_type = (*settings[15:], None, None)[:2]

    def attend(x: Any) -> Any:
        need_weights = average_weights = False
        given: Any = *projections, mask, need_weights, average_weights, mask_type
        return multi_head_attention(x, x, x, width, heads, *given)[0]

    def feed_forward(x: Any) -> Any:
        return linear((gelu if use_gelu else relu)(linear(x, *up)), *down)

    for block, (weight, bias) in ((attend, first_norm), (feed_forward, second_norm)):
        if norm_first:
            x = x + block(layer_norm(x, width, weight, bias, eps))
        else:
            x = layer_norm(x + block(x), width, weight, bias, eps)
    return x
