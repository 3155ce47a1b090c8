"""Convolution and pooling.

Each element of a sliding window is one strided slice of the whole input. Pooling combines those
slices elementwise. A convolution is one product, which reads the windows where they lie.
"""

from __future__ import annotations

import math
from functools import reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from minifuser.frontend.slopes import differentiated_as
from minifuser.pytorch.aten.products import check_same_dtype
from minifuser.pytorch.aten.table import op
from minifuser.pytorch.aten.tensors import floating, in_float32, per_channel, sizes_of

LARGEST_WINDOW = 10_000


class _Slide(NamedTuple):
    """Along one axis, a window shows every `gap`th of `span` elements, at every `step`th place."""

    span: int
    gap: int
    places: int
    step: int


def _for_each_axis(given: Any, count: int) -> tuple[int, ...]:
    if isinstance(given, str):
        raise ValueError(f"give the padding as numbers, not as {given!r}")
    sizes = sizes_of([given])
    return sizes * count if len(sizes) == 1 else sizes


def _padded(
    input: Any, window: tuple[int, ...], stride: Any, padding: Any, dilation: Any, fill: float = 0
) -> tuple[Any, list[_Slide]]:
    """The window slides along the last axes. With no stride, it moves by its own size."""
    count = len(window)
    strides, margins, gaps = (
        _for_each_axis(each, count) for each in (stride or window, padding, dilation)
    )
    if any(margins):
        widths = [(0, 0)] * (input.ndim - count) + [(margin, margin) for margin in margins]
        input = np.pad(input, widths, constant_values=fill)
    slides = []
    for length, size, step, gap in zip(input.shape[-count:], window, strides, gaps, strict=True):
        span = gap * (size - 1) + 1
        if span > length:
            raise ValueError(f"a window of {window} does not fit the shape {input.shape}")
        slides.append(_Slide(span, gap, length - span + 1, step))
    return input, slides


def _window_slices(input: Any, window: tuple[int, ...], *settings: Any) -> list[Any]:
    if math.prod(window) > LARGEST_WINDOW:
        raise ValueError(f"a window may have at most {LARGEST_WINDOW:,} elements")
    input, slides = _padded(input, window, *settings)
    along_axes = [
        [slice(at, at + each.places, each.step) for at in range(0, each.span, each.gap)]
        for each in slides
    ]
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
    check_same_dtype(input, weight)
    if input.ndim != weight.ndim or input.shape[1] != weight.shape[1] * groups:
        raise ValueError(f"filters of shape {weight.shape} do not fit the shape {input.shape}")
    input, slides = _padded(input, weight.shape[2:], stride, padding, dilation)
    steps = [*(each.step for each in slides), *(each.gap for each in slides)]
    spans, axes = [each.span for each in slides], tuple(range(2, input.ndim))
    windows: Any = sliding_window_view(input, spans, axes)
    windows = windows[(..., *(slice(None, None, step) for step in steps))]
    places, offsets, g = "xyz"[: len(slides)], "ijk"[: len(slides)], "g" * (groups > 1)
    shape = (len(input), len(weight), *windows.shape[2 : input.ndim])
    if groups > 1:  # Each group of filters sees only its own channels.
        windows = windows.reshape(len(input), groups, weight.shape[1], *windows.shape[2:])
        weight = weight.reshape(groups, len(weight) // groups, *weight.shape[1:])
    subscripts = f"{g}oc{offsets},n{g}c{places}{offsets}->n{g}o{places}"
    result = np.einsum(subscripts, weight, windows, optimize=True, order="C").reshape(shape)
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
    return reduce(_first_larger, slices).copy()  # A window of one element would be a view.


def _first_larger(best: Any, other: Any) -> Any:
    """Of equal elements in a window, the first gets all of the gradient."""
    return differentiated_as(
        np.maximum(best, other), lambda: np.where((other > best) | np.isnan(other), other, best)
    )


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
