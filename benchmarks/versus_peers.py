"""Time the workloads under every engine, and write a table and a chart. Use an idle machine."""

import argparse
import multiprocessing
import os
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

from engines import ENGINES, OURS, as_tuple, check_results
from gradient_workloads import GRADIENTS
from groups import BY_NAME, GROUPS
from results import Row, chart, table

ALL_WORKLOADS = GROUPS["standard"] | GROUPS["awkward"]  # What the other scripts measure.
ALLOCATORS = {
    "keeping": {
        "MALLOC_MMAP_MAX_": "0",
        "MALLOC_TRIM_THRESHOLD_": str(1 << 34),
        "MALLOC_ARENA_MAX": "1",
    },
    "default": {},
}
# Each library picks its instructions by itself, so each has to be told.
ONLY_AVX2 = {
    "CL_CONFIG_CPU_TARGET_ARCH": "core-avx2",
    "POCL_KERNELLIB_NAME": "avx2",
    "MINIFUSER_VECTOR_WIDTH": "8",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENBLAS_CORETYPE": "Haswell",
    # XLA hands products to YNNPACK, which ignores the first flag. The second turns that off.
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2 --xla_cpu_experimental_ynn_fusion_type=",
    "ATEN_CPU_CAPABILITY": "avx2",
    # Inductor would reuse code that it had cached for AVX-512, and then leave half of it undone.
    "TORCHINDUCTOR_CACHE_DIR": str(Path("build/inductor_avx2").absolute()),
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
}
CALLS = 5  # In each round.
WARM_UP = 0.1  # Seconds of calls before those. After a pause, a core takes some time to wake.
PAUSE = 0.25  # Seconds. BLAS's threads spin for 0.1 s after a call, and would slow the next engine.


# These three run in an engine's own process.

_call = None


def prepare(engine, name):
    """Compile, and check the result. Returns the bytes that must be moved, or None."""
    global _call
    function, make_arguments = (BY_NAME | GRADIENTS)[name]
    arguments = make_arguments()
    _call = ENGINES[engine](name, function, arguments)
    if _call is None:
        return None
    return check_results(as_tuple(_call()), function, arguments, as_stored=engine == "JAX")


def one_round(call=None):
    times, warm = [], time.perf_counter() + WARM_UP
    while time.perf_counter() < warm:
        (call or _call)()
    for _ in range(CALLS):
        start = time.perf_counter()
        (call or _call)()
        times.append(time.perf_counter() - start)
    time.sleep(PAUSE)
    return times


def least_seconds(name, bytes):
    """By the roofline of `minifuser report`, for the arguments, the results and the arithmetic."""
    import minifuser as mf
    from minifuser.checks.profile import operations_in
    from minifuser.checks.roofline import measure_roofline
    from minifuser.runtime.opencl.devices import choose_device

    function, make_arguments = (BY_NAME | GRADIENTS)[name]
    steps = mf.explain(mf.jit(function, strict=True), np, *make_arguments()).steps
    operations = sum(operations_in(node) or 0 for node in steps[0].graph.nodes)
    return measure_roofline(choose_device("cpu")).least_seconds(bytes, operations)


def start_process(environment):
    process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with mock.patch.dict(os.environ, environment):
        process.submit(os.getpid).result()
    return process


def measure(processes, name, rounds):
    moved = {
        engine: each.submit(prepare, engine, name).result() for engine, each in processes.items()
    }
    time.sleep(PAUSE)  # Checking the results called BLAS too.
    times = {engine: [] for engine in processes if moved[engine]}
    for _ in range(rounds):  # The engines take turns, so that drift in the machine hits them all.
        for engine, samples in times.items():
            samples += processes[engine].submit(one_round).result()
    medians = {engine: statistics.median(samples) for engine, samples in times.items()}
    first = next(iter(processes))
    if first not in OURS:
        return Row(name, medians)
    return Row(name, medians, processes[first].submit(least_seconds, name, moved[first]).result())


def run(allocator, options):
    with ExitStack() as stack:
        start = partial(start_process, ALLOCATORS[allocator] | (ONLY_AVX2 if options.avx2 else {}))
        processes = {engine: stack.enter_context(start()) for engine in options.engines}
        rows = []
        for name in options.workloads:
            rows.append(measure(processes, name, options.rounds))
            print(rows[-1], flush=True)
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help="the default is all of them")
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=[], help="whole groups")
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--allocators", nargs="+", choices=ALLOCATORS, default=list(ALLOCATORS))
    parser.add_argument("--avx2", action="store_true", help="hold every engine to AVX2")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--output", type=Path, default=Path("build"), help="a folder")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(BY_NAME):
        parser.error(f"no workload {', '.join(unknown)}; they are {', '.join(BY_NAME)}")
    chosen = {*options.workloads, *(name for group in options.groups for name in GROUPS[group])}
    options.workloads = [name for name in BY_NAME if name in chosen or not chosen]

    options.output.mkdir(parents=True, exist_ok=True)
    for allocator in options.allocators:
        rows = run(allocator, options)
        text = table(rows)
        print(f"\nWith the {allocator} allocator:\n\n{text}")
        (options.output / f"speed_{allocator}.md").write_text(text)
        if any(row.speed_up(engine) for row in rows for engine in OURS):
            chart(rows, options.output / f"speed_{allocator}.svg")


if __name__ == "__main__":
    main()
