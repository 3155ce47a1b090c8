"""Hand-written kernels, by id. A file stores only the id, so loading one runs nobody's code."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from minifuser.errors import MinifuserError
from minifuser.ir.types import Array
from minifuser.runtime.opencl.hand_written import run_source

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
    else:
        run_source(kernel, inputs, outputs, rest)
