"""The front door. runtime/jitted.py has what happens on each call."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, overload

from minifuser.frontend.python.trusted import trusted
from minifuser.frontend.trace import is_tracing
from minifuser.passes.options import Options
from minifuser.runtime.jitted import Jitted
from minifuser.runtime.opencl.devices import DeviceChoice
from minifuser.runtime.specializer import Source


@overload
def jit(
    program: Source,
    *,
    device: DeviceChoice = ...,
    strict: bool = ...,
    options: Options | None = ...,
) -> Jitted: ...
@overload
def jit(
    *, device: DeviceChoice = ..., strict: bool = ..., options: Options | None = ...
) -> Callable[[Source], Jitted]: ...
@trusted
def jit(
    program: Source | None = None,
    *,
    device: DeviceChoice = None,
    strict: bool = False,
    options: Options | None = None,
) -> Any:
    """Compile a NumPy function, a method, a `Graph` or a script to fused OpenCL kernels.

    The result is called like the original, and returns what that returns. A call that cannot be
    compiled runs as plain NumPy with a `FallbackWarning`, or with `strict` raises an error.

    device: "cpu", "gpu", an index, or part of a name. The default is `MINIFUSER_DEVICE`, or else
    a CPU, since that is where NumPy's arrays are. A call with `pyopencl.array.Array`s runs where
    they are, and leaves its results there.
    """
    if program is None:
        return partial(jit, device=device, strict=strict, options=options)
    if is_tracing():  # It becomes part of the function that is being traced.
        return program
    if isinstance(program, staticmethod | classmethod):
        return type(program)(Jitted(program.__func__, device, strict, options))
    return Jitted(program, device, strict, options)
