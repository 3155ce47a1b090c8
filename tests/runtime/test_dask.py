"""On a real cluster of two worker processes, on loopback."""

import os
import runpy
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

import minifuser as mf
from compare import assert_same, noise

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")
xarray = pytest.importorskip("xarray")

pytestmark = [pytest.mark.kernel, pytest.mark.filterwarnings("ignore::ResourceWarning")]

data = noise(400, 301)


@pytest.fixture(scope="module")
def client():
    settings = {"n_workers": 2, "threads_per_worker": 2, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(host="127.0.0.1", **settings) as cluster,
        cluster.get_client() as c,
    ):
        yield c


def counts(client):
    return client.run(lambda: (mf.stats().launches, mf.stats().fallbacks))


def computed(client, lazy):
    """Both workers must launch kernels for it, and neither may fall back."""
    before = counts(client)
    result = lazy.compute()
    for worker, (launches, fallbacks) in counts(client).items():
        assert launches > before[worker][0] and not fallbacks
    return result


def chunks():
    return da.from_array(data, chunks=(10, -1))


@pytest.mark.needs("NumPy's arithmetic")
def test_map_blocks_with_a_jitted_and_an_exported_function(client):
    def polynomial(x):
        return x * x * 3 - x

    for function in (mf.jit(polynomial), mf.export(polynomial, data[:10])):
        lazy = da.map_blocks(function, chunks(), meta=data[:0])
        assert_same(computed(client, lazy), polynomial(data))


def test_map_overlap(client):
    def smoothed(u):
        return np.roll(u, 1, 0) + u + np.roll(u, -1, 0)

    lazy = chunks().map_overlap(mf.jit(smoothed), depth={0: 1}, boundary="periodic")
    assert_same(computed(client, lazy), smoothed(data))


def test_apply_ufunc(client):
    def spread(x):
        return x.max(-1) - x.min(-1)

    labelled = xarray.DataArray(chunks(), dims=["time", "place"])
    lazy = xarray.apply_ufunc(
        mf.jit(spread), labelled, input_core_dims=[["place"]], dask="parallelized"
    )
    assert_same(computed(client, lazy).values, spread(data))


def test_the_example(client, tmp_path):
    example = runpy.run_path(str(Path(__file__).parents[2] / "docs/dask_example.py"))
    example["write_chunks"](tmp_path, rows=50)
    x = da.from_npy_stack(tmp_path)
    expected = example["felt_temperature"].__wrapped__(x.compute()).mean()
    assert computed(client, example["mean_from"](tmp_path)) == pytest.approx(expected, rel=1e-5)


@pytest.mark.needs("NumPy's arithmetic")
def test_the_result_is_right_when_a_worker_is_killed_midway(client):
    jitted = mf.jit(lambda x: x * x + 1)

    def slowly(x):
        time.sleep(0.1)
        return jitted(x)

    before = counts(client)
    victim, process = next(iter(client.run(os.getpid).items()))
    future = client.compute(da.map_blocks(slowly, chunks(), meta=data[:0]))
    while counts(client)[victim][0] == before[victim][0]:
        time.sleep(0.01)
    assert not future.done()
    psutil.Process(process).kill()
    assert_same(future.result(timeout=100), data * data + 1)
    client.wait_for_workers(2)
    assert victim not in counts(client)
