"""Measure where a driver's float32 arithmetic parts from NumPy's.

A driver's own description is not enough. One that translates to Metal may ignore the pragma against
contraction, and Intel's CPU runtime rounds better than it promises.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from minifuser.runtime.opencl.building import build_program, kernel_options
from minifuser.runtime.opencl.driver import opencl

_SAMPLES = 1024
# It counts in `long` as every kernel does, since an embedded device may lack that type.
_SOURCE = """\
#pragma OPENCL FP_CONTRACT OFF
__kernel void probe(__global float *rows) {
    long i = get_global_id(0), n = get_global_size(0);
    float a = rows[i], b = rows[n + i], c = rows[2 * n + i], tiny = rows[3 * n + i];
    rows[i] = a * b + c;
    rows[n + i] = a / b;
    rows[2 * n + i] = sqrt(a);
    rows[3 * n + i] = tiny * b;
}
"""


@dataclass(frozen=True)
class Arithmetic:
    """The defaults are NumPy's."""

    contracts: bool = False  # Whether a * b + c is rounded once, and not twice.
    rounds_loosely: bool = False
    flushes_subnormals: bool = False

    @property
    def faults(self) -> str:
        """In words. Empty if there are none."""
        *others, last = (
            ["contracts a * b + c"] * self.contracts
            + ["rounds division and sqrt loosely"] * self.rounds_loosely
            + ["flushes subnormal numbers to zero"] * self.flushes_subnormals
        ) or [""]
        return f"{', '.join(others)} and {last}" if others else last


def measure_arithmetic(queue: Any) -> Arithmetic | None:
    """None if the answers are plainly wrong. Hold the driver's lock."""
    cl, device = opencl(), queue.device
    # Fractions with many digits, so that most results must be rounded.
    rows = 1 + np.sqrt(np.arange(4 * _SAMPLES, dtype=np.float32).reshape(4, -1)) % 1
    with np.errstate(under="ignore"):
        rows[3] *= np.float32(1e-40)
        a, b, c, tiny = rows
        expected = np.stack([a * b + c, a / b, np.sqrt(a), tiny * b])

    kernel = cl.Kernel(build_program(queue.context, _SOURCE, kernel_options(device)), "probe")
    buffer = cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=rows)
    kernel.set_arg(0, buffer)
    cl.enqueue_nd_range_kernel(queue, kernel, (_SAMPLES,), (1,))
    cl.enqueue_copy(queue, rows, buffer)
    if not np.allclose(rows[:3], expected[:3], rtol=1e-5):
        return None

    in_sum, in_quotient, in_root, in_tiny = (rows != expected).any(axis=1).tolist()
    # Samples can miss a rare error, so where a GPU admits to a fault, believe it.
    config, flags = device.single_fp_config, cl.device_fp_config
    is_trusted = config & flags.CORRECTLY_ROUNDED_DIVIDE_SQRT or device.type & cl.device_type.CPU
    return Arithmetic(
        in_sum, in_quotient or in_root or not is_trusted, in_tiny or not config & flags.DENORM
    )
