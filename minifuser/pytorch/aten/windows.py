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
from minifuser.ir.types import Shape
from minifuser.pytorch.aten.products import check_same_dtype
from minifuser.pytorch.aten.table import op
from minifuser.pytorch.aten.tensors import floating, in_float32, numpy_call, per_channel, sizes_of

LARGEST_WINDOW = 10_000


class _Slide(NamedTuple):
    """Along one axis, a window shows every `gap`th of `span` elements, at every `step`th place."""

    span: int
    gap: int
    places: int
    step: int
    margins: tuple[int, int]  # The padding before and after.


def _for_each_axis(given: Any, count: int) -> tuple[int, ...]:
    sizes = sizes_of([given])
    return sizes * count if len(sizes) == 1 else sizes


def _slides(
    input: Any, window: Shape, stride: Any, padding: Any, dilation: Any, ceil_mode: bool = False
) -> list[_Slide]:
    """The window slides along the last axes. With no stride, it moves by its own size."""
    count, slides = len(window), []
    strides, gaps = _for_each_axis(stride or window, count), _for_each_axis(dilation, count)
    spans = [gap * (size - 1) + 1 for gap, size in zip(gaps, window, strict=True)]
    if padding == "same":
        if set(strides) != {1}:
            raise ValueError("padding='same' needs a stride of 1")
        margins = [((span - 1) // 2, span // 2) for span in spans]
    else:
        margins = [(n, n) for n in _for_each_axis(0 if padding == "valid" else padding, count)]
    for length, span, gap, step, (before, after) in zip(
        input.shape[-count:], spans, gaps, strides, margins, strict=True
    ):
        last = before + length + after - span
        # One more window may hang over the end, if it starts inside the array.
        if ceil_mode and last + (more := -last % step) < before + length:
            last, after = last + more, after + more
        if last < 0:
            raise ValueError(f"a window of {window} does not fit the shape {input.shape}")
        slides.append(_Slide(span, gap, last + 1, step, (before, after)))
    return slides


def _padded(input: Any, slides: list[_Slide], fill: float = 0) -> Any:
    widths = [(0, 0)] * (input.ndim - len(slides)) + [each.margins for each in slides]
    return np.pad(input, widths, constant_values=fill) if any(map(any, widths)) else input


def _pooling_slides(input: Any, kernel_size: Any, stride: Any, *settings: Any) -> list[_Slide]:
    window = _for_each_axis(kernel_size, 2)
    if math.prod(window) > LARGEST_WINDOW:
        raise ValueError(f"a window may have at most {LARGEST_WINDOW:,} elements")
    slides = _slides(input, window, stride, *settings)
    if any(2 * each.margins[0] > each.span for each in slides):
        raise ValueError(f"the padding may be at most half of the window, which is {window}")
    return slides


def _window_slices(padded: Any, slides: list[_Slide]) -> list[Any]:
    along_axes = [
        [slice(at, at + each.places, each.step) for at in range(0, each.span, each.gap)]
        for each in slides
    ]
    return [padded[(..., *key)] for key in product(*along_axes)]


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
    check_same_dtype(input, weight if bias is None else bias)
    if input.ndim != weight.ndim or input.shape[1] != weight.shape[1] * groups:
        raise ValueError(f"filters of shape {weight.shape} do not fit the shape {input.shape}")
    slides = _slides(input, weight.shape[2:], stride, padding, dilation)
    input = _padded(input, slides)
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
    slides = _pooling_slides(input, kernel_size, stride, padding, dilation, ceil_mode)
    least = -np.inf if input.dtype.kind == "f" else np.iinfo(input.dtype).min
    slices = _window_slices(_padded(input, slides, least), slides)
    largest = reduce(_first_larger, slices).copy()  # A window of one element would be a view.
    if not return_indices:
        return largest
    numbers = numpy_call(np.arange, math.prod(input.shape[-2:])).reshape(input.shape[-2:])
    indices: Any = -1
    for each, places in zip(
        slices, _window_slices(_padded(numbers, slides, -1), slides), strict=True
    ):
        # PyTorch names the first of equal elements, but the last NaN.
        indices = np.where(((each == largest) & (indices < 0)) | np.isnan(each), places, indices)
    return largest, indices


@op()
def max_pool2d_with_indices(input: Any, *settings: Any, **named: Any) -> Any:
    return max_pool2d(input, *settings, **named | {"return_indices": True})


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
    if divisor_override == 0:
        raise ValueError("the divisor cannot be 0")
    slides = _pooling_slides(floating(input), kernel_size, stride, padding, 1, ceil_mode)
    slices = _window_slices(_padded(input, slides), slides)
    total = reduce(np.add, slices)
    if divisor_override or (count_include_pad and not ceil_mode):
        return total / (divisor_override or len(slices))
    counts = []  # Of the elements under each window. What hangs over the padding never counts.
    for length, each in zip(input.shape[-2:], slides, strict=True):
        starts = numpy_call(np.arange, 0, each.places, each.step) - each.margins[0]
        margin = each.margins[0] * count_include_pad
        counts.append(np.minimum(starts + each.span, length + margin) - np.maximum(starts, -margin))
    return total / (counts[0][:, None] * counts[1]).astype(input.dtype)


@op("adaptive_avg_pool2d", "_adaptive_avg_pool2d")
def adaptive_avg_pool2d(input: Any, output_size: Any) -> Any:
    if input.ndim not in (3, 4):
        raise ValueError(f"expected 3 or 4 axes, not {input.ndim}")
    *outer, height, width = floating(input).shape
    wanted = output_size if isinstance(output_size, list | tuple) else [output_size] * 2
    rows, columns = (
        old if new is None else new for old, new in zip((height, width), wanted, strict=True)
    )
    if not (rows and columns) or height % rows or width % columns:
        raise ValueError(f"only a size that divides {height, width} is supported")
    return input.reshape(*outer, rows, height // rows, columns, width // columns).mean((-3, -1))
