"""Arrays as stretches of memory: allocate one in a given layout, and find what one spans."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from minifuser.ir.types import Array, TensorType

# Telling whether two strided arrays share an element is NP-hard. Past this effort, assume so.
OVERLAP_EFFORT: Any = 10_000


@dataclass(frozen=True)
class Extent:
    """Where an array's elements lie, in bytes from its first. Some may lie before it."""

    low: int
    high: int

    @staticmethod
    def of(type: TensorType) -> Extent:
        if not type.size:
            return Extent(0, 0)
        reaches = [(size - 1) * step for size, step in zip(type.shape, type.strides, strict=True)]
        low, high = sum(min(each, 0) for each in reaches), sum(max(each, 0) for each in reaches)
        return Extent(low * type.dtype.itemsize, (high + 1) * type.dtype.itemsize)


def allocate(type: TensorType) -> Array:
    """An array with exactly these strides, not yet filled."""
    if type.is_contiguous:
        return np.empty(type.shape, type.dtype)
    if type.is_dense:
        return np.ndarray(type.shape, type.dtype, strides=type.byte_strides)
    extent = Extent.of(type)
    memory = np.empty(extent.high - extent.low, np.uint8)
    return np.ndarray(type.shape, type.dtype, memory, -extent.low, type.byte_strides)


def allocator(type: TensorType) -> Callable[[], Array]:
    """`allocate` for one type, with no Python in the way where that is possible."""
    return (
        partial(np.empty, type.shape, type.dtype) if type.is_contiguous else partial(allocate, type)
    )


def copy_in_layout(array: Array, type: TensorType) -> Array:
    result = allocate(type)
    result[...] = array
    return result


def is_unaligned(item: Any) -> bool:
    return isinstance(item, np.ndarray) and not item.flags.aligned


def aligned(item: Any) -> Any:
    """Copy it if it is not aligned, as a kernel needs. An array that Dask has sent may not be."""
    return copy_in_layout(item, TensorType.of(item)) if is_unaligned(item) else item


def reinterpreted(array: Array, type: TensorType) -> Array:
    """The memory of one dense array, as another of the same size."""
    if type.describes(array):
        return array
    return np.ndarray(type.shape, type.dtype, array.ravel("K"), strides=type.byte_strides)


def may_overlap(offset: int, type: TensorType, other_offset: int, other: TensorType) -> bool:
    """Whether two views of one array, which start this many elements in, may share an element."""

    def phantom(offset: int, type: TensorType) -> Array:
        # NumPy compares only addresses here, so there need be no memory at them.
        return as_strided(raw_bytes(1 + offset, 2 + offset), type.shape, type.strides)

    one, two = phantom(offset, type), phantom(other_offset, other)
    return bool(np.may_share_memory(one, two, OVERLAP_EFFORT))


def is_device_array(item: Any) -> bool:
    """If nobody has imported pyopencl's arrays, none can exist."""
    return isinstance(item, getattr(sys.modules.get("pyopencl.array"), "Array", ()))


def has_device_arrays(items: Iterable[Any]) -> bool:
    return "pyopencl.array" in sys.modules and any(map(is_device_array, items))


def is_array(item: Any) -> bool:
    """On the host or on a device. A NumPy scalar is not one."""
    return isinstance(item, np.ndarray) or is_device_array(item)


def address(array: Array) -> int:
    first: int = array.__array_interface__["data"][0]
    return first


def raw_bytes(start: int, stop: int) -> Array:
    """The memory between two addresses. The caller keeps the arrays that own it alive."""
    interface = {"data": (start, False), "shape": (stop - start,), "typestr": "|u1", "version": 3}
    return np.asarray(SimpleNamespace(__array_interface__=interface))
