"""Time the workloads on arrays that stay on a device, beside a copy there and the peers.

    MINIFUSER_DEVICE=gpu python benchmarks/on_a_device.py [WORKLOAD ...]

A peer takes part if it is installed and has a device of the same kind.
"""

import importlib.util
import statistics
import sys
from functools import cache, partial

import numpy as np

import engines
from engines import as_tuple, check_results, memory_order
from versus_peers import ALL_WORKLOADS, ALLOCATORS, one_round, start_process

ROUNDS = 5
COPIED_BYTES = 256 << 20
# JAX would otherwise take most of a GPU's memory as it starts.
ENVIRONMENT = ALLOCATORS["keeping"] | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


# These run in an engine's own process.


@cache
def context_and_queue():
    from minifuser.runtime.opencl.devices import choose_device
    from minifuser.runtime.opencl.driver import opencl

    context = opencl().Context([choose_device()._handle])
    return context, opencl().CommandQueue(context)


def describe_device():
    from minifuser.runtime.opencl.devices import choose_device

    return str(choose_device()), choose_device().kind


def copy_bandwidth():
    from minifuser.runtime.opencl.driver import opencl

    cl, (context, queue) = opencl(), context_and_queue()
    source = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.ones(COPIED_BYTES, np.uint8))
    target = cl.Buffer(context, cl.mem_flags.READ_WRITE, COPIED_BYTES)
    times = one_round(lambda: cl.enqueue_copy(queue, target, source).wait())
    return 2 * COPIED_BYTES / statistics.median(times)


def minifuser(function, arguments, kind):
    import minifuser as mf
    from minifuser.runtime.opencl.device_arrays import host_copy

    queue = context_and_queue()[1]
    import pyopencl.array
    from pyopencl.tools import ImmediateAllocator, MemoryPool

    pool = MemoryPool(ImmediateAllocator(queue))  # The peers reuse their memory too.

    def sent(x):
        order = memory_order(x)
        return pyopencl.array.to_device(queue, x.transpose(order), pool).transpose(
            np.argsort(order)
        )

    return partial(mf.jit(function, strict=True), np, *map(sent, arguments)), host_copy


def jax(function, arguments, kind):
    import jax

    return (
        (engines.jax("", function, arguments), np.asarray)
        if jax.default_backend() == kind
        else None
    )


def torch(function, arguments, kind):
    import torch

    if kind == "gpu" and not torch.cuda.is_available():
        return None
    torch.compiler.reset()
    place = torch.cuda if kind == "gpu" else torch.cpu
    sent = [torch.from_numpy(x).to("cuda" if kind == "gpu" else "cpu") for x in arguments]
    fused = torch.compile(partial(function, torch), fullgraph=True)
    return lambda: (fused(*sent), place.synchronize())[0], lambda x: x.cpu().numpy()


_call = None


def prepare(engine, name, kind):
    """Compile, and check the result. Returns the bytes that must be moved, or None."""
    global _call
    function, make_arguments = ALL_WORKLOADS[name]
    arguments = make_arguments()
    if not (prepared := engine(function, arguments, kind)):
        return None
    _call, fetch = prepared
    results = [fetch(each) for each in as_tuple(_call())]
    return check_results(results, function, arguments, as_stored=engine is jax)


def time_it():
    return one_round(_call)


def main(names):
    present = [each for each in (minifuser, jax, torch) if importlib.util.find_spec(each.__name__)]
    processes = {engine: start_process(ENVIRONMENT) for engine in present}
    device, kind = processes[minifuser].submit(describe_device).result()
    bandwidth = processes[minifuser].submit(copy_bandwidth).result()
    print(f"{device}: a copy moves {bandwidth / 1e9:.1f} GB/s.\n")
    print(f"| workload | {' | '.join(f'{e.__name__}, ms' for e in present)} | of the copy |")
    print("|---|" + "--:|" * (len(present) + 1))
    for name in names or ALL_WORKLOADS:
        moved = {e: each.submit(prepare, e, name, kind).result() for e, each in processes.items()}
        times = {engine: [] for engine in present if moved[engine]}
        for _ in range(ROUNDS):
            for engine, samples in times.items():
                samples += processes[engine].submit(time_it).result()
        medians = {engine: statistics.median(samples) for engine, samples in times.items()}
        cells = [f"{1000 * medians[e]:.3f}" if e in medians else "" for e in present]
        share = moved[minifuser] / medians[minifuser] / bandwidth
        print(f"| `{name}` | {' | '.join(cells)} | {share:.0%} |", flush=True)
    for process in processes.values():
        process.shutdown()


if __name__ == "__main__":
    main(sys.argv[1:])
