"""Hand-written kernels, by id. A file stores only the id, so loading one runs nobody's code."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from minifuser.errors import MinifuserError
from minifuser.ir.types import Array
from minifuser.runtime.counters import count
from minifuser.runtime.opencl.building import build_program
from minifuser.runtime.opencl.devices import Device, choose_device
from minifuser.runtime.opencl.driver import driver_lock, opencl
from minifuser.runtime.opencl.launch import LaunchError

HandWritten = str | Callable[..., Any]

_KERNELS: dict[str, HandWritten] = {}


def register_kernel(id: str, kernel: HandWritten | None = None) -> Any:
    """Register a Python callable, or OpenCL source with one kernel. It works as a decorator too.

    Either is given the inputs, the outputs, the parameters and the scratch buffers, in that order,
    each contiguous. A callable gets arrays, with scratch as bytes. An OpenCL kernel gets `__global`
    pointers, and one work item for each element of the first output.
    """
    if not isinstance(id, str):
        raise MinifuserError('register_kernel takes an id first, as in @register_kernel("scale")')
    if id in _KERNELS:
        raise MinifuserError(f"a kernel with the id '{id}' is already registered")
    if kernel is None:
        return partial(register_kernel, id)
    if not isinstance(kernel, str) and not callable(kernel):
        raise MinifuserError(
            f"a kernel is OpenCL source or a callable, not {type(kernel).__name__}"
        )
    _KERNELS[id] = kernel
    return kernel


def find_kernel(id: str) -> HandWritten:
    if id not in _KERNELS:
        raise MinifuserError(f"no kernel is registered with the id '{id}'; call register_kernel")
    return _KERNELS[id]


def run_kernel(
    kernel: HandWritten, inputs: list[Array], outputs: list[Array], rest: list[Array]
) -> None:
    if callable(kernel):
        kernel(*inputs, *outputs, *rest)
        return
    cl, device = opencl(), choose_device()
    with driver_lock():
        try:
            _launch(_built(kernel, device), device, inputs, outputs, rest)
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
