"""Bare products beside NumPy's, and the memory of long attention. Use an idle machine.

    python benchmarks/products.py

"chosen" is what `jit` does, which for a bare product is often to call BLAS. "kernel" is our own.
"""

import statistics
from contextlib import ExitStack
from functools import partial

import numpy as np

import minifuser as mf
from programs import causal_attention
from versus_peers import ALLOCATORS, one_round, start_process
from workloads import normal

ROUNDS = 5
TOKENS = 16_384
AVX2 = {
    "OPENBLAS_CORETYPE": "Haswell",
    "CL_CONFIG_CPU_TARGET_ARCH": "core-avx2",
    "MINIFUSER_VECTOR_WIDTH": "8",
}
MACHINES = {"Intel": ("intel", {}), "Intel, AVX2": ("intel", AVX2), "PoCL": ("pocl", {})}
PRODUCTS = {
    "1024 x 1024 x 1024": lambda: normal((1024, 1024), (1024, 1024)),
    "the same, `a @ b.T`": lambda: [*normal((1024, 1024)), normal((1024, 1024))[0].T],
    "the same, `a.T @ b`": lambda: [normal((1024, 1024))[0].T, *normal((1024, 1024))],
    "1000 x 1000 x 1000, float64": lambda: normal(*[(1000, 1000)] * 2, dtype=np.float64),
    "64 x 768 x 3072": lambda: normal((64, 768), (768, 3072)),
    "10,000 x 300 x 80": lambda: normal((10_000, 300), (300, 80)),
    "50 x 50,000 x 50": lambda: normal((50, 50_000), (50_000, 50)),
    "4000 x 4000, by a vector": lambda: normal((4000, 4000), (4000,)),
    "a vector, by 4000 x 4000": lambda: normal((4000,), (4000, 4000)),
    "300 of 64 x 64 x 64": lambda: normal(*[(300, 64, 64)] * 2),
    "20,000 of 8 x 8 x 8": lambda: normal(*[(20_000, 8, 8)] * 2),
    "100,000 of 3 x 3 x 3": lambda: normal(*[(100_000, 3, 3)] * 2),
}


def product_round(name, engine, device):
    arguments, function = PRODUCTS[name](), np.matmul
    if engine != "NumPy":
        options = mf.Options(products="kernel" if engine == "kernel" else None)
        function = mf.jit(np.matmul, device=device, strict=True, options=options)
    return statistics.median(one_round(partial(function, *arguments)))


def speed_ups(process, name, device):
    engines = "NumPy", "chosen", "kernel"
    rounds = [
        [process.submit(product_round, name, engine, device).result() for engine in engines]
        for _ in range(ROUNDS)
    ]
    numpy, *ours = map(statistics.median, zip(*rounds, strict=True))
    return [numpy / each for each in ours]


def memory_of_attention():
    """How far one call raises the process's peak, beyond its result, once the kernel is built."""
    jitted = mf.jit(causal_attention, strict=True)
    jitted(np, *normal(*[(1, TOKENS // 2, 64)] * 3))
    random = np.random.default_rng(0)
    arguments = [random.standard_normal((1, TOKENS, 64), np.float32) for _ in range(3)]
    with open("/proc/self/clear_refs", "w") as file:  # On Linux, this resets the peak.
        file.write("5")
    before = resident_peak()
    result = jitted(np, *arguments)
    return resident_peak() - before - result.nbytes


def resident_peak():
    with open("/proc/self/status") as status:
        return 1024 * next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))


def main():
    headings = [f"{machine}: {engine}" for machine in MACHINES for engine in ("chosen", "kernel")]
    print(f"| product | {' | '.join(headings)} |\n|---|{'--:|' * len(headings)}")
    with ExitStack() as stack:
        processes = [
            (stack.enter_context(start_process(ALLOCATORS["keeping"] | environment)), device)
            for device, environment in MACHINES.values()
        ]
        for name in PRODUCTS:
            ratios = (x for process, device in processes for x in speed_ups(process, name, device))
            print(f"| {name} | {' | '.join(f'{x:.2f}' for x in ratios)} |", flush=True)
    with start_process({"MALLOC_MMAP_THRESHOLD_": "65536"}) as process:
        extra = process.submit(memory_of_attention).result()
    print(f"\nAttention on {TOKENS:,} tokens takes {extra / 1e6:.1f} MB beyond its own arrays.")


if __name__ == "__main__":
    main()
