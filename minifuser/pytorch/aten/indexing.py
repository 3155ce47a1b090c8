"""Operators that read or write the elements that a key picks."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from minifuser.pytorch.aten.table import op
from minifuser.pytorch.aten.tensors import LONG, axis_of, converted, is_tensor, numpy_call
from minifuser.pytorch.aten.views import check_step


@op()
def index_select(input: Any, dim: int, index: Any) -> Any:
    return np.take(input, index.reshape(-1 if input.ndim else ()), dim)


@op()
def gather(input: Any, dim: int, index: Any, sparse_grad: bool = False) -> Any:
    axis = axis_of(dim, input.ndim)
    window = tuple(slice(None if at == axis else size) for at, size in enumerate(index.shape))
    return np.take_along_axis(input[window], index, axis)


@op()
def masked_select(input: Any, mask: Any) -> Any:
    return subscript(*np.broadcast_arrays(input, mask))


@op()
def nonzero(input: Any) -> Any:
    return np.argwhere(input)


@op()
def one_hot(input: Any, num_classes: int = -1) -> Any:
    count = input.max().item() + 1 if num_classes == -1 else num_classes
    return (input[..., None] == numpy_call(np.arange, count)).astype(LONG)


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
