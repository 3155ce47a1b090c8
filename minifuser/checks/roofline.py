"""Measure how fast a device can go at best: its *roofline*.

A kernel takes at least as long as a launch, as its bytes at the device's best rate, and as its
arithmetic at the peak rate. The longest of the three says what it is waiting for.
"""

from __future__ import annotations

import timeit
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Literal

import numpy as np

from minifuser.ir.types import Array
from minifuser.passes.options import Options
from minifuser.runtime.jitted import Jitted
from minifuser.runtime.opencl.devices import Device
from minifuser.runtime.opencl.stopwatch import seconds_for_launch

Limit = Literal["launch", "memory", "arithmetic"]

# Bytes read and written. The first costs only a launch, and the last is larger than most caches.
COPIED_BYTES = (1 << 7, 1 << 16, 1 << 20, 1 << 22, 1 << 24, 1 << 27)
PRODUCT_SIDES = (32, 512, 2048)
# Seconds. After a run this long, the next size is not tried: a simulator would never finish it.
LONG_COPY, LONG_PRODUCT = 0.01, 0.001
FEWEST_RUNS, SECONDS_EACH = 3, 0.05


@dataclass(frozen=True)
class Roofline:
    # Bytes, and the seconds that a kernel takes to move them.
    copies: tuple[tuple[int, float], ...]
    operations_per_second: float  # In a float32 product, where a multiply-add is two.

    @property
    def launch_seconds(self) -> float:
        return min(seconds for _, seconds in self.copies)

    @property
    def memory_rate(self) -> float:
        """In bytes a second."""
        count, seconds = self.copies[-1]
        return count / seconds

    @property
    def cache_rate(self) -> float:
        return max(count / seconds for count, seconds in self.copies)

    def least_seconds(self, bytes: int, operations: int) -> tuple[float, Limit]:
        """Arrays that fit in a cache are held to its rate, and larger ones to a lower one."""
        near = [count / seconds for count, seconds in self.copies if 2 * count >= bytes]
        bounds: list[tuple[float, Limit]] = [
            (self.launch_seconds, "launch"),
            (bytes / max(near, default=self.memory_rate), "memory"),
            (operations / self.operations_per_second, "arithmetic"),
        ]
        return max(bounds)


@cache
def measure_roofline(device: Device) -> Roofline:
    copies = []
    for count in COPIED_BYTES:
        copies.append((count, _best_seconds(np.negative, device, np.ones(count // 8, np.float32))))
        if copies[-1][1] > LONG_COPY:
            break
    rates = []
    for side in PRODUCT_SIDES:
        square = np.ones((side, side), np.float32)
        seconds = _best_seconds(np.matmul, device, square, square.copy())
        if device.kind == "cpu":  # BLAS runs on the same cores, and may get more out of them.
            blas = partial(timeit.timeit, partial(np.matmul, square, square), number=1)
            seconds = min(seconds, _fastest(blas))
        rates.append(2 * side**3 / seconds)
        if seconds > LONG_PRODUCT or copies[-1][0] < COPIED_BYTES[2]:
            break
    return Roofline(tuple(copies), max(rates))


def _best_seconds(function: Callable[..., Any], device: Device, *inputs: Array) -> float:
    """Of a function that makes one kernel, whose result is like its first input."""
    jitted = Jitted(function, device, strict=True, options=Options(products="kernel"))
    plan = jitted._specialised(inputs, {})[0].plan
    assert plan is not None
    (launcher,) = plan.launchers.values()
    operands = [*inputs, np.zeros_like(inputs[0])]
    return _fastest(partial(seconds_for_launch, launcher, operands))


def _fastest(run: Callable[[], float]) -> float:
    """Not the median, since other programs can only slow a run down."""
    run()  # This one builds the kernel.
    times: list[float] = []
    while len(times) < FEWEST_RUNS or sum(times) < SECONDS_EACH:
        times.append(run())
    return min(times)
