"""Between NumPy's arrays and `pyopencl.array.Array`s, whatever their strides.

pyopencl's own copies need contiguous arrays. These copy the stretch of memory that an array spans.
"""

from __future__ import annotations

import importlib
from functools import partial
from typing import Any, NamedTuple

from minifuser.ir import TensorType
from minifuser.ir.memory import Extent, address, allocate, raw_bytes
from minifuser.ir.types import Array
from minifuser.runtime.opencl.driver import opencl


class Place(NamedTuple):
    """Where an array is on a device. Its type says the rest."""

    buffer: Any  # None for an empty array.
    offset: int  # Of its first element, in bytes.


def place_of(array: Any) -> Place:
    """A sub-buffer counts as a place in its parent, so that overlaps between the two show."""
    buffer, facts = array.base_data, opencl().mem_info
    if buffer is not None and (parent := buffer.get_info(facts.ASSOCIATED_MEMOBJECT)) is not None:
        return Place(parent, buffer.get_info(facts.OFFSET) + array.offset)
    return Place(buffer, array.offset)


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
    return download(queue_of(array), place_of(array), TensorType.of(array))


def _span(array: Array, type: TensorType) -> Array:
    first, extent = address(array), Extent.of(type)
    return raw_bytes(first + extent.low, first + extent.high)


def queue_of(array: Any) -> Any:
    return array.queue or opencl().CommandQueue(array.context)
