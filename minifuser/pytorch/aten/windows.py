"""Convolution and pooling.

Each element of a sliding window is one strided slice of the whole input. Pooling combines those
slices elementwise. A convolution stacks them, and is then one matrix product.
"""

from __future__ import annotations

import math
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from minifuser.pytorch.aten.products import matmul
from minifuser.pytorch.aten.table import op
from minifuser.pytorch.aten.tensors import floating, in_float32, per_channel, sizes_of

LARGEST_WINDOW = 10_000


def _for_each_axis(given: Any, count: int) -> tuple[int, ...]:
    if isinstance(given, str):
        raise ValueError(f"give the padding as numbers, not as {given!r}")
    sizes = sizes_of([given])
    return sizes * count if len(sizes) == 1 else sizes


def _window_slices(
    input: Any, window: tuple[int, ...], stride: Any, padding: Any, dilation: Any, fill: float = 0
) -> list[Any]:
    """The window slides along the last axes. With no stride, it moves by its own size."""
    count = len(window)
    strides, margins, gaps = (
        _for_each_axis(each, count) for each in (stride or window, padding, dilation)
    )
    if math.prod(window) > LARGEST_WINDOW:
        raise ValueError(f"a window may have at most {LARGEST_WINDOW:,} elements")
    if any(margins):
        widths = [(0, 0)] * (input.ndim - count) + [(margin, margin) for margin in margins]
        input = np.pad(input, widths, constant_values=fill)
    along_axes = []
    for length, size, step, gap in zip(input.shape[-count:], window, strides, gaps, strict=True):
        room = length - gap * (size - 1)
        if room < 1:
            raise ValueError(f"a window of {window} does not fit the shape {input.shape}")
        along_axes.append([slice(at * gap, at * gap + room, step) for at in range(size)])
    return [input[(..., *key)] for key in product(*along_axes)]


@op("conv1d", "conv2d")
def convolve(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Any:
    if input.ndim == weight.ndim - 1:  # One sample, with no axis for the batch.
        return convolve(input[None], weight, bias, stride, padding, dilation, groups)[0]
    slices = _window_slices(input, weight.shape[2:], stride, padding, dilation)
    places = slices[0].shape[2:]
    patches = np.stack(slices, 2).reshape(len(input), groups, -1, math.prod(places))
    filters = weight.reshape(groups, len(weight) // groups, -1)
    result = matmul(filters, patches).reshape(len(input), len(weight), *places)
    return result if bias is None else result + per_channel(bias, result)


@op("convolution", "_convolution")
def convolution(input: Any, weight: Any, bias: Any, *settings: Any) -> Any:
    """What tracing records for a convolution of any kind."""
    stride, padding, dilation, is_transposed, _, groups, *_ = settings
    if is_transposed:
        raise ValueError("a transposed convolution is not supported")
    return convolve(input, weight, bias, stride, padding, dilation, groups)


@op()
def max_pool2d(
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    if ceil_mode or return_indices:
        raise ValueError("ceil_mode and return_indices are not supported")
    window = _for_each_axis(kernel_size, 2)
    slices = _window_slices(floating(input), window, stride, padding, dilation, -np.inf)
    return reduce(np.maximum, slices).copy()  # A window of one element would be a view.


@op()
@in_float32
def avg_pool2d(
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: Any = None,
) -> Any:
    if ceil_mode or not count_include_pad:
        raise ValueError("ceil_mode and count_include_pad=False are not supported")
    slices = _window_slices(floating(input), _for_each_axis(kernel_size, 2), stride, padding, 1)
    return reduce(np.add, slices) / (divisor_override or len(slices))


@op()
def adaptive_avg_pool2d(input: Any, output_size: Any) -> Any:
    *outer, height, width = floating(input).shape
    rows, columns = _for_each_axis(output_size, 2)
    if height % rows or width % columns:
        raise ValueError(f"only a size that divides {height, width} is supported")
    return input.reshape(*outer, rows, height // rows, columns, width // columns).mean((-3, -1))
