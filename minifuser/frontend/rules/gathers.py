"""Indexing by arrays of integers, `take` and `take_along_axis`, in terms of the one op `gather`.

That op looks up along one axis, and broadcasts along the others. So each axis of the table is moved
to its place in the result, and the axes that are indexed become one:

    x[:, ids]               x is [5,9] and ids [2,3]     gather[axis=1](x as [5,9,1], ids as [1,2,3])
    x[rows, columns]        x is [5,9]                   gather[axis=0](x as [45], rows * 9 + columns)
    x[np.arange(5), ids]    each row is itself           gather[axis=1](x, ids as [5,1])
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from minifuser.frontend.operands import as_tracer, cast, depends_on_data, pinned, stand_ins
from minifuser.frontend.rules.registry import Data, rule
from minifuser.frontend.selection import Selection
from minifuser.frontend.trace import current_trace
from minifuser.frontend.tracer import Tracer
from minifuser.ir import TensorType, Value
from minifuser.ir.memory import allocate
from minifuser.ir.types import Shape, padded
from minifuser.ops.layouts import broadcast_shape, reshaped_type


@rule(np.take)
def take(a: Tracer, indices: Data, axis: int | None = None) -> Any:
    a, axis = (a.ravel(), 0) if axis is None else (a, normalize_axis_index(axis, max(a.ndim, 1)))
    result = index_by_arrays(a, (*[slice(None)] * axis, indices), order=sorted)
    return NotImplemented if result is None else result


@rule(np.take_along_axis)
def take_along_axis(arr: Tracer, indices: Tracer, axis: int | None) -> Any:
    arr, axis = (arr.ravel(), 0) if axis is None else (arr, normalize_axis_index(axis, arr.ndim))
    if not _can_gather(arr, [indices]) or indices.ndim != arr.ndim:
        return NotImplemented
    example = np.take_along_axis(_example(arr), _example(indices), axis)
    _check(indices, arr.shape[axis])
    others = (*arr.shape[:axis], 1, *arr.shape[axis + 1 :])
    shape = broadcast_shape(others, indices.shape)
    layout = TensorType.dense(arr.dtype, shape, TensorType.of(example).axis_order)
    places = cast(indices.value, np.int64)
    return Tracer.new(current_trace().emit("gather", arr.value, places, axis=axis, type=layout))


def index_by_arrays(
    x: Tracer, key: tuple[Any, ...], order: Callable[[Shape], Sequence[int]] = tuple
) -> Tracer | None:
    """`x[key]`, or None if that is for NumPy: the key has a mask, say, or something is empty."""
    parts = _parts(key)
    arrays = [part for part in parts or () if isinstance(part, Tracer)]
    if not parts or not _can_gather(x, arrays):
        return None
    # NumPy checks the key, and says how it would lay the result out.
    example = _example(x)[tuple(map(_example_part, parts))]
    # From here on, the table has one axis for each part.
    is_index = [isinstance(part, Tracer | int) for part in parts]
    table = x[tuple(slice(None) if isinstance(part, Tracer) else _as_slice(part) for part in parts)]
    if not table.size:
        return None
    together = all(is_index[is_index.index(True) : len(parts) - is_index[::-1].index(True)])
    if ... in [part for part in parts if not isinstance(part, Tracer)]:
        at = next(at for at, part in enumerate(parts) if part is ...)
        parts[at : at + 1] = [slice(None)] * (table.ndim - len(parts) + 1)
    parts += [slice(None)] * (table.ndim - len(parts))

    sliced = [axis for axis, part in enumerate(parts) if not isinstance(part, Tracer | int)]
    picked = broadcast_shape(*(each.shape for each in arrays))
    # The axes of the indices stand where those do in the key, unless a slice comes between them.
    first = next(at for at in range(len(parts)) if at not in sliced) if together else 0
    places = {axis: at + len(picked) * (at >= first) for at, axis in enumerate(sliced)}
    shape = [table.shape[axis] for axis in sliced]
    shape[first:first] = picked
    indices: dict[int, Tracer] = {}
    for axis, part in enumerate(parts):
        if isinstance(part, Tracer):
            own = padded(part.shape, len(picked))
            along = first + own.index(max(own))
            if _only_counts(part, table.shape[axis]) and along not in places.values():
                places[axis] = along
            else:
                indices[axis] = part.reshape(
                    padded(own + (1,) * (len(shape) - first - len(own)), len(shape))
                )
    layout = TensorType.dense(x.dtype, (*shape,), order(TensorType.of(example).axis_order))
    return _gathered(table, places, indices, layout) if indices else None


def _gathered(
    table: Tracer, places: dict[int, int], indices: dict[int, Tracer], layout: TensorType
) -> Tracer | None:
    """`places` says which axis of the result each axis of the table is, unless it has an index."""
    trace, rank = current_trace(), layout.rank
    axis = next((at for at in range(rank) if at not in places.values()), rank)  # Or a new one.
    places = places | dict.fromkeys(indices, axis)
    sizes = [table.shape[own] for own in indices]
    shape = [
        math.prod(table.shape[own] for own in places if places[own] == at)
        for at in range(max(rank, axis + 1))
    ]
    turned = trace.transpose(table.value, sorted(range(table.ndim), key=lambda x: places.get(x, 0)))
    if reshaped_type(turned.type, (*shape,)) is None:
        return None  # It would have to be copied first.
    for index, size in zip(indices.values(), sizes, strict=True):
        _check(index, size)
    flat: Any = None
    for index, size in zip(indices.values(), sizes, strict=True):
        position: Any = Tracer.new(cast(index.value, np.int64))
        if sizes[1:]:
            count = Tracer.new(trace.emit("count", value=float(size), dtype="i64"))
            position = np.where(position < 0, position + count, position)
            position = position if flat is None else flat * count + position
        flat = position
    extra = (1,) * (axis == rank)
    wider = TensorType.dense(
        layout.dtype, layout.shape + extra, [*layout.axis_order, *[rank] * len(extra)]
    )
    operands = trace.reshape(turned, (*shape,)), trace.reshape(flat.value, flat.shape + extra)
    return Tracer.new(
        trace.reshape(trace.emit("gather", *operands, axis=axis, type=wider), layout.shape)
    )


def _parts(key: tuple[Any, ...]) -> list[Any] | None:
    """Each is an array, an int, a slice, None or `...`."""
    parts = []
    for part in key:
        if isinstance(part, list | range) or (isinstance(part, np.ndarray) and part.ndim):
            part = as_tracer(part)
        elif depends_on_data(part) or isinstance(part, bool | np.bool | np.ndarray | tuple):
            return None
        elif stand_ins(part) or isinstance(part, np.integer):
            part = pinned(part, "an index")
        parts.append(
            int(part) if type(part) is not Tracer and isinstance(part, np.integer) else part
        )
    return parts


def _can_gather(x: Tracer, indices: Sequence[Tracer]) -> bool:
    if not indices or any(type(each) is Selection for each in indices):
        return False
    arrays = [x, *indices]
    # NumPy lays its result out after a reversed or broadcast operand in ways of its own.
    axes = (axis for each in arrays for axis in zip(each.shape, each.layout.strides, strict=True))
    return (
        all(each.dtype.kind in "iu" and np.can_cast(each.dtype, np.int64) for each in indices)
        and all(each.size and each.ndim for each in arrays)
        and all(step > 0 or size == 1 for size, step in axes)
        and not all(current_trace().is_constant(each.value) for each in arrays)
    )


def _as_slice(part: Any) -> Any:
    return slice(part, part + 1 or None) if type(part) is int else part


def _example(like: Tracer) -> Any:
    shape = tuple(min(size, 2) for size in like.shape)
    array = allocate(TensorType.dense(like.dtype, shape, like.layout.axis_order))
    array[...] = 0
    return array


def _example_part(part: Any) -> Any:
    if isinstance(part, Tracer):
        return _example(part)
    if isinstance(part, slice):
        return slice(None, None, -1 if (part.step or 1) < 0 else 1)
    return 0 if type(part) is int else part


def _only_counts(index: Tracer, size: int) -> bool:
    """Whether it is `np.arange(size)`, along one of its axes."""
    trace = current_trace()
    if not trace.is_constant(index.value) or not index.size == max(index.shape) == size:
        return False
    return np.array_equal(np.ravel(trace.evaluate(index.value)), np.arange(size))


def _check(index: Tracer, size: int) -> None:
    trace, value = current_trace(), index.value
    if trace.is_constant(value):
        np.broadcast_to(0, size)[trace.evaluate(value)]
        return
    ends: list[Value] = [
        trace.emit(kind, value, axes=(*range(index.ndim),)) for kind in ("min", "max")
    ]
    trace.emit("check_index", *ends, size=size)
