"""Let a kernel use NumPy's arrays where they lie.

A device with *fine-grained system* shared memory takes any pointer as it is. On another, a buffer
made with `USE_HOST_PTR` stands for the array, and OpenCL sets three rules. A buffer cannot have
gaps, so it covers all that a view spans. Buffers must not overlap, so arrays that do share one. And
the host sees what a kernel wrote only after it has asked to read the buffer.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from minifuser.ir import TensorType
from minifuser.ir.memory import Extent, address, raw_bytes
from minifuser.ir.types import Array
from minifuser.runtime.opencl.devices import Device
from minifuser.runtime.opencl.driver import opencl


def first_byte(array: Array) -> Array:
    """pyopencl takes the address only of an array that is contiguous and may be written."""
    first = address(array)
    return raw_bytes(first, first + 1)


class Buffers(NamedTuple):
    arguments: list[Any]
    offsets: tuple[int, ...]  # For each array, where in its buffer it starts, in elements.
    written: list[tuple[Array, Any]]  # Stretches of memory that hold outputs, with their buffers.


def as_buffers(
    device: Device,
    operands: Sequence[Array],
    types: Sequence[TensorType],
    input_count: int,
) -> Buffers:
    cl = opencl()
    arguments: list[Any] = [None] * len(operands)  # An empty array stays a null pointer.
    offsets = [0] * len(operands)
    written = []
    for memory, members in _stretches({at: x for at, x in enumerate(operands) if x.size}, types):
        is_output = max(members) >= input_count
        # Intel's CPU runtime copies a READ_ONLY buffer unless it is aligned to 128 bytes, which
        # NumPy's arrays seldom are. The kernel's `const` keeps inputs unwritten anyway.
        is_writable = is_output or device.kind == "cpu"
        access = cl.mem_flags.READ_WRITE if is_writable else cl.mem_flags.READ_ONLY
        buffer = cl.Buffer(device._context, access | cl.mem_flags.USE_HOST_PTR, hostbuf=memory)
        for at, offset in members.items():
            arguments[at], offsets[at] = buffer, offset
        if is_output:
            written.append((memory, buffer))
    return Buffers(arguments, tuple(offsets), written)


def _stretches(
    arrays: dict[int, Array], types: Sequence[TensorType]
) -> list[tuple[Array, dict[int, int]]]:
    """Stretches of memory that do not overlap, each with its operands' offsets in elements."""
    own_memory = all(x.base is None and x.flags.forc and x.flags.writeable for x in arrays.values())
    if own_memory and len(set(map(id, arrays.values()))) == len(arrays):
        return [(array, {at: 0}) for at, array in arrays.items()]

    firsts = {at: address(array) for at, array in arrays.items()}
    extents = {at: Extent.of(types[at]) for at in arrays}
    spans = sorted(
        (firsts[at] + each.low, firsts[at] + each.high, at) for at, each in extents.items()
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
        sizes = {at: types[at].dtype.itemsize for at in members}
        start -= start % max(sizes.values())  # Views of one array may differ in dtype.
        offsets = {at: (firsts[at] - start) // sizes[at] for at in members}
        stretches.append((raw_bytes(start, stop), offsets))
    return stretches
