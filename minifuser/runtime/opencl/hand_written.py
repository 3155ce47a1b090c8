"""Build and run OpenCL source that a user wrote, for `register_kernel`."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from minifuser.errors import MinifuserError
from minifuser.ir.types import Array
from minifuser.runtime.counters import count
from minifuser.runtime.opencl.building import build_program
from minifuser.runtime.opencl.devices import Device, choose_device
from minifuser.runtime.opencl.driver import driver_lock, opencl
from minifuser.runtime.opencl.launch import LaunchError


def run_source(source: str, inputs: list[Array], outputs: list[Array], rest: list[Array]) -> None:
    cl, device = opencl(), choose_device()
    with driver_lock():
        try:
            _launch(_built(source, device), device, inputs, outputs, rest)
        except cl.Error as error:
            raise LaunchError(device, error) from error


@lru_cache(maxsize=64)
def _built(source: str, device: Device) -> Any:
    count("builds")
    kernels = build_program(device._context, source, []).all_kernels()
    if len(kernels) != 1:
        raise MinifuserError(f"the OpenCL source must hold one kernel, not {len(kernels)}")
    return kernels[0]


def _launch(
    built: Any, device: Device, inputs: list[Array], outputs: list[Array], rest: list[Array]
) -> None:
    """Everything is copied, since nothing says what this kernel may write to."""
    cl, arrays = opencl(), [*inputs, *outputs, *rest]
    if built.num_args != len(arrays):
        raise MinifuserError(
            f"the kernel takes {built.num_args} arguments, but the function has {len(arrays)}"
        )
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    buffers = [cl.Buffer(device._context, flags, hostbuf=x) if x.size else None for x in arrays]
    for position, buffer in enumerate(buffers):
        built.set_arg(position, buffer)
    if items := outputs[0].size if outputs else 1:
        cl.enqueue_nd_range_kernel(device._queue, built, (items,), None)
        count("launches")
    for output, buffer in zip(outputs, buffers[len(inputs) :], strict=False):
        if buffer:
            cl.enqueue_copy(device._queue, output, buffer)
    device._queue.finish()
