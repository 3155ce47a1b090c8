"""The ways in which an OpenCL driver can upset the process that loads it."""

import os

import pytest

from minifuser.runtime.opencl.driver import pocl_threads_pinned
from minifuser.runtime.opencl.loader import intel_library
from processes import NO_DRIVER, needs_linux, needs_posix, run_python

PRELUDE = """
import os, sys, numpy as np, minifuser as mf
square = mf.jit(lambda x: x * x)
"""


def output_of(*parts, **environment):
    process = run_python(*parts, **environment)
    assert (process.returncode, process.stderr) == (0, "")
    return process.stdout.strip()


def test_importing_loads_no_driver_and_no_front_end():
    loaded = output_of(PRELUDE, "print(*sys.modules)").split()
    assert not {"pyopencl", "minifuser_tui", "minifuser_viz", "scipy", "rich"} & set(loaded)


@pytest.mark.kernel
def test_a_first_build_prints_nothing():
    script = "print(square(np.arange(3.0)), mf.stats())"
    output = output_of(PRELUDE, script, PYOPENCL_NO_CACHE="1", POCL_KERNEL_CACHE="0")
    assert output == "[0. 1. 4.] Stats(builds=1, launches=1, fallbacks=0)"


@needs_linux
@pytest.mark.parametrize(
    ("cores", "users", "expected"),
    [
        ({0, 1}, {}, "1"),
        ({1}, {}, None),
        ({0, 1}, {"POCL_AFFINITY": "0"}, "0"),
        ({0, 1}, {"POCL_MAX_PTHREAD_COUNT": "1"}, None),
    ],
)
def test_pocls_threads_are_pinned_only_with_one_for_each_core(cores, users, expected, monkeypatch):
    monkeypatch.setattr(os, "environ", {"POCL_FULL_REPLICATION_THRESHOLD": "1", **users})
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: cores)
    with pocl_threads_pinned():
        assert os.environ.get("POCL_AFFINITY") == expected
    assert os.environ.get("POCL_AFFINITY") == users.get("POCL_AFFINITY")


@pytest.mark.kernel
@needs_posix
def test_the_users_signal_handlers_survive():
    script = """
        import signal
        numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGHUP]
        caught = []
        for number in numbers:
            signal.signal(number, lambda number, frame: caught.append(number))
        square(np.arange(3.0))
        for number in numbers:
            signal.raise_signal(number)
        print(caught == numbers, mf.stats().launches)
    """
    assert output_of(PRELUDE, script) == "True 1"


@pytest.mark.kernel
def test_the_users_own_list_of_drivers_is_kept():
    script = "square(np.arange(3.0)); print(os.environ['OCL_ICD_FILENAMES'])"
    mine = os.pathsep.join(filter(None, ["mine.so", os.environ.get("OCL_ICD_FILENAMES")]))
    assert output_of(PRELUDE, script, OCL_ICD_FILENAMES=mine).startswith(mine)


@pytest.mark.kernel
@needs_posix
def test_a_forked_child_answers_in_numpy_and_recommends_spawn():
    script = """
        import warnings
        square(np.arange(3.0))
        with warnings.catch_warnings(record=True) as caught:
            if os.fork() == 0:
                results = square(np.arange(3.0)), square(np.arange(2))
                print(*results, "spawn" in str(caught[-1].message))
                sys.exit()
        print(os.wait()[1])
    """
    assert output_of(PRELUDE, script) == "[0. 1. 4.] [0 1] True\n0"


@pytest.mark.kernel
def test_exiting_while_a_thread_launches_is_clean():
    script = """
        import threading, time, warnings
        warnings.simplefilter("ignore")
        def launch_for_ever(x=np.ones(1 << 20, np.float32)):
            while True:
                square(x)
        threading.Thread(target=launch_for_ever, daemon=True).start()
        while mf.stats().launches < 20:
            time.sleep(0.01)
        print("done")
    """
    assert output_of(PRELUDE, script) == "done"


def test_with_no_driver_a_call_falls_back_and_explain_still_works():
    script = (
        "print(square(np.arange(3)), mf.devices(), len(mf.explain(square, np.ones(2)).kernels))"
    )
    process = run_python(NO_DRIVER, PRELUDE, script)
    assert process.stdout == "[0 1 4] [] 1\n"
    assert "FallbackWarning" in process.stderr and "minifuser doctor" in process.stderr


ONE_KERNEL = "print(square(np.arange(3)), mf.stats().launches)"


@pytest.mark.kernel
@needs_posix
@pytest.mark.parametrize("is_imported", [False, True])
def test_a_cache_folder_that_cannot_be_made_costs_only_time(tmp_path, is_imported):
    (file := tmp_path / "a file").touch()
    folders = {"HOME": str(file), "XDG_CACHE_HOME": str(file), "TMPDIR": str(tmp_path)}
    first = "import pyopencl" * is_imported
    assert output_of(first, PRELUDE, ONE_KERNEL, **folders) == "[0 1 4] 1"


@pytest.mark.kernel
@needs_linux
def test_pyopencls_own_cache_may_be_damaged(tmp_path):
    output_of("import pyopencl.invoker", XDG_CACHE_HOME=str(tmp_path))
    (database,) = tmp_path.glob("pytools/*.sqlite")
    database.write_bytes(b"damaged" * 1000)
    assert output_of(PRELUDE, ONE_KERNEL, XDG_CACHE_HOME=str(tmp_path)) == "[0 1 4] 1"


@pytest.mark.kernel
@needs_linux
@pytest.mark.skipif(not intel_library(), reason="Intel's runtime is not installed")
@pytest.mark.parametrize("cache", ["cache", "my cache"])
def test_intels_runtime_works_from_a_path_with_a_space(tmp_path, cache):
    library, moved = intel_library(), tmp_path / "My Projects"
    moved.mkdir()
    for each in set(library.parent.iterdir()) - {library}:
        (moved / each.name).symlink_to(each)
    (moved / library.name).write_bytes(library.read_bytes())
    installed_there = f"""
        import importlib.metadata, types
        file = types.SimpleNamespace(name={library.name!r})
        file.locate = lambda: {str(moved / library.name)!r}
        importlib.metadata.files = lambda name: [file]
    """
    only_it = {"OCL_ICD_VENDORS": "/nonexistent", "OCL_ICD_FILENAMES": "", "MINIFUSER_DEVICE": ""}
    folders = {"XDG_CACHE_HOME": str(tmp_path / cache), "TMPDIR": str(tmp_path)}
    for _ in range(2):
        assert output_of(installed_there, PRELUDE, ONE_KERNEL, **only_it, **folders) == "[0 1 4] 1"
    (moved / library.name).unlink()  # It is 100 MB, and pytest keeps the folder.


@needs_linux
def test_too_little_address_space_is_a_message_and_not_an_abort():
    script = """
        import psutil, resource
        limit = psutil.Process().memory_info().vms + 300 * 10**6
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    """
    process = run_python(PRELUDE, script, ONE_KERNEL)
    assert process.stdout == "[0 1 4] 0\n"
    assert "MB of address space" in process.stderr and "ulimit -v" in process.stderr


# The first build is held up while the main thread does something.
DURING_A_BUILD = """
    import faulthandler, signal, threading, warnings
    from minifuser.runtime.opencl.driver import opencl
    cl, inside, done = opencl(), threading.Event(), threading.Event()
    build = cl.Program.build
    def held_up(*args):
        built = {built_first} and build(*args)
        inside.set()
        done.wait()
        return built or build(*args)
    cl.Program.build = held_up
    thread = threading.Thread(target=square, args=[np.arange(3)])
    thread.start()
    inside.wait()
    {meanwhile}
    done.set()
    thread.join()
"""


@pytest.mark.kernel
def test_a_build_swallows_no_warning_of_another_thread():
    script = DURING_A_BUILD.format(built_first=False, meanwhile="warnings.warn('mine')")
    process = run_python(PRELUDE, script)
    assert process.returncode == 0 and "UserWarning: mine" in process.stderr


@pytest.mark.kernel
@needs_posix
@pytest.mark.parametrize("built_first", [False, True])
def test_a_handler_that_is_installed_during_a_build_stays(built_first):
    meanwhile = "signal.signal(signal.SIGTERM, lambda *_: print('caught'))"
    script = DURING_A_BUILD.format(built_first=built_first, meanwhile=meanwhile)
    after = "signal.raise_signal(signal.SIGTERM); print(mf.stats().launches)"
    assert output_of(PRELUDE, script, after, PYOPENCL_NO_CACHE="1") == "caught\n1"


@needs_posix
def test_a_handler_is_put_back_if_a_driver_replaces_it_just_after_it_was_installed():
    script = """
        import ctypes, signal
        from minifuser.runtime.opencl.signals import signal_handlers_kept
        libc = ctypes.CDLL(None)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with signal_handlers_kept():
            signal.signal(signal.SIGTERM, lambda *_: print("caught"))
            libc.signal(signal.SIGTERM, libc.abort)
        signal.raise_signal(signal.SIGTERM)
    """
    assert output_of(script) == "caught"
