"""Move arrays to a device and back with pyopencl alone, keeping their strides."""

from functools import cache

import numpy as np

from minifuser.runtime.opencl.devices import choose_device
from minifuser.runtime.opencl.driver import opencl


@cache
def users_context():
    """It is cached because Intel's runtime forgets a context that only a queue refers to."""
    return opencl().Context([choose_device()._handle])


@cache
def users_queue():
    return opencl().CommandQueue(users_context())


def to_device(item, queue=None):
    import pyopencl.array as cla

    if isinstance(item, tuple | list):
        return type(item)(to_device(each, queue) for each in item)
    if not isinstance(item, np.ndarray):
        return item
    root = item
    while isinstance(root.base, np.ndarray):
        root = root.base
    whole = cla.to_device(queue or users_queue(), root.ravel("K"))
    offset = item.ctypes.data - root.ctypes.data if item.size else 0
    return cla.Array(
        whole.queue, item.shape, item.dtype, data=whole.data, offset=offset, strides=item.strides
    )


def to_host(item):
    """NumPy's scalars become arrays too, as a device has none."""
    import pyopencl.array as cla

    if isinstance(item, tuple | list):
        return type(item)(map(to_host, item))
    if not isinstance(item, cla.Array):
        return np.asarray(item) if isinstance(item, np.generic) else item
    if not item.size:
        return np.empty(item.shape, item.dtype)
    memory = np.empty(item.base_data.size, np.uint8)
    opencl().enqueue_copy(
        users_queue() if item.queue is None else item.queue, memory, item.base_data
    )
    return np.ndarray(item.shape, item.dtype, memory, item.offset, item.strides)
