"""Operators that read or write the elements that a key picks."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from minifuser.frontend.trace import is_tracing
from minifuser.pytorch.aten.aliasing import check_write
from minifuser.pytorch.aten.table import op
from minifuser.pytorch.aten.tensors import (
    LONG,
    as_tensor,
    axis_of,
    converted,
    is_tensor,
    numpy_call,
)
from minifuser.pytorch.aten.views import check_step


def counted_from_start(index: Any, size: int) -> Any:
    """These operators, unlike `x[index]`, take no negative index.

    A kernel cannot raise, so one is moved past the end, where the look-up's own check finds it.
    The call then runs again on plain arrays, which gives the error below.
    """
    if index.dtype not in (np.int32, np.int64):
        raise TypeError(f"indices must be int32 or int64, not {index.dtype}")
    if not is_tracing() and (wrong := index[(index < 0) | (index >= size)]).size:
        raise IndexError(f"index {wrong[0]} is out of bounds for an axis with size {size}")
    return np.where(index < 0, size, index)


@op()
def index_select(input: Any, dim: int, index: Any) -> Any:
    if index.ndim > 1:
        raise ValueError(f"the index must be a vector, not of shape {index.shape}")
    table, axis = np.atleast_1d(input), axis_of(dim, input.ndim)
    picked = np.take(table, counted_from_start(index.reshape(-1), table.shape[axis]), axis)
    return picked if input.ndim else picked.reshape(())


@op()
def gather(input: Any, dim: int, index: Any, sparse_grad: bool = False) -> Any:
    if not index.size:
        return np.zeros_like(index, input.dtype)
    table, places, axis = np.atleast_1d(input), np.atleast_1d(index), axis_of(dim, input.ndim)
    sizes = enumerate(zip(places.shape, table.shape, strict=False))
    if places.ndim != table.ndim or any(n > most and at != axis for at, (n, most) in sizes):
        raise ValueError(f"an index of shape {index.shape} does not fit the shape {input.shape}")
    window = tuple(slice(None if at == axis else size) for at, size in enumerate(places.shape))
    picked = np.take_along_axis(table[window], counted_from_start(places, table.shape[axis]), axis)
    return picked if index.ndim else picked.reshape(())


@op()
def masked_select(input: Any, mask: Any) -> Any:
    return subscript(*np.broadcast_arrays(input, mask))


@op()
def nonzero(input: Any, as_tuple: bool = False) -> Any:
    return np.nonzero(np.atleast_1d(input)) if as_tuple else np.argwhere(input)


@op()
def one_hot(input: Any, num_classes: int = -1) -> Any:
    count = input.max().item() + 1 if num_classes == -1 else num_classes
    if input.dtype != LONG:
        raise TypeError(f"the classes must be int64, not {input.dtype}")
    classes = numpy_call(np.arange, count)
    checked = as_tensor(np.take(classes, counted_from_start(input, len(classes))))
    return (checked[..., None] == classes).astype(LONG)


def _split_key(key: Any) -> tuple[tuple[Any, ...], tuple[Any, ...] | None]:
    """PyTorch applies integers and slices first, and then any tensors to what is left."""
    basic: list[Any] = []
    advanced: list[Any] = []
    has_tensors = False
    for item in key if isinstance(key, tuple) else (key,):
        if is_tensor(item) and item.dtype == np.uint8:  # The masks of early PyTorch.
            item = item != 0
        if is_tensor(item) or isinstance(item, list):
            basic += [slice(None)] * _axes_taken_by(item)
            advanced.append(item)
            has_tensors = True
        else:
            check_step(item.step if isinstance(item, slice) else None)
            basic.append(item)
            if not isinstance(item, int):
                advanced.append(item if item is ... else slice(None))
    if not any(item is ... for item in basic):
        basic.append(...)  # So that one element is still a view.
    return tuple(basic), tuple(advanced) if has_tensors else None


def _axes_taken_by(index: Any) -> int:
    return len(index.shape) if is_tensor(index) and index.dtype == bool else 1


@op("__getitem__")
def subscript(input: Any, key: Any) -> Any:
    basic, advanced = _split_key(key)
    view = input[basic]
    return view if advanced is None else numpy_call(operator.getitem, view, advanced)


@op("_set_item")
def assign(input: Any, key: Any, values: Any) -> Any:
    basic, advanced = _split_key(key)
    check_write(input)
    input[basic][advanced or ...] = converted(values, input.dtype)
    return input


def _key_of(indices: Any) -> tuple[Any, ...]:
    return tuple(slice(None) if each is None else each for each in indices)


@op()
def index(input: Any, indices: Any) -> Any:
    return subscript(input, _key_of(indices))


@op()
def index_put(input: Any, indices: Any, values: Any, accumulate: bool = False) -> Any:
    if accumulate:
        raise ValueError("accumulate=True is not supported")
    return assign(input.copy(), _key_of(indices), values)
