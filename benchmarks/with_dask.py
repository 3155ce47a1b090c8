"""An elementwise pipeline on a local cluster: Dask's own operations, and one jitted function."""

import os
import statistics
import timeit

import dask.array as da
import numpy as np
from distributed import LocalCluster, wait

import minifuser as mf

ROUNDS = 7


def pipeline(x, y):
    distance = np.sqrt(x * x + y * y)
    wave = np.exp(-distance) * np.cos(6 * distance)
    return np.where(wave > 0, np.tanh(wave + x), 0.1 * wave * y)


def main():
    # One worker for each core, and so one thread for each worker's driver.
    os.environ.update(CL_CONFIG_CPU_TBB_NUM_WORKERS="1", POCL_MAX_PTHREAD_COUNT="1")
    settings = {"n_workers": os.cpu_count(), "threads_per_worker": 1, "host": "127.0.0.1"}
    with LocalCluster(**settings) as cluster, cluster.get_client():
        print("| chunk | Dask | `map_blocks` on NumPy | `map_blocks`, jitted | over the faster |")
        print("|---|--:|--:|--:|--:|")
        for chunk in (1 << 20, 1 << 22, 1 << 24):
            random = da.random.default_rng(0)
            x, y = (random.random(1 << 27, np.float32, chunks=chunk).persist() for _ in range(2))
            wait([x, y])
            jitted = mf.jit(pipeline, strict=True)
            results = [pipeline(x, y), *(da.map_blocks(f, x, y) for f in (pipeline, jitted))]
            sums = [result.sum(dtype=np.float32) for result in results]
            np.testing.assert_allclose([each.compute() for each in sums], sums[0].compute(), 1e-5)
            rounds = [[timeit.timeit(s.compute, number=1) for s in sums] for _ in range(ROUNDS)]
            *others, ours = times = [*map(statistics.median, zip(*rounds, strict=True))]
            cells = " | ".join(f"{seconds:.2f} s" for seconds in times)
            print(f"| {4 * chunk >> 20} MiB | {cells} | {min(others) / ours:.1f}x |")


if __name__ == "__main__":
    main()
