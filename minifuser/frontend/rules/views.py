"""Functions that return views. NumPy checks the arguments, on a dummy, and gives the new shape."""

from __future__ import annotations

from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from minifuser.frontend.operands import as_tracer, dummy
from minifuser.frontend.rules.registry import Data, rule
from minifuser.frontend.trace import current_trace
from minifuser.frontend.tracer import Tracer
from minifuser.ir.types import Shape
from minifuser.ops.layouts import broadcast_shape, reshaped_type
from minifuser.ops.views import broadcasting, reshaping, transposing, windowing


def along(axis: int, index: Any) -> tuple[Any, ...]:
    """The key that indexes one axis."""
    return (*[slice(None)] * axis, index, ...)


def reshaped(a: Tracer, shape: Shape) -> Tracer:
    """A view if the strides allow, and otherwise a copy."""
    source = a if reshaped_type(a.layout, shape) else a.copy()
    return source.viewed(reshaping(shape))


@rule(np.reshape)
def reshape(a: Tracer, /, shape: Any, order: str = "C") -> Any:
    shape = dummy(a).reshape(shape).shape
    if order == "F":
        return reshaped(a.T, shape[::-1]).T
    return reshaped(a, shape) if order == "C" else NotImplemented


@rule(np.ravel)
def ravel(a: Tracer, order: str = "C") -> Any:
    if order not in ("C", "F"):
        return NotImplemented
    a = a.T if order == "F" else a
    return reshaped(a if a.layout.is_contiguous else a.copy(), (a.size,))


def _changes_unit_axes(function: Any) -> None:
    @rule(function)
    def record(a: Tracer, *args: Any, **kwargs: Any) -> Any:
        before = dummy(a)
        after = function(before, *args, **kwargs)
        return a if after is before else reshaped(a, after.shape)


def _adds_unit_axes(function: Any) -> None:
    @rule(function)
    def record(*arrays: Data) -> Any:
        results = [reshaped_to(function(dummy(a)).shape, a) for a in map(as_tracer, arrays)]
        return results[0] if len(results) == 1 else tuple(results)

    def reshaped_to(shape: Shape, a: Tracer) -> Tracer:
        return a if shape == a.shape else reshaped(a, shape)


def _permutes_axes(function: Any) -> None:
    @rule(function)
    def record(a: Tracer, *args: Any, **kwargs: Any) -> Any:
        # Each axis has its own number as its stride, so the strides show where the axes went.
        labelled: Any = np.ndarray((1,) * a.ndim, np.uint8, bytes(1), strides=tuple(range(a.ndim)))
        return a.viewed(transposing(function(labelled, *args, **kwargs).strides))


_function: Any
for _function in (np.squeeze, np.expand_dims):
    _changes_unit_axes(_function)
for _function in (np.atleast_1d, np.atleast_2d, np.atleast_3d):
    _adds_unit_axes(_function)
for _function in (np.transpose, np.matrix_transpose, np.swapaxes, np.moveaxis, np.rollaxis):
    _permutes_axes(_function)


@rule(np.flip)
def flip(m: Tracer, axis: Any = None) -> Any:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if each in axes else 1) for each in range(m.ndim))]


@rule(np.flipud)
def flipud(m: Tracer) -> Any:
    return flip(m, 0)


@rule(np.fliplr)
def fliplr(m: Tracer) -> Any:
    return flip(m, 1)


@rule(np.broadcast_to)
def broadcast_to(array: Tracer, shape: Any) -> Any:
    array = Tracer.new(array.value) if array.is_scalar else array
    return array.viewed(broadcasting(np.broadcast_to(dummy(array), shape).shape))


@rule(np.broadcast_arrays)
def broadcast_arrays(*args: Data) -> Any:
    arrays = [current_trace().call(np.asarray, as_tracer(each)) for each in args]
    shape = broadcast_shape(*(array.shape for array in arrays))
    return tuple(each if each.shape == shape else broadcast_to(each, shape) for each in arrays)


@rule(sliding_window_view)
def window(
    x: Tracer, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> Any:
    if writeable or not x.ndim:
        return NotImplemented
    sizes = sliding_window_view(dummy(x), window_shape, axis).shape[x.ndim :]
    given = range(x.ndim) if axis is None else axis
    axes = normalize_axis_tuple(given, x.ndim, allow_duplicate=True)
    return x.viewed(windowing(axes, sizes)) if axes else NotImplemented


@rule(np.array_split)
def array_split(ary: Tracer, indices_or_sections: Any, axis: int = 0) -> Any:
    axis = normalize_axis_index(axis, ary.ndim)
    pieces = np.array_split(dummy(ary), indices_or_sections, axis)
    if np.ndim(indices_or_sections):
        bounds = [0, *indices_or_sections, ary.shape[axis]]
    else:
        bounds = list(accumulate((piece.shape[axis] for piece in pieces), initial=0))
    return [ary[along(axis, slice(start, stop))] for start, stop in pairwise(bounds)]


@rule(np.split)
def split(ary: Tracer, indices_or_sections: Any, axis: int = 0) -> Any:
    np.split(dummy(ary), indices_or_sections, axis)  # Raises if the pieces would be uneven.
    return array_split(ary, indices_or_sections, axis)


@rule(np.hsplit)
def hsplit(ary: Tracer, indices_or_sections: Any) -> Any:
    return split(ary, indices_or_sections, axis=1 if ary.ndim > 1 else 0)


@rule(np.vsplit)
def vsplit(ary: Tracer, indices_or_sections: Any) -> Any:
    return split(ary, indices_or_sections) if ary.ndim >= 2 else NotImplemented


@rule(np.unstack)
def unstack(x: Tracer, /, *, axis: int = 0) -> Any:
    return tuple(current_trace().call(np.moveaxis, x, axis, 0))
