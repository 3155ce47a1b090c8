"""Time one launch of a kernel, without the copies to and from a device's own memory."""

from __future__ import annotations

import time
from collections.abc import Sequence

from minifuser.ir.types import Array
from minifuser.runtime.opencl.driver import driver_lock, opencl
from minifuser.runtime.opencl.host_memory import as_buffers
from minifuser.runtime.opencl.launch import Launcher, LaunchError


def seconds_for_launch(launcher: Launcher, operands: Sequence[Array]) -> float:
    """The first launch includes the build. The results may never reach the output arrays."""
    cl, device = opencl(), launcher.device
    if device._takes_pointers:  # Nothing is copied.
        start = time.perf_counter()
        launcher.run(operands)
        return time.perf_counter() - start

    types = [value.type for value in launcher.operands]
    with driver_lock():
        queue = device._queue
        try:
            buffers = as_buffers(device, operands, types, len(launcher.kernel.group.inputs))
            for buffer in {each for each in buffers.arguments if each is not None}:
                cl.enqueue_migrate_mem_objects(queue, [buffer]).wait()
            start = time.perf_counter()
            launcher.enqueue(queue, buffers.arguments, buffers.offsets)
        except cl.Error as error:
            raise LaunchError(device, error) from error
        finally:
            queue.finish()  # Even after Ctrl-C, the arrays must outlive the kernel.
        return time.perf_counter() - start
