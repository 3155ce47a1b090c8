"""Let a plain NumPy function run on device arrays, when a call falls back.

It gets copies of them on the host. Afterwards, whatever it did to those, or to the lists and dicts
that held them, is done to the real ones.
"""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from minifuser.ir import TensorType
from minifuser.ir.memory import address, has_device_arrays, is_device_array
from minifuser.ir.types import Array
from minifuser.runtime.opencl.device_arrays import (
    Place,
    device_array,
    download,
    place_of,
    queue_of,
    upload,
    wait_for,
)
from minifuser.runtime.opencl.driver import opencl

_OUT_OF_REACH = (
    "This call ran as plain NumPy, which cannot use the device arrays that the function reads from "
    "an object or a global. Pass them as arguments."
)


def call_on_host(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], seen: list[Any]
) -> Any:
    """`seen` is all that the trace found, among the arguments or not."""
    if "pyopencl.array" not in sys.modules or (seen and not has_device_arrays(seen)):
        return function(*args, **kwargs)
    mirror = _Mirror()
    args, kwargs = mirror.to_host((args, kwargs))
    try:
        result = function(*args, **kwargs)
        return mirror.to_device(result) if mirror.buffers else result
    except Exception as error:
        if any(is_device_array(each) and id(each) not in mirror.twins for each in seen):
            error.add_note(_OUT_OF_REACH)
        raise
    finally:
        mirror.write_back()


class _Mirror:
    """Whole buffers are copied, so that arrays that share memory there share it here too."""

    def __init__(self) -> None:
        self.buffers: dict[Any, tuple[Any, Array, bytes]] = {}  # An array in it, now, and at first.
        self.twins: dict[int, Any] = {}  # By id, each way. What needs no copy is its own twin.
        self._containers: list[Any] = []  # The copies of lists and dicts.

    def to_host(self, item: Any) -> Any:
        if id(item) not in self.twins:
            self.twins[id(item)] = item  # A list may hold itself.
            twin = self._downloaded(item) if is_device_array(item) else _mapped(self.to_host, item)
            self.twins |= {id(item): twin, id(twin): item}
            if twin is not item and isinstance(item, list | dict):
                self._containers.append(twin)
        return self.twins[id(item)]

    def _downloaded(self, array: Any) -> Array:
        buffer, offset = place_of(array)
        wait_for(array)
        if buffer not in self.buffers:
            whole = TensorType.make(np.uint8, [buffer.size if buffer else 0])
            memory = download(queue_of(array), Place(buffer, 0), whole)
            self.buffers[buffer] = array, memory, memory.tobytes()
        memory, offset = self.buffers[buffer][1], offset if array.size else 0
        return np.ndarray(array.shape, array.dtype, memory, offset, array.strides)

    def to_device(self, item: Any) -> Any:
        if id(item) not in self.twins:
            # A subclass, such as a masked array, has more to it than a device could hold.
            is_plain = type(item) is np.ndarray or isinstance(item, np.number | np.bool)
            is_sent = is_plain and item.dtype.kind in "biufc"
            self.twins[id(item)] = item
            twin = self._uploaded(item) if is_sent else _mapped(self.to_device, item)
            self.twins |= {id(item): twin, id(twin): item}
        return self.twins[id(item)]

    def _uploaded(self, result: Any) -> Any:
        array, type = np.asarray(result), TensorType.of(result)
        for buffer, (like, memory, _) in self.buffers.items():
            if np.may_share_memory(array, memory):
                return device_array(like, Place(buffer, address(array) - address(memory)), type)
        return device_array(like, upload(like.context, array), type)

    def write_back(self) -> None:
        for buffer, (like, memory, before) in self.buffers.items():
            if memory.tobytes() != before:
                opencl().enqueue_copy(queue_of(like), buffer, memory)
        for container in self._containers:
            _refill(self.twins[id(container)], _mapped(self.to_device, container))


def _mapped(convert: Callable[[Any], Any], item: Any) -> Any:
    """A container in which nothing is converted stays the same object."""
    if not isinstance(item, tuple | list | dict):
        return item
    old = list(item.values() if isinstance(item, dict) else item)
    new = [*map(convert, old)]
    if all(one is other for one, other in zip(old, new, strict=True)):
        return item
    if isinstance(item, tuple):
        return getattr(item, "_make", type(item))(new)
    contents = dict(zip(item, new, strict=True)) if isinstance(item, dict) else new
    return _refill(copy.copy(item), contents)


def _refill(container: Any, contents: Any) -> Any:
    container.clear()
    (container.update if isinstance(container, dict) else container.extend)(contents)
    return container
