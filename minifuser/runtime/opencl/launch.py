"""Launch one kernel: set its arguments, put it in the queue, and wait."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from minifuser.codegen.kernel import Kernel
from minifuser.errors import MinifuserError
from minifuser.ir.memory import Extent
from minifuser.ir.types import Array
from minifuser.ops.table import lookup
from minifuser.passes.costs import ADDITIONS_PER_BYTE, ADDITIONS_PER_LAUNCH
from minifuser.passes.decisions import format_bytes
from minifuser.runtime.counters import count
from minifuser.runtime.opencl.devices import Device
from minifuser.runtime.opencl.driver import driver_lock, opencl
from minifuser.runtime.opencl.host_memory import as_buffers, first_byte
from minifuser.runtime.opencl.kernel_cache import built_kernel

# A kernel of up to this many additions runs on the calling thread. To share it would save some tens
# of microseconds at best, and cost more than that where the other core has another cache.
TINY = 10 * ADDITIONS_PER_LAUNCH


class LaunchError(MinifuserError):
    """The driver could not build or run a kernel."""

    def __init__(self, device: Device, error: Exception | str) -> None:
        super().__init__(f"OpenCL failed on {device}: {error}")


class Places(NamedTuple):
    """For each operand, which of some arrays it is a view of, and its offset in elements."""

    bases: tuple[int, ...]
    offsets: tuple[int, ...]


class Launcher:
    """All that can be worked out about a launch before the arrays are at hand."""

    def __init__(self, kernel: Kernel, device: Device) -> None:
        self.kernel, self.device = kernel, device
        self.operands = (*kernel.group.inputs, *kernel.group.outputs)
        self._types = [value.type for value in self.operands]
        self.additions = _additions(kernel)
        self.is_tiny = self.additions <= TINY
        # Without a local size, PoCL would compile again for each global size.
        self._local_size = (kernel.group_size,)
        self._global_size = (kernel.work_groups * kernel.group_size,)
        self._form: object = None  # What `_layout` was made for.
        self._layout: Any = None
        self.held: Any = None  # Its built kernel, if the cache must not drop that.
        self._has_run = False

    def check_sizes(self) -> None:
        """After a failure. The driver's own error would not say that an array is too large."""
        limit = self.device._handle.max_mem_alloc_size
        for value, extent in zip(self.operands, map(Extent.of, self._types), strict=True):
            if (size := extent.high - extent.low) > limit:
                sizes = f"{format_bytes(size)}, and the largest buffer is {format_bytes(limit)}"
                raise LaunchError(self.device, f"{value} spans {sizes}")

    def build(self) -> Any:
        """Hold the driver's lock."""
        return built_kernel(self.kernel.source, self.kernel.entry_points, self.device)

    def run(
        self,
        operands: Sequence[Array],
        is_first: bool = True,
        is_last: bool = True,
        places: Places | None = None,
    ) -> None:
        """Run it on NumPy arrays, the inputs and then the outputs, without copying them.

        An output may be the very array that is also an input, but shares no other element.
        Of several kernels in a row, only the last is waited for. Their arrays must live until then.
        With `places`, which needs a device that takes pointers, it gets the operands' bases.
        """
        cl, device = opencl(), self.device
        with driver_lock():
            is_tiny = self.is_tiny and is_first and is_last
            immediate = is_tiny and device._takes_pointers and device._immediate_queue
            queue = immediate or device._queue
            try:
                try:
                    if device._takes_pointers:
                        pointers = [
                            cl.SVM(x if x.flags.carray else first_byte(x)) for x in operands
                        ]
                        if places:
                            pointers = [pointers[at] for at in places.bases]
                        self.enqueue(queue, pointers, places.offsets if places else ())
                    else:
                        self._through_buffers(operands)
                finally:
                    # Even after Ctrl-C, the arrays must outlive the kernel.
                    if is_last and not immediate:
                        queue.finish()
            except cl.Error as error:
                self.check_sizes()
                raise LaunchError(device, error) from error

    def wait(self) -> None:
        with driver_lock():
            self.device._queue.finish()

    def _through_buffers(self, operands: Sequence[Array]) -> None:
        wrapped = as_buffers(self.device, operands, self._types, len(self.kernel.group.inputs))
        self.enqueue(self.device._queue, wrapped.arguments, wrapped.offsets)
        for memory, buffer in wrapped.written:  # Where the two are one, this copies nothing.
            opencl().enqueue_copy(self.device._queue, memory, buffer)

    def enqueue(self, queue: Any, arguments: list[Any], offsets: tuple[int, ...]) -> None:
        """Takes buffers with their offsets in elements, or pointers. Hold the driver's lock."""
        cl, kernel = opencl(), self.kernel
        if not kernel.work_groups:
            return
        functions = self.held or self.build()
        # One that is used again keeps its kernel. Otherwise 130 functions, called in turn, would
        # each push the next one's out of a cache of 128.
        self.held, self._has_run = functions if self._has_run else self.held, True
        if (form := (offsets, isinstance(arguments[0], cl.SVM))) != self._form:
            self._layout, self._form = self._table(*form), form
        if len(functions) > 1:
            scratch = cl.Buffer(self.device._context, cl.mem_flags.READ_WRITE, kernel.scratch_bytes)
            arguments = [*arguments, scratch]
        for function in functions:
            set_argument = function.set_arg
            for position, argument in enumerate(arguments):
                set_argument(position, argument)
            set_argument(len(arguments), self._layout)
            cl.enqueue_nd_range_kernel(queue, function, self._global_size, self._local_size)
        count("launches")

    def _table(self, offsets: tuple[int, ...], as_pointer: bool) -> Any:
        """A buffer or a pointer, like the arrays: pyopencl is slow to go from one to the other."""
        cl, table = opencl(), np.array(self.kernel.layout_for(offsets), np.int64)
        if as_pointer:
            return cl.SVM(table)
        flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
        return cl.Buffer(self.device._context, flags, hostbuf=table)


def _additions(kernel: Kernel) -> int:
    """Its arithmetic, and the wait for about two arrays, which are in the cache at this size."""
    arithmetic = sum(
        nest.elements * sum(lookup(each.kind).cost for each in nest.operations if each.inputs)
        for nest in kernel.nests
    )
    largest = max(value.type.nbytes for value in (*kernel.group.inputs, *kernel.group.outputs))
    return arithmetic + 2 * largest * ADDITIONS_PER_BYTE
