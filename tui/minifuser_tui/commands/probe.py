"""The part of `minifuser doctor` that touches a driver: list the devices, or try one of them."""

from __future__ import annotations

import json
import os
import sys
from typing import Any

import numpy as np

import minifuser as mf
from minifuser.runtime.opencl.devices import Device, arithmetic_of, listed_devices, problem_with


def _described(device: Device) -> dict[str, Any]:
    handle = device._handle
    float64 = "float64" if device._has_float64 else "no float64"
    facts = f"{device.kind}, {handle.max_compute_units} compute units, {float64}"
    if device.kind == "cpu":
        facts += f", vectors of {_vector_width(handle)}"
    return {
        "index": device.index,
        "platform": f"{device.platform}, {' '.join(handle.platform.version.split()[:4])}",
        "description": f"{device.name} ({facts})",
        "has_float64": device._has_float64,
    }


def _vector_width(handle: Any) -> str:
    own, wanted = handle.native_vector_width_float, os.environ.get("MINIFUSER_VECTOR_WIDTH")
    return f"{own} floats" + (f", but MINIFUSER_VECTOR_WIDTH is {wanted}" if wanted else "")


def _try(device: Device) -> str:
    """Run a kernel. Returns how the device's arithmetic differs from NumPy's, if it does."""
    if problem := problem_with(device):
        sys.exit(" ".join(problem.split()))
    x = np.linspace(-3, 3, 1000, dtype=np.float32)
    got = mf.jit(lambda x: np.tanh(x) * x, device=device, strict=True)(x)
    if not np.allclose(got, np.tanh(x) * x, rtol=1e-5, atol=0):
        sys.exit("a kernel gave a wrong answer")
    return arithmetic_of(device).faults


if __name__ == "__main__":
    try:
        found = listed_devices()
    except mf.MinifuserError as problem:
        sys.exit(str(problem))
    answer = _try(found[int(sys.argv[1])]) if sys.argv[1:] else [*map(_described, found)]
    print("\n" + json.dumps(answer))
