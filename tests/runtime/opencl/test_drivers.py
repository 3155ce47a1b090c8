"""The ways in which an OpenCL driver can upset the process that loads it."""

import os

import pytest

from processes import NO_DRIVER, run_python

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


@pytest.mark.kernel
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
@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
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
        def launch_for_ever(x=np.ones(1 << 20)):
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
