"""Functions that put slices side by side. They are all concatenations."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from minifuser.frontend.operands import as_tracer, cast, is_python_number, supported
from minifuser.frontend.rules.creation import filled
from minifuser.frontend.rules.registry import Data, rule
from minifuser.frontend.rules.views import along
from minifuser.frontend.trace import current_trace
from minifuser.frontend.tracer import Tracer
from minifuser.ir import TensorType


def _pieces(arrays: Any) -> list[Any]:
    if not hasattr(arrays, "__getitem__"):
        raise TypeError("the arrays to join must be given as a list or a tuple")
    return [as_tracer(array) for array in arrays]


@rule(np.concatenate)
def concatenate(arrays: Data, /, axis: int | None = 0, *, dtype: Any = None) -> Any:
    pieces = _pieces(arrays)
    if not pieces or (axis is None and any(map(is_python_number, arrays))):
        return NotImplemented
    if axis is None:
        pieces, axis = [piece.ravel() for piece in pieces], 0
    dtypes = [piece.dtype for piece in pieces]
    dtype = supported(np.result_type(*dtypes) if dtype is None else dtype)
    if not all(np.can_cast(each, dtype, "same_kind") for each in dtypes):
        return NotImplemented
    values = [cast(piece.value, dtype) for piece in pieces]
    return Tracer.new(
        current_trace().concatenate(values, normalize_axis_index(axis, pieces[0].ndim))
    )


@rule(np.stack)
def stack(arrays: Data, axis: int = 0, *, dtype: Any = None) -> Any:
    pieces = _pieces(arrays)
    if len({piece.shape for piece in pieces}) != 1:
        raise ValueError("all input arrays must have the same shape")
    return concatenate([np.expand_dims(piece, axis) for piece in pieces], axis, dtype=dtype)


@rule(np.hstack)
def hstack(tup: Data, *, dtype: Any = None) -> Any:
    pieces = [np.atleast_1d(piece) for piece in _pieces(tup)]
    return concatenate(pieces, 0 if pieces and pieces[0].ndim == 1 else 1, dtype=dtype)


@rule(np.vstack)
def vstack(tup: Data, *, dtype: Any = None) -> Any:
    return concatenate([np.atleast_2d(piece) for piece in _pieces(tup)], 0, dtype=dtype)


@rule(np.dstack)
def dstack(tup: Data) -> Any:
    return concatenate([np.atleast_3d(piece) for piece in _pieces(tup)], 2)


@rule(np.column_stack)
def column_stack(tup: Data) -> Any:
    return concatenate([p.reshape(p.size, 1) if p.ndim < 2 else p for p in _pieces(tup)], 1)


@rule(np.append)
def append(arr: Tracer, values: Tracer, axis: int | None = None) -> Any:
    return concatenate([arr, values], axis)


@rule(np.roll)
def roll(a: Tracer, shift: Any, axis: Any = None) -> Any:
    if axis is None:
        return roll(a.ravel(), shift, 0).reshape(a.shape)
    axes = normalize_axis_tuple(axis, a.ndim, allow_duplicate=True)
    if np.ndim(shift) > 1:
        return NotImplemented
    shifts = [0] * a.ndim
    for by, each in np.broadcast(shift, axes):
        shifts[each] += int(by)
    result: Any = a
    for each, (by, size) in enumerate(zip(shifts, a.shape, strict=True)):
        if size and (cut := -by % size):
            halves = result[along(each, slice(cut, None))], result[along(each, slice(cut))]
            result = _joined(halves, each, a.layout.axis_order)
    return np.copy(a) if result is a else result


@rule(np.pad)
def pad(array: Tracer, pad_width: Any, mode: Any = "constant", *, constant_values: Data = 0) -> Any:
    widths = np.asarray(pad_width)
    is_simple = mode == "constant" and widths.dtype.kind == "i" and not np.ndim(constant_values)
    if not is_simple or not array.ndim or np.any(widths < 0):
        return NotImplemented
    is_fortran = not array.layout.is_contiguous and array.T.layout.is_contiguous
    order = tuple(range(array.ndim))[:: -1 if is_fortran else 1]
    result: Any = array
    for axis, sides in reversed(list(enumerate(np.broadcast_to(widths, (array.ndim, 2)).tolist()))):
        shapes = [(*result.shape[:axis], width, *result.shape[axis + 1 :]) for width in sides]
        before, after = (filled(TensorType.make(array.dtype, s), constant_values) for s in shapes)
        result = _joined([before, result, after], axis, order)
    return result


def _joined(pieces: Any, axis: int, axis_order: tuple[int, ...]) -> Tracer:
    """A concatenation with its axes in this order in memory, whatever the pieces'."""
    shape = list(pieces[0].shape)
    shape[axis] = sum(piece.shape[axis] for piece in pieces)
    layout = TensorType.dense(pieces[0].dtype, tuple(shape), axis_order)
    values = (piece.value for piece in pieces)
    return Tracer.new(current_trace().emit("concatenate", *values, axis=axis, type=layout))


@rule(np.diff)
def diff(a: Tracer, n: int = 1, axis: int = -1, prepend: Data = None, append: Data = None) -> Any:
    if n <= 0 or not a.ndim:
        return a if n == 0 else NotImplemented
    axis = normalize_axis_index(axis, a.ndim)
    edge = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
    pieces = _pieces([each for each in (prepend, a, append) if each is not None])
    pieces = [piece if piece.ndim else np.broadcast_to(piece, edge) for piece in pieces]
    result = concatenate(pieces, axis) if len(pieces) > 1 else a
    subtract = np.not_equal if result.dtype == bool else np.subtract
    for _ in range(n):
        result = subtract(result[along(axis, slice(1, None))], result[along(axis, slice(-1))])
    return result
