"""Load OpenCL, and keep its drivers from upsetting the rest of the process.

Importing minifuser loads nothing: `opencl()` does, when a device is first needed.
"""

from __future__ import annotations

import atexit
import ctypes
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from minifuser.errors import DeviceError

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
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_after_fork)
    _announce_intel_runtime()
    # PoCL 3 compiles a work group of two in a way of its own, which aborts on some barriers.
    os.environ.setdefault("POCL_FULL_REPLICATION_THRESHOLD", "1")
    _keep_freed_pages()
    import pyopencl

    atexit.register(_wait_for_launches)
    return pyopencl


def driver_files() -> list[str]:
    """The libraries and .icd files through which the loader finds drivers, on Linux."""
    folder = Path(os.environ.get("OCL_ICD_VENDORS") or "/etc/OpenCL/vendors")
    return [*_named_libraries(), *map(str, sorted(folder.glob("*.icd")))]


def _named_libraries() -> list[str]:
    """The user's own, and then Intel's, whose .icd file in the wheel holds a dead path."""
    libraries = [name for name in os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep) if name]
    try:
        installed = metadata.files("intel-opencl-rt") or []
    except metadata.PackageNotFoundError:
        installed = []
    for file in installed:
        if file.name in ("libintelocl.so", "intelocl64.dll"):
            libraries.append(os.path.normpath(str(file.locate())))
    return list(dict.fromkeys(libraries))


def _announce_intel_runtime() -> None:
    # A file in place of the loader's folder asks for that one driver alone.
    is_one_driver = os.path.isfile(os.environ.get("OCL_ICD_VENDORS", ""))
    if not is_one_driver and (libraries := _named_libraries()):
        os.environ["OCL_ICD_FILENAMES"] = os.pathsep.join(libraries)
    elif os.environ.get("OCL_ICD_FILENAMES") == "":  # The loader corrupts its heap on this.
        del os.environ["OCL_ICD_FILENAMES"]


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


@contextmanager
def signal_handlers_kept() -> Iterator[None]:
    """CPU drivers install LLVM's signal handlers as they start. Put the user's back afterwards.

    `signal.signal` works only in the main thread, and knows only Python's handlers, so this goes
    to the C library.
    """
    if sys.platform == "win32":
        yield
        return
    sigaction = ctypes.CDLL(None).sigaction
    saved = {number: ctypes.create_string_buffer(512) for number in signal.valid_signals()}
    saved = {
        number: state for number, state in saved.items() if sigaction(number, None, state) == 0
    }
    try:
        yield
    finally:
        for number, state in saved.items():
            sigaction(number, state, None)
