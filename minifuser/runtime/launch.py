"""Launch one kernel: set its arguments, put it in the queue, and wait."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from minifuser.codegen.kernel import Kernel
from minifuser.errors import MinifuserError
from minifuser.ir.types import Array
from minifuser.runtime.counters import count
from minifuser.runtime.devices import Device
from minifuser.runtime.driver import driver_lock, opencl
from minifuser.runtime.host_memory import as_buffers, as_pointer
from minifuser.runtime.kernel_cache import built_kernel, register_fusion


class LaunchError(MinifuserError):
    """The driver could not build or run a kernel."""

    def __init__(self, device: Device, error: Exception) -> None:
        super().__init__(f"OpenCL failed on {device}: {error}")


class Launcher:
    """All that can be worked out about a launch before the arrays are at hand."""

    def __init__(self, kernel: Kernel, device: Device) -> None:
        self.kernel, self.device = kernel, device
        self._fusion = register_fusion(kernel.group)
        operands = (*kernel.group.inputs, *kernel.group.outputs)
        self._types = [value.type for value in operands]
        self._by_value = [value in kernel.by_value for value in operands]
        self._no_offsets = (0,) * self._by_value.count(False)
        self._sizes = (kernel.work_groups * kernel.group_size,), (kernel.group_size,)
        self._layout: tuple[tuple[int, ...], Any] | None = None  # The last, with its offsets.

    def __call__(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        """Run it on NumPy arrays, without copying them.

        An output may be the very array that is also an input, but shares no other element.
        """
        if not self.kernel.work_groups:
            return
        cl, operands = opencl(), [*inputs, *outputs]
        with driver_lock():
            try:
                try:
                    if self.device._takes_pointers:
                        arguments = [*map(as_pointer, operands, self._by_value)]
                        self.enqueue(arguments, self._no_offsets)
                    else:
                        self._through_buffers(operands, len(inputs))
                finally:
                    self.device._queue.finish()  # Even after Ctrl-C, the arrays must outlive it.
            except cl.Error as error:
                raise LaunchError(self.device, error) from error

    def _through_buffers(self, operands: list[Array], input_count: int) -> None:
        wrapped = as_buffers(self.device, operands, self._types, self._by_value, input_count)
        self.enqueue(wrapped.arguments, wrapped.offsets)
        for memory, buffer in wrapped.written:  # Where the two are one, this copies nothing.
            opencl().enqueue_copy(self.device._queue, memory, buffer)

    def enqueue(self, arguments: list[Any], offsets: tuple[int, ...]) -> None:
        """`offsets` has one for each pointer, in elements. Hold the driver's lock."""
        cl, kernel, context = opencl(), self.kernel, self.device._context
        built = built_kernel(self._fusion, kernel.source, self.device)
        if kernel.scratch_bytes:
            scratch = cl.Buffer(context, cl.mem_flags.READ_WRITE, kernel.scratch_bytes)
            arguments = [*arguments, scratch, np.int32(0)]
        if self._layout is None or self._layout[0] != offsets:
            table = np.array((*offsets, *kernel.layout[len(offsets) :]), np.int64)
            flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
            self._layout = offsets, cl.Buffer(context, flags, hostbuf=table)
        for position, argument in enumerate(arguments):
            built.set_arg(position, argument)
        built.set_arg(len(arguments), self._layout[1])
        for phase in range(kernel.phases):
            if phase:
                built.set_arg(len(arguments) - 1, np.int32(phase))
            # Without a local size, PoCL would compile again for each global size.
            cl.enqueue_nd_range_kernel(self.device._queue, built, *self._sizes)
        count("launches")
