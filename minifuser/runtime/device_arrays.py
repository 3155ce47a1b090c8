"""Between NumPy's arrays and `pyopencl.array.Array`s, whatever their strides.

pyopencl's own copies need contiguous arrays. These copy the stretch of memory that an array spans.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from minifuser.ir import TensorType
from minifuser.ir.memory import Extent, address, allocate, is_device_array, raw_bytes
from minifuser.ir.types import Array
from minifuser.runtime.driver import opencl


class Place(NamedTuple):
    """Where an array is on a device. Its type says the rest."""

    buffer: Any  # None for an empty array.
    offset: int  # Of its first element, in bytes.


def place_of(array: Any) -> Place:
    return Place(array.base_data, array.offset)


def device_array(like: Any, place: Place, type: TensorType) -> Any:
    """An array with the queue and the allocator of `like`."""
    return importlib.import_module("pyopencl.array").Array(
        like.queue or like.context,
        type.shape,
        type.dtype,
        allocator=like.allocator,
        data=place.buffer,
        offset=place.offset,
        strides=None if type.is_contiguous else type.byte_strides,
    )


def wait_for(array: Any) -> None:
    """Our queue is not the array's, so nothing else would order our work after the user's."""
    array.finish()
    if array.queue:
        array.queue.finish()


def new_place(context: Any, allocator: Any, type: TensorType) -> Place:
    """`allocator` is None, or the user's own, such as a `pyopencl.tools.MemoryPool`."""
    cl, extent = opencl(), Extent.of(type)
    allocate = allocator or partial(cl.Buffer, context, cl.mem_flags.READ_WRITE)
    return Place(allocate(extent.high - extent.low) if type.size else None, -extent.low)


def upload(context: Any, array: Array) -> Place:
    cl, type = opencl(), TensorType.of(array)
    if not type.size:
        return Place(None, 0)
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    return Place(cl.Buffer(context, flags, hostbuf=_span(array, type)), -Extent.of(type).low)


def download(queue: Any, place: Place, type: TensorType) -> Array:
    array = allocate(type)
    if type.size:
        start = place.offset + Extent.of(type).low
        opencl().enqueue_copy(queue, _span(array, type), place.buffer, src_offset=start)
    return array


def host_copy(array: Any) -> Array:
    wait_for(array)
    return download(_queue_of(array), place_of(array), TensorType.of(array))


def _span(array: Array, type: TensorType) -> Array:
    first, extent = address(array), Extent.of(type)
    return raw_bytes(first + extent.low, first + extent.high)


def _queue_of(array: Any) -> Any:
    return array.queue or opencl().CommandQueue(array.context)


def call_on_host(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Call a plain NumPy function. Device arrays among its arguments go to the host and back."""
    mirror = _Mirror()
    args, kwargs = _mapped(mirror.to_host, (args, kwargs))
    if not mirror.buffers:
        return function(*args, **kwargs)
    try:
        return _mapped(mirror.to_device, function(*args, **kwargs))
    finally:
        mirror.write_back()


class _Mirror:
    """Whole buffers are copied, so that arrays that share memory there share it here too."""

    def __init__(self) -> None:
        self.buffers: dict[Any, tuple[Any, Array, bytes]] = {}  # An array in it, now, and at first.
        self._twins: dict[int, Any] = {}  # By id, each way.

    def to_host(self, array: Any) -> Any:
        if not is_device_array(array):
            return array
        if array.base_data not in self.buffers:
            wait_for(array)
            whole = TensorType.make(np.uint8, [array.base_data.size if array.base_data else 0])
            memory = download(_queue_of(array), Place(array.base_data, 0), whole)
            self.buffers[array.base_data] = array, memory, memory.tobytes()
        if id(array) not in self._twins:
            memory, offset = self.buffers[array.base_data][1], array.offset if array.size else 0
            twin: Array = np.ndarray(array.shape, array.dtype, memory, offset, array.strides)
            self._twins |= {id(array): twin, id(twin): array}
        return self._twins[id(array)]

    def to_device(self, result: Any) -> Any:
        if not isinstance(result, np.ndarray | np.generic) or result.dtype.hasobject:
            return result
        if id(result) in self._twins:
            return self._twins[id(result)]
        array, type = np.asarray(result), TensorType.of(result)
        for buffer, (like, memory, _) in self.buffers.items():
            if np.may_share_memory(array, memory):
                return device_array(like, Place(buffer, address(array) - address(memory)), type)
        return device_array(like, upload(like.context, array), type)

    def write_back(self) -> None:
        for buffer, (like, memory, before) in self.buffers.items():
            if memory.tobytes() != before:
                opencl().enqueue_copy(_queue_of(like), buffer, memory)


def _mapped(convert: Callable[[Any], Any], item: Any, around: tuple[int, ...] = ()) -> Any:
    """A container in which nothing is converted stays the same object."""
    if not isinstance(item, tuple | list | dict) or id(item) in around:
        return convert(item)
    old = list(item.values() if isinstance(item, dict) else item)
    new = [_mapped(convert, each, (*around, id(item))) for each in old]
    if all(one is other for one, other in zip(old, new, strict=True)):
        return item
    if isinstance(item, dict):
        return dict(zip(item, new, strict=True))
    return getattr(item, "_make", type(item))(new)
