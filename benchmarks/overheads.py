"""What a call costs besides its kernels, beside JAX. Use an idle machine.

python benchmarks/overheads.py
"""

import math
import os
import statistics
import subprocess
import sys
import time
import timeit
import tracemalloc
from functools import partial
from itertools import pairwise

import numpy as np

import workloads
from engines import as_tuple
from versus_peers import ALL_WORKLOADS, ALLOCATORS, start_process

NO_DISK_CACHE = {"PYOPENCL_NO_CACHE": "1", "POCL_KERNEL_CACHE": "0"}
ROUNDS = 15
FROM_THE_START = """
import numpy as np, {module}
x = {convert}(np.ones((2, 3), np.float32))
np.asarray({module}.jit(lambda a, b: (a + b) * b)(x, x))
"""


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


# These run in an engine's own process.


def jitted(engine, make_function):
    """Gives a function from NumPy arguments to a call, so that converting them is not timed."""
    if engine == "minifuser":
        import minifuser as mf

        function = mf.jit(make_function(np), strict=True)
        return lambda arguments: partial(function, *arguments)
    import jax

    jax.config.update("jax_enable_x64", True)
    function = jax.jit(make_function(jax.numpy))

    def bound(arguments):
        converted = jax.block_until_ready([jax.numpy.array(each) for each in arguments])
        if isinstance(jax.eval_shape(make_function(jax.numpy), *converted), tuple):
            return lambda: jax.block_until_ready(function(*converted))
        return lambda: function(*converted).block_until_ready()

    return bound


def simple(xp):
    return lambda a, b: xp.tanh(a + b) * b


def closure(xp):
    scale, shift, steps = 0.5, 2.0, 3
    return lambda a, b: xp.tanh(a * scale + shift) * b / steps + math.pi


_calls = {}


def cached_call(engine, make_function):
    if make_function not in _calls:
        _calls[make_function] = jitted(engine, make_function)(workloads.normal((2, 3), (2, 3)))
        _calls[make_function]()
    return timeit.timeit(_calls[make_function], number=2000) / 2000


def first_call(engine, name):
    function, make_arguments = ALL_WORKLOADS[name]
    return seconds(jitted(engine, lambda xp: partial(function, xp))(make_arguments()))


def new_shapes(engine, name):
    """The arrays are small, so that the time is the compiler's."""
    function, make_arguments = ALL_WORKLOADS[name]
    bind, arguments = jitted(engine, lambda xp: partial(function, xp)), make_arguments()
    cut = [[x[:rows].copy() if x.ndim > 1 else x for x in arguments] for rows in range(2, 12)]
    return statistics.median([seconds(bind(each)) for each in cut][1:])


def memory_share(name):
    import minifuser as mf

    function, make_arguments = ALL_WORKLOADS[name]
    arguments, fused = make_arguments(), mf.jit(function, strict=True)
    needed = sum(each.nbytes for each in (*arguments, *as_tuple(fused(np, *arguments))))
    scratch = sum(kernel.scratch_bytes for kernel in mf.explain(fused, np, *arguments).kernels)
    tracemalloc.start()
    fused(np, *arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return (sum(each.nbytes for each in arguments) + peak + scratch) / needed


def chain(x, w, steps):
    for _ in range(steps):
        x = np.tanh(x * w + 1) - x
    return x


def layers(x, w, steps):
    for _ in range(steps // 3):
        x = workloads.softmax(np, x @ w + x[0]) * 2
    return x


def branches(x, w, steps):
    return sum(np.exp(x * (step + 2)) * w for step in range(steps))


def compile_seconds(function, steps):
    """From the trace to the kernels' source. The driver then builds each distinct kernel once."""
    import minifuser as mf

    arguments = workloads.normal((64, 64), (64, 64))
    return min(seconds(partial(mf.explain, function, *arguments, steps)) for _ in range(3))


# The rest runs in the first process.


def from_the_start(engine):
    module, convert = ("jax", "jax.numpy.array") if engine == "JAX" else ("minifuser", "")
    command = [sys.executable, "-c", FROM_THE_START.format(module=module, convert=convert)]
    return seconds(partial(subprocess.run, command, env=os.environ | NO_DISK_CACHE, check=True))


def compare(what, unit, measure, cases):
    """The engines take turns. Prints the median time of each, and the median and worst ratio."""
    pairs = [[measure(engine, case) for engine in ("minifuser", "JAX")] for case in cases]
    ours, theirs = (statistics.median(side) for side in zip(*pairs, strict=True))
    ratios = [one / other for one, other in pairs]
    scale = {"us": 1e6, "ms": 1e3}[unit]
    print(
        f"| {what} | {ours * scale:.3g} {unit} | {theirs * scale:.3g} {unit} "
        f"| {statistics.median(ratios):.2g} | {max(ratios):.2g} |",
        flush=True,
    )


def main():
    environment = ALLOCATORS["keeping"] | NO_DISK_CACHE
    with start_process(environment) as ours, start_process(environment) as theirs:

        def remotely(function):
            processes = {"minifuser": ours, "JAX": theirs}
            return lambda engine, case: processes[engine].submit(function, engine, case).result()

        print("| what | minifuser | JAX | median ratio | worst |\n|---|--:|--:|--:|--:|")
        compare("a cached call on 2x3 arrays", "us", remotely(cached_call), [simple] * ROUNDS)
        compare("the same, of a closure", "us", remotely(cached_call), [closure] * ROUNDS)
        compare("a first call", "ms", remotely(first_call), workloads.WORKLOADS)
        any_rows = (
            "linear_mix",
            "lstm_gates_sliced",
            "bias_gelu",
            "softmax",
            "residual_layer_norm",
        )
        compare("a new shape", "ms", remotely(new_shapes), ("relu_tanh", "lstm_cell", *any_rows))
        compare("from starting Python to a result", "ms", lambda e, _: from_the_start(e), range(5))

        shares = {name: ours.submit(memory_share, name).result() for name in ALL_WORKLOADS}
        worst = max(shares, key=shares.get)
        print(f"\nPeak memory over inputs and outputs: at most {shares[worst]:.3f}, in {worst}.\n")

        print("| graph | 25 steps, ms | 250 steps | 2,500 steps |\n|---|--:|--:|--:|")
        for function in (chain, layers, branches):
            times = [ours.submit(compile_seconds, function, n).result() for n in (25, 250, 2500)]
            growth = " | ".join(f"{after / before:.1f}x" for before, after in pairwise(times))
            print(f"| `{function.__name__}` | {1000 * times[0]:.0f} | {growth} |", flush=True)


if __name__ == "__main__":
    main()
