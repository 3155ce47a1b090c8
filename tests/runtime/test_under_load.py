"""Threads, processes, interruptions and failures. The answers stay right throughout."""

import gc
import os
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import minifuser as mf
from compare import assert_same, counting, noise
from minifuser.runtime import recompiling
from minifuser.runtime.opencl import building, kernel_cache
from minifuser.runtime.opencl.devices import choose_device
from processes import needs_posix, run_python

pytestmark = pytest.mark.kernel

POOL = """
import multiprocessing, sys, warnings
import numpy as np, minifuser as mf

@mf.jit
def cubed(x):
    return x * x * x

def work(function):
    warnings.simplefilter("ignore")
    before = mf.stats().launches
    return function(np.arange(3)).tolist(), mf.stats().launches - before

if __name__ == "__main__":
    cubed(np.arange(3))
    with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
        print(*set(map(str, pool.map(work, [cubed] * 4))))
"""
PRELUDE = "import os, signal, threading, time, numpy as np, minifuser as mf"


def output_of(*parts, **environment):
    process = run_python(PRELUDE, *parts, **environment)
    assert (process.returncode, process.stderr) == (0, "")
    return process.stdout.strip()


@pytest.mark.needs("NumPy's arithmetic")
def test_sixteen_threads_share_a_function_from_its_first_call_and_build_once():
    jitted, start = mf.jit(lambda x, k: x * k + 0.987654), threading.Barrier(16)

    def work(seed):
        start.wait()
        for size in range(1, 20):
            x, k = noise(size + seed, seed=seed), seed / size
            assert_same(jitted(x, k), x * k + 0.987654)

    with counting() as grown, ThreadPoolExecutor(16) as pool:
        list(pool.map(work, range(16)))
    assert (grown.builds, grown.launches, grown.fallbacks) == (1, 16 * 19, 0)


@pytest.mark.parametrize(
    ("method", "launches"), [("spawn", 1), pytest.param("fork", 0, marks=needs_posix)]
)
def test_a_pool_of_processes(method, launches, tmp_path):
    (file := tmp_path / "pool.py").write_text(POOL)
    command = [sys.executable, "-W", "ignore", file, method]
    assert subprocess.check_output(command, text=True, timeout=100) == f"([0, 1, 8], {launches})\n"


@needs_posix
def test_children_forked_while_a_thread_builds_and_launches_never_hang():
    script = """
        import itertools, warnings
        warnings.simplefilter("ignore")
        square = mf.jit(lambda x: x * x)
        square(np.arange(3))
        def busy():
            for n in itertools.count():
                mf.jit(lambda x, n: x + float(str(n)))(np.ones(1 << 18), n)
        threading.Thread(target=busy, daemon=True).start()
        for _ in range(20):
            time.sleep(0.02)
            if (child := os.fork()) == 0:
                os._exit(square(np.arange(3)).tolist() != [0, 1, 4])
            assert os.waitpid(child, 0)[1] == 0  # Not just any child: PoCL starts a linker.
    """
    output_of(script, PYOPENCL_NO_CACHE="1", POCL_KERNEL_CACHE="0")


def test_processes_start_at_once_on_a_cold_disk_cache_and_then_on_a_damaged_one(tmp_path):
    def run(_):
        script = "print(mf.jit(lambda x: x * x + 1, strict=True)(np.arange(3)))"
        return output_of(script, XDG_CACHE_HOME=str(tmp_path))

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(run, range(4))) == {"[1 2 5]"}
    for file in tmp_path.glob("minifuser/kernels/*"):
        file.write_bytes(file.read_bytes()[:-100])
    assert run(0) == "[1 2 5]"


def test_the_disk_cache_is_bounded_and_need_not_be_writable(tmp_path, monkeypatch):
    monkeypatch.setattr(building, "MAX_FILES", 4)
    for number in range(9):
        building._write(tmp_path / "kernels" / str(number), b"binary")
    assert len(os.listdir(tmp_path / "kernels")) <= 4
    (tmp_path / "a file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "a file"))
    assert_same(mf.jit(lambda x: x * 0.192837, strict=True)(noise(3)), noise(3) * 0.192837)


@needs_posix
@pytest.mark.parametrize("during", ["build", "run"])
def test_ctrl_c_ends_the_call_and_the_next_one_works(during):
    script = f"""
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        def step(x, n):
            x += np.sin(x * 0) + (float(str(n)) * 0 + 1 if {during == "run"} else (n + 1) / (n + 1))
            return x[:1] + float(str(n))
        jitted, x = mf.jit(step, strict=True), np.zeros(1 << 22, np.float32)
        jitted(x, 0)
        for trial in range(1, 7):
            threading.Timer(0.023 * trial, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                for n in range(10**9):
                    jitted(x, 0 if {during == "run"} else 1000 * trial + n)
            except KeyboardInterrupt:
                assert x.min() == x.max(), "an update was left half done"
            before = x[0]
            jitted(x, 0)
            assert (x == before + 1).all()
    """
    quiet = "import warnings; warnings.simplefilter('ignore', mf.RecompileWarning)"
    output_of(quiet, script, PYOPENCL_NO_CACHE="1", POCL_KERNEL_CACHE="0")


def updating(x, y):
    x += y * 0.564738
    return np.sort(x) * 2


@pytest.mark.needs("NumPy's arithmetic")
def test_after_a_failed_build_the_arguments_are_untouched_and_the_next_call_works(monkeypatch):
    jitted, x, y = mf.jit(updating, strict=True), noise(5), noise(5, seed=1)
    kernel_cache.built_kernel.cache_clear()
    with monkeypatch.context() as patch, pytest.raises(mf.MinifuserError, match="OpenCL failed"):
        patch.setattr(
            kernel_cache, "build_program", lambda c, *_: building.build_program(c, "(", [])
        )
        jitted(x, y)
    assert_same(x, noise(5))
    assert_same(jitted(x, y), updating(noise(5), y))


@pytest.mark.needs("a CPU")
def test_after_a_failed_allocation_likewise():
    def huge(x, n):
        x += 1
        return x[:, None] * np.broadcast_to(x[0], n)

    jitted, x = mf.jit(huge), noise(1 << 10)
    with pytest.raises(MemoryError):
        jitted(x, 1 << 40)
    assert_same(x, noise(1 << 10) + 1)  # Once, as NumPy leaves it.
    with counting() as grown:
        assert_same(jitted(x, 3), huge(noise(1 << 10) + 1, 3))
    assert grown.launches and not grown.fallbacks


def test_an_array_beyond_the_largest_buffer_falls_back_and_says_so(tmp_path, monkeypatch):
    device = choose_device()
    monkeypatch.setitem(vars(device), "_takes_pointers", False)
    size = device._handle.max_mem_alloc_size + 4096
    ends = np.memmap(tmp_path / "sparse", np.uint8, "w+", shape=size)[:: size - 1]
    with pytest.warns(mf.FallbackWarning, match="%x spans .* the largest buffer is"):
        assert mf.jit(lambda x: x + 1)(ends).tolist() == [1, 1]


def test_a_function_that_keeps_recompiling_warns_once_and_names_the_argument(monkeypatch):
    monkeypatch.setattr(recompiling, "MANY_PLANS", 30)
    weights = SimpleNamespace(rate=0.0)

    def step(x, count, table):
        return x * float(str(count)) * float(str(weights.rate)) + table[0]

    calls = {
        "value of count": lambda n: (noise(3), n, [1.0]),
        "shape of x": lambda n: (noise(n), 1, [1.0]),
        "length of table": lambda n: (noise(3), 1, [1.0] * n),
        "value of weights.rate": lambda n: setattr(weights, "rate", n) or (noise(3), 1, [1.0]),
    }
    for blamed, arguments in calls.items():
        jitted = mf.jit(step)
        with pytest.warns(mf.RecompileWarning, match=blamed) as caught:
            for n in range(1, 40):
                mf.explain(jitted, *arguments(n))
        assert len(caught) == 1


def test_no_cache_keeps_an_argument_or_a_captured_array_alive():
    layer = SimpleNamespace(w=noise(4, 4))
    jitted = mf.jit(mf.grad(lambda x, layer: np.tanh(x @ layer.w).sum()))
    x = noise(3, 4)
    for _ in range(3):
        jitted(x, layer)
    watched = [weakref.ref(x), weakref.ref(layer.w)]
    del x, layer
    gc.collect()
    assert [each() for each in watched] == [None, None]
