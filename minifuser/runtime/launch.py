"""Launch one kernel on NumPy arrays, without copying them.

A buffer made with `USE_HOST_PTR` is the array's own memory on a CPU; a GPU's driver copies as it
needs. OpenCL sets three rules. A buffer cannot have gaps, so it covers all that a view spans.
Buffers must not overlap, so arrays that do share one. And the host may read what a kernel wrote
only after mapping the buffer.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from minifuser.codegen.kernel import Kernel
from minifuser.errors import MinifuserError
from minifuser.ir.memory import Extent, address, raw_bytes
from minifuser.ir.types import Array
from minifuser.runtime.counters import count
from minifuser.runtime.devices import Device
from minifuser.runtime.driver import driver_lock, opencl
from minifuser.runtime.kernel_cache import built_kernel, register_fusion


class LaunchError(MinifuserError):
    """The driver could not build or run a kernel."""


class Launcher:
    """All that can be worked out about a launch before the arrays are at hand."""

    def __init__(self, kernel: Kernel, device: Device) -> None:
        self.kernel, self.device = kernel, device
        self._fusion = register_fusion(kernel.group)
        inputs, outputs = kernel.group.inputs, kernel.group.outputs
        self._types = [value.type for value in (*inputs, *outputs)]
        self._extents = [Extent.of(type) for type in self._types]
        self._scalars = [at for at, value in enumerate(inputs) if not value.type.rank]
        self._pointers = [at for at in range(len(self._types)) if at not in self._scalars]
        self._outputs = range(len(inputs), len(self._types))
        self._arrays = [at for at in self._pointers if self._types[at].size]
        self._all_dense = all(self._types[at].is_dense for at in self._arrays)
        self._layout = np.array(kernel.layout, np.int64)

    def __call__(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        """An output may be the very array that is also an input, but shares no other element."""
        if not self.kernel.work_groups:
            return
        cl = opencl()
        with driver_lock():
            try:
                self._launch(cl, [*inputs, *outputs])
            except cl.Error as error:
                raise LaunchError(f"OpenCL failed on {self.device}: {error}") from error
        count("launches")

    def _launch(self, cl: Any, operands: list[Array]) -> None:
        context, queue, kernel = self.device._context, self.device._queue, self.kernel
        arguments: list[Any] = [None] * len(operands)  # An empty array is a null pointer.
        offsets = [0] * len(operands)
        written = []
        for memory, members in self._stretches(operands):
            is_output = max(members) in self._outputs
            # Intel's CPU runtime copies a READ_ONLY buffer unless it is aligned to 128 bytes,
            # which NumPy's arrays seldom are. The kernel's `const` keeps inputs unwritten anyway.
            is_writable = is_output or self.device.kind == "cpu"
            access = cl.mem_flags.READ_WRITE if is_writable else cl.mem_flags.READ_ONLY
            buffer = cl.Buffer(context, access | cl.mem_flags.USE_HOST_PTR, hostbuf=memory)
            for at, offset in members.items():
                arguments[at], offsets[at] = buffer, offset
            if is_output:
                written.append(buffer)
        for at in self._scalars:
            arguments[at] = operands[at].tobytes()
        self._layout[: len(self._pointers)] = [offsets[at] for at in self._pointers]
        flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
        arguments.append(cl.Buffer(context, flags, hostbuf=self._layout))

        built = built_kernel(self._fusion, kernel.source, self.device)
        for position, argument in enumerate(arguments):
            built.set_arg(position, argument)
        try:
            # Without a local size, PoCL would compile again for each global size.
            size = kernel.group_size
            cl.enqueue_nd_range_kernel(queue, built, (kernel.work_groups * size,), (size,))
            for buffer in written:
                mapped, _ = cl.enqueue_map_buffer(
                    queue, buffer, cl.map_flags.READ, 0, (buffer.size,), np.uint8, is_blocking=False
                )
                mapped.base.release(queue)
        finally:
            queue.finish()  # Even after Ctrl-C, the arrays must outlive the kernel.

    def _stretches(self, operands: list[Array]) -> list[tuple[Array, dict[int, int]]]:
        """Stretches of memory that do not overlap, each with its operands' offsets in elements."""
        arrays = [operands[at] for at in self._arrays]
        own_memory = all(
            array.base is None and array.flags.forc and array.flags.writeable for array in arrays
        )
        if self._all_dense and own_memory and len(set(map(id, arrays))) == len(arrays):
            return [(operands[at], {at: 0}) for at in self._arrays]

        firsts = {at: address(operands[at]) for at in self._arrays}
        spans = sorted(
            (first + self._extents[at].low, first + self._extents[at].high, at)
            for at, first in firsts.items()
        )
        merged: list[tuple[int, int, list[int]]] = []
        for start, stop, at in spans:
            if merged and start < merged[-1][1]:
                start, reach, members = merged.pop()
                merged.append((start, max(stop, reach), [*members, at]))
            else:
                merged.append((start, stop, [at]))

        stretches = []
        for start, stop, members in merged:
            sizes = {at: self._types[at].dtype.itemsize for at in members}
            start -= start % max(sizes.values())  # Views of one array may differ in dtype.
            offsets = {at: (firsts[at] - start) // sizes[at] for at in members}
            stretches.append((raw_bytes(start, stop), offsets))
        return stretches
