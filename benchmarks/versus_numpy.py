"""Time each workload beside plain NumPy, in one run. Use an idle machine.

python benchmarks/versus_numpy.py [WORKLOAD ...]
"""

import statistics
import sys
import time
import tracemalloc
from functools import partial

import numpy as np

import minifuser as mf
from minifuser.runtime.devices import choose_device
from workloads import WORKLOADS

ROUNDS = 11  # The two engines take turns, so that drift in the machine's speed hits both.
CALLS = 5


def as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def measure(name):
    function, make_arguments = WORKLOADS[name]
    arguments = (np, *make_arguments())
    jitted = mf.jit(function, strict=True)
    plain, fused = partial(function, *arguments), partial(jitted, *arguments)

    results = as_tuple(fused())
    for got, expected in zip(results, as_tuple(plain()), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-5, strict=True)

    times = {plain: [], fused: []}
    for _ in range(ROUNDS):
        for call, samples in times.items():
            samples += [seconds(call) for _ in range(CALLS)]
    numpy_ms, fused_ms = (1000 * statistics.median(samples) for samples in times.values())
    kernels = len(mf.explain(jitted, *arguments).kernels)
    memory = peak_bytes(fused) / sum(result.nbytes for result in results)
    return (
        f"| `{name}` | {kernels} | {numpy_ms:.1f} | {fused_ms:.2f} "
        f"| {numpy_ms / fused_ms:.1f}x | {memory:.2f} |"
    )


def main(names):
    print(f"{choose_device()}, NumPy {np.__version__}\n")
    print("| workload | kernels | NumPy, ms | minifuser, ms | speed-up | peak memory / outputs |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in names or WORKLOADS:
        print(measure(name), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
