"""Indexing by arrays of integers, `take` and `take_along_axis`, in terms of the one op `gather`.

That op looks up along one axis, and broadcasts along the others. So each axis of the table is moved
to its place in the result, and the axes that are indexed become one:

With `x` of shape [5,9]:

    x[:, ids]               gather[axis=1](x as [5,9,1], ids as [1,2,3])     for `ids` of [2,3]
    x[rows, columns]        gather[axis=0](x as [45], rows * 9 + columns)
    x[np.arange(5), ids]    gather[axis=1](x, ids as [5,1])                  each row is itself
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
from minifuser.ops.layouts import broadcast_shape, is_reversed_or_broadcast, reshaped_type

Places = dict[int, int]  # From an axis of the table to one of the result.
Indices = dict[int, Tracer]  # From an axis of the table to its index, with the result's rank.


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
    if not parts or not _can_gather(x, [part for part in parts if isinstance(part, Tracer)]):
        return None
    # NumPy checks the key, and says how it would lay the result out.
    example = _example(x)[tuple(map(_example_part, parts))]
    table = x[tuple(map(_as_slice, parts))]
    if not table.size:
        return None
    shape, places, indices = _arrangement(table, parts)
    layout = TensorType.dense(x.dtype, shape, order(TensorType.of(example).axis_order))
    return _gathered(table, places, indices, layout) if indices else None


def _arrangement(table: Tracer, parts: list[Any]) -> tuple[Shape, Places, Indices]:
    """The result's shape, and for each axis of the sliced table, its place there or its index."""
    picks = [at for at, part in enumerate(parts) if isinstance(part, Tracer | int)]
    are_together = picks[-1] - picks[0] < len(picks)
    rest = next((at for at, part in enumerate(parts) if part is ...), len(parts))
    before, after = parts[:rest], parts[rest + 1 :]
    parts = [*before, *[slice(None)] * (table.ndim - len(before) - len(after)), *after]

    sliced = [axis for axis, part in enumerate(parts) if not isinstance(part, Tracer | int)]
    arrays = {axis: part for axis, part in enumerate(parts) if isinstance(part, Tracer)}
    picked = broadcast_shape(*(each.shape for each in arrays.values()))
    # The indices' axes stand where those do in the key. If a slice is between them, they go first.
    first = min(set(range(len(parts))).difference(sliced)) if are_together else 0
    shape = [table.shape[axis] for axis in sliced]
    shape[first:first] = picked
    places = {axis: at + len(picked) * (at >= first) for at, axis in enumerate(sliced)}
    indices = {}
    for axis, index in arrays.items():
        own = padded(index.shape, first + len(picked)) + (1,) * (len(sliced) - first)
        along = own.index(max(own), first)
        if _only_counts(index, table.shape[axis]) and along not in places.values():
            places[axis] = along
        else:
            indices[axis] = index.reshape(own)
    return (*shape,), places, indices


def _gathered(table: Tracer, places: Places, indices: Indices, layout: TensorType) -> Tracer | None:
    trace, rank = current_trace(), layout.rank
    axis = next((at for at in range(rank) if at not in places.values()), rank)  # Or a new one.
    extra = (1,) * (axis == rank)
    places = places | dict.fromkeys(indices, axis)
    shape = tuple(
        math.prod(table.shape[own] for own in places if places[own] == at)
        for at in range(rank + len(extra))
    )
    turned = trace.transpose(table.value, sorted(range(table.ndim), key=lambda x: places.get(x, 0)))
    if reshaped_type(turned.type, shape) is None:
        return None  # It would have to be copied first.
    flat = _flat_index([*indices.values()], [table.shape[own] for own in indices])
    operands = trace.reshape(turned, shape), trace.reshape(flat, flat.type.shape + extra)
    type = TensorType.make(layout.dtype, layout.shape + extra, layout.strides + extra)
    result = trace.emit("gather", *operands, axis=axis, type=type)
    return Tracer.new(trace.reshape(result, layout.shape))


def _flat_index(indices: list[Tracer], sizes: list[int]) -> Value:
    """One index into several axes that are taken as one. Each is checked against its own."""
    flat: Any = None
    for index, size in zip(indices, sizes, strict=True):
        _check(index, size)
        position: Any = Tracer.new(cast(index.value, np.int64))
        if sizes[1:]:
            count = Tracer.new(current_trace().emit("count", value=float(size), dtype="i64"))
            position = np.where(position < 0, position + count, position)
        flat = position if flat is None else flat * count + position
    return as_tracer(flat).value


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
    return (
        all(each.dtype.kind in "iu" and np.can_cast(each.dtype, np.int64) for each in indices)
        and all(each.size and each.ndim for each in arrays)
        and not any(is_reversed_or_broadcast(each.layout) for each in arrays)
        and not all(current_trace().is_constant(each.value) for each in arrays)
    )


def _as_slice(part: Any) -> Any:
    if type(part) is int:
        return slice(part, part + 1 or None)
    return slice(None) if isinstance(part, Tracer) else part


def _example(like: Tracer) -> Any:
    """Real zeros, at most two along each axis, with the axes in the same order in memory."""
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
        np.broadcast_to(0, size)[trace.evaluate(value)]  # Raises if one is out of range.
        return
    ends: list[Value] = [
        trace.emit(kind, value, axes=(*range(index.ndim),)) for kind in ("min", "max")
    ]
    trace.emit("check_index", *ends, size=size)
