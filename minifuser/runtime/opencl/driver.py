"""Load OpenCL, and keep its drivers from upsetting the rest of the process.

Importing minifuser loads nothing: `opencl()` does, when a device is first needed.
"""

from __future__ import annotations

import atexit
import ctypes
import importlib
import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from minifuser.errors import DeviceError
from minifuser.runtime.opencl.folders import can_write, own_folders
from minifuser.runtime.opencl.loader import announce_intel_runtime, driver_files

MEGABYTES_PER_DRIVER = 450  # Measured on two cores: Intel's runtime maps 430, and PoCL 370.

# Held around every use of a driver. Setting a kernel's arguments is not thread-safe, and a kernel
# keeps all the cores busy anyway.
_lock = threading.RLock()
_unavailable: str | None = None  # Why OpenCL can no longer be used, once it cannot.


class DriverUnavailable(DeviceError):
    """This process cannot use OpenCL at all, whichever device was asked for."""


def driver_lock() -> threading.RLock:
    """The lock to hold while calling OpenCL."""
    if _unavailable:
        raise DriverUnavailable(_unavailable)
    return _lock


@cache
def opencl() -> Any:
    """The pyopencl module, with the driver from pip made visible."""
    _check_address_space()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_after_fork)
    announce_intel_runtime()
    _prepare_for_pocl()
    _keep_freed_pages()
    pyopencl: Any = importlib.import_module("pyopencl")
    # pyopencl's caches fail every kernel if their folder is read-only, full or damaged, and wait
    # for locks that a killed process left. Its environment variable is read only on import, which
    # the user may have done already.
    pyopencl._PYOPENCL_NO_CACHE = True
    atexit.register(_wait_for_launches)
    return pyopencl


def _check_address_space() -> None:
    """Under a limit such as `ulimit -v`, a driver that runs short aborts the whole process."""
    if sys.platform == "linux":
        import resource

        limit = resource.getrlimit(resource.RLIMIT_AS)[0]
        if limit != resource.RLIM_INFINITY:
            import psutil

            left = (limit - psutil.Process().memory_info().vms) // 10**6
            if left < (needed := MEGABYTES_PER_DRIVER * len(driver_files())):
                raise DriverUnavailable(
                    f"the OpenCL drivers need about {needed} MB of address space, but this "
                    f"process's limit (ulimit -v) leaves {left} MB"
                )


def _prepare_for_pocl() -> None:
    # PoCL 3 compiles a work group of two in a way of its own, which aborts on some barriers.
    os.environ.setdefault("POCL_FULL_REPLICATION_THRESHOLD", "1")
    # It compiles through files in its cache folder, and lists no device if it cannot write there.
    if sys.platform != "win32" and "POCL_CACHE_DIR" not in os.environ:
        usual = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "pocl")
        if not can_write(usual) and (folder := next(own_folders(), None)):
            os.environ["POCL_CACHE_DIR"] = str(folder / "pocl")


@contextmanager
def pocl_threads_pinned() -> Iterator[None]:
    """While PoCL starts its threads. Linux often wakes two on one core, which halves their speed.

    PoCL pins its first thread to core 0, and so on. That is right only if the process may use every
    core, and has a thread for each. A child process may not, so it must not inherit the variable.
    """
    is_users_choice = any(re.match("POCL_(AFFINITY|.*THREAD|.*CU_COUNT)", x) for x in os.environ)
    has_all = sys.platform == "linux" and os.sched_getaffinity(0) == {*range(os.cpu_count() or 0)}
    if is_users_choice or not has_all:
        yield
        return
    os.environ["POCL_AFFINITY"] = "1"
    try:
        yield
    finally:
        del os.environ["POCL_AFFINITY"]


def _keep_freed_pages() -> None:
    """Faulting in the pages of fresh outputs can take longer than the kernel that fills them.

    glibc returns freed memory to the system once there is twice as much as the largest block
    that it has seen freed, up to 32 MB (mallopt(3), "dynamic mmap threshold"). So a loop whose two
    outputs are its largest arrays loses their pages each time. Show it one large block, as any
    NumPy temporary of that size would. The block is never touched, so it takes no memory.
    """
    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        libc.malloc.restype = ctypes.c_void_p
        libc.free(ctypes.c_void_p(libc.malloc(ctypes.c_size_t(31 << 20))))


def _after_fork() -> None:
    """The driver's threads do not survive a fork, so any call could wait for ever."""
    global _unavailable
    _unavailable = (
        "this process was forked after OpenCL had started, and would hang if it used it; "
        "start processes with multiprocessing's 'spawn' method"
    )


def _wait_for_launches() -> None:
    """Exiting while a daemon thread is inside the driver aborts the process."""
    global _unavailable
    if not _unavailable:
        _unavailable = "Python is exiting"
        with _lock:
            pass
