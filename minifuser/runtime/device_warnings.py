"""What to tell the user of a device that cannot do all that NumPy does."""

from __future__ import annotations

from minifuser.compile import Compilation
from minifuser.frontend.fallbacks import Fallback, Why
from minifuser.ir import Origin
from minifuser.passes.device_limits import FLOAT32_ADVICE, first_in_float64
from minifuser.runtime.opencl.devices import Device, arithmetic_of

_told_of: set[str] = set()  # The devices whose arithmetic has been reported.


def lack_of_float64(
    compilation: Compilation, device: Device, definition: Origin
) -> Fallback | None:
    if not device._has_float64 and (node := first_in_float64(compilation.steps[-1].graph)):
        cause = f"{device} has no float64, which is NumPy's default"
        return Fallback(node.origin or definition, cause, FLOAT32_ADVICE, Why.DEVICE)
    return None


def news_of_arithmetic(compilation: Compilation, device: Device) -> str | None:
    """Once for each device, at the first kernel with floats."""
    values = (value for each in compilation.kernels for value in each.group.subgraph.inputs)
    results = (value for each in compilation.kernels for value in each.group.subgraph.producers)
    if str(device) in _told_of or all(v.type.dtype.kind != "f" for v in (*values, *results)):
        return None
    _told_of.add(str(device))
    faults = arithmetic_of(device).faults
    return f"{device} {faults}, so float32 results may not be NumPy's" if faults else None
