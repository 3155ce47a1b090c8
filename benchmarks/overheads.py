"""What a call costs besides its kernels, beside JAX. Use an idle machine.

python benchmarks/overheads.py
"""

import gc
import math
import os
import statistics
import subprocess
import sys
import time
import timeit
import tracemalloc
from collections import defaultdict
from functools import cache, partial
from itertools import pairwise

import numpy as np

from engines import as_tuple
from versus_peers import ALL_WORKLOADS, ALLOCATORS, start_process
from workloads import WORKLOADS, normal, softmax

NO_DISK_CACHE = {"PYOPENCL_NO_CACHE": "1", "POCL_KERNEL_CACHE": "0"}
ROUNDS = 15
CALLS = 2000
STEPS = (25, 250, 2500)
FROM_THE_START = """
import numpy as np, {module}
x = {convert}(np.ones((2, 3), np.float32))
np.asarray({module}.jit(lambda a, b: (a + b) * b)(x, x))
"""


def simple(xp):
    return lambda a, b: xp.tanh(a + b) * b


def closure(xp):
    scale, shift, steps = 0.5, 2.0, 3
    return lambda a, b: xp.tanh(a * scale + shift) * b / steps + math.pi


def chain(x, w, steps):
    for _ in range(steps):
        x = np.tanh(x * w + 1) - x
    return x


def layers(x, w, steps):
    for _ in range(steps // 2):
        x = softmax(np, x @ w + x[0])
    return x


def branches(x, w, steps):
    return sum(np.exp(x * (step + 2)) * w for step in range(steps))


# These run in an engine's own process.


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


@cache
def jitted(engine, program):
    """`program` is a workload's name, or makes a function from an array module."""
    make = program if callable(program) else partial(partial, ALL_WORKLOADS[program][0])
    if engine == "minifuser":
        import minifuser as mf

        return mf.jit(make(np), strict=True)
    import jax

    jax.config.update("jax_enable_x64", True)
    return jax.jit(make(jax.numpy))


def bound(engine, program, arguments):
    """A call, with the arguments already converted."""
    function = jitted(engine, program)
    if engine == "minifuser":
        return lambda: function(*arguments)
    import jax

    converted = jax.block_until_ready([jax.numpy.array(each) for each in arguments])
    if callable(program):  # It has one result, and this is the quickest way to wait for that.
        return lambda: function(*converted).block_until_ready()
    return lambda: jax.block_until_ready(function(*converted))


def cached_call(engine, program):
    call = bound(engine, program, normal((2, 3), (2, 3)))
    call()
    return timeit.timeit(call, number=CALLS) / CALLS


def first_call(engine, name):
    return seconds(bound(engine, name, ALL_WORKLOADS[name][1]()))


def first_rows(arguments, count):
    """A vector beside a matrix is one row, and stays whole."""
    rank = max(x.ndim for x in arguments)
    return [x[:count].copy("K") if x.ndim == rank else x for x in arguments]


@cache
def few_rows(name):
    return first_rows(ALL_WORKLOADS[name][1](), 4 + ROUNDS)


def new_shape(engine, name, rows):
    """The arrays are small, so that the time is the compiler's."""
    return seconds(bound(engine, name, first_rows(few_rows(name), rows)))


def memory_share(name):
    import minifuser as mf

    arguments, function = ALL_WORKLOADS[name][1](), jitted("minifuser", name)
    needed = sum(each.nbytes for each in (*arguments, *as_tuple(function(*arguments))))
    # The driver allocates this, so Python cannot see it.
    scratch = sum(kernel.scratch_bytes for kernel in mf.explain(function, *arguments).kernels)
    tracemalloc.start()
    function(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return (sum(each.nbytes for each in arguments) + peak + scratch) / needed


def compile_seconds(function):
    """From the trace to the kernels' source. The driver then builds each distinct kernel once."""
    import minifuser as mf

    arguments = normal((64, 64), (64, 64))

    def once(steps):
        gc.collect()  # Or it would be charged for clearing up after the last one.
        return seconds(partial(mf.explain, mf.jit(function, strict=True), *arguments, steps))

    rounds = [[*map(once, STEPS)] for _ in range(5)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def static_share(name):
    """The time of a static runtime's call, over that of a cached `jit` call. They take turns."""
    import minifuser as mf
    from minifuser_tui.examples import example_module

    if name:
        module = example_module(name)
        function, arguments = getattr(module, name), module.inputs(np.random.default_rng(0))
    else:
        function, arguments = simple(np), normal((2, 3), (2, 3))
    engines = mf.StaticRuntime(mf.StaticModule(function, arguments)), mf.jit(function)
    calls = [partial(engine, *arguments) for engine in engines]
    number = 3 if name else 200
    rounds = [[timeit.timeit(call, number=number) for call in calls] for _ in range(150)]
    assert engines[0].last_path.is_fused
    return statistics.median(static / cached for static, cached in rounds)


# The rest runs in the first process.


def from_the_start(engine, case):
    module, convert = ("jax", "jax.numpy.array") if engine == "JAX" else ("minifuser", "")
    command = [sys.executable, "-c", FROM_THE_START.format(module=module, convert=convert)]
    return seconds(partial(subprocess.run, command, env=os.environ | NO_DISK_CACHE, check=True))


def compare(what, unit, measure, cases):
    """The engines take turns. A case starts with its program, whose repeats give one median."""
    samples = defaultdict(list)
    for case in cases:
        samples[case[0]].append([measure(engine, *case) for engine in ("minifuser", "JAX")])
    medians = {program: np.median(pairs, axis=0) for program, pairs in samples.items()}
    ratios = {program: ours / theirs for program, (ours, theirs) in medians.items()}
    ours, theirs = np.median([*medians.values()], axis=0) * {"us": 1e6, "ms": 1e3}[unit]
    worst = max(ratios, key=ratios.get)
    highest = f"{ratios[worst]:.2g} (`{worst}`)" if len(ratios) > 1 else ""
    mean = statistics.geometric_mean(ratios.values())
    print(f"| {what} | {ours:,.1f} {unit} | {theirs:,.1f} {unit} | {mean:.2g} | {highest} |")


def main():
    environment = ALLOCATORS["keeping"] | NO_DISK_CACHE
    with start_process(environment) as ours, start_process(environment) as theirs:

        def remotely(function):
            processes = {"minifuser": ours, "JAX": theirs}
            return lambda engine, *case: processes[engine].submit(function, engine, *case).result()

        print("| what | minifuser | JAX | ratio | worst |\n|---|--:|--:|--:|--:|")
        compare("a cached call on 2x3 arrays", "us", remotely(cached_call), [[simple]] * ROUNDS)
        compare("the same, of a closure", "us", remotely(cached_call), [[closure]] * ROUNDS)
        compare("a first call", "ms", remotely(first_call), [[name] for name in WORKLOADS])
        shapes = [(name, 4 + more) for name in WORKLOADS for more in range(ROUNDS)]
        compare("a new shape", "ms", remotely(new_shape), shapes)
        compare("from starting Python to a first result", "ms", from_the_start, [[""]] * 5)

        shares = {name: ours.submit(memory_share, name).result() for name in ALL_WORKLOADS}
        worst = max(shares, key=shares.get)
        print(f"\nPeak memory over inputs and outputs: at most {shares[worst]:.3f}, in {worst}.\n")

        print("| program | a static runtime's call, over a cached `jit` call |\n|---|--:|")
        for name in ("", "lstm_cell", "two_layer_network", "transformer_block"):
            share = ours.submit(static_share, name).result()
            print(f"| {f'`{name}`' if name else '2x3 arrays'} | {share:.2f} |")

        print("\n| graph | 25 steps | 250, over 25 | 2,500, over 250 |\n|---|--:|--:|--:|")
        for function in (chain, layers, branches):
            times = ours.submit(compile_seconds, function).result()
            growth = " | ".join(f"{after / before:.1f}x" for before, after in pairwise(times))
            print(f"| `{function.__name__}` | {1000 * times[0]:.0f} ms | {growth} |")


if __name__ == "__main__":
    main()
