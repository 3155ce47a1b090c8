"""The mean of a formula over data that is read from disk in chunks, on a local cluster.

python docs/dask_example.py
"""

import tempfile

import dask.array as da
import numpy as np
from distributed import LocalCluster

import minifuser as mf


@mf.jit(strict=True)
def felt_temperature(readings):
    """A made-up formula, with the many small steps that real ones have."""
    celsius = readings * 40 - 5
    vapour = 3 * np.exp(17 * celsius / (238 + celsius))
    return np.where(celsius > 10, celsius + vapour / 3 - 4, celsius - np.sqrt(abs(celsius)))


def write_chunks(folder, rows=2000):
    shape, chunk = (16 * rows, 1000), (rows, 1000)
    da.to_npy_stack(folder, da.random.default_rng(0).random(shape, np.float32, chunks=chunk))


def mean_from(folder):
    readings = da.from_npy_stack(folder)  # Each chunk is a file, mapped into memory when needed.
    return readings.map_blocks(felt_temperature).mean()


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster,
        cluster.get_client() as client,
    ):
        write_chunks(folder)
        print(f"The mean is {mean_from(folder).compute():.2f}.")
        print("Kernels launched by each worker:", *client.run(lambda: mf.stats().launches).values())
