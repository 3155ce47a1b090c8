"""Have a driver compile some source, and keep the result on disk if the driver does not.

This takes the place of pyopencl's cache, which driver.py turns off. It holds no lock, only ever
renames a whole file, and on any failure just builds again.
"""

from __future__ import annotations

import hashlib
import importlib
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import platformdirs

from minifuser.errors import MinifuserError
from minifuser.files import write_whole
from minifuser.runtime.opencl.driver import opencl
from minifuser.runtime.opencl.signals import signal_handlers_kept

MAX_FILES = 4000  # Of some tens of kilobytes each. Past this, the older half goes.
_DIGEST_BYTES = hashlib.sha256().digest_size
# Held to AVX2, Intel's runtime describes its device as before, but cannot load the old binaries.
_INSTRUCTION_SET_VARIABLES = ("CL_CONFIG_CPU_TARGET_ARCH", "MINIFUSER_VECTOR_WIDTH")


def kernel_options(handle: Any) -> list[str]:
    options = ["-cl-std=CL1.2", "-w"]  # PoCL would warn about wide vectors on standard error.
    if handle.single_fp_config & opencl().device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
        options.append("-cl-fp32-correctly-rounded-divide-sqrt")
    return options


def build_program(context: Any, source: str, options: list[str]) -> Any:
    """A built `pyopencl.Program`. Hold the driver's lock."""
    cl, file = opencl(), _file_for(context, source, options)
    with signal_handlers_kept(), _log_unreported():
        if file and (binary := _read(file)):
            with suppress(cl.Error):
                return cl.Program(context, context.devices, [binary]).build(options)
        program = cl.Program(context, source).build(options)
    if file:
        _write(file, program.binaries[0])
    return program


@contextmanager
def _log_unreported() -> Iterator[None]:
    """Intel's build log is never empty, and pyopencl warns about any log.

    `warnings.catch_warnings` would not do. Its filters are the whole process's, so it would swallow
    the warnings of every other thread for as long as the build takes.
    """
    cl, builder = opencl(), threading.get_ident()
    report = cl.compiler_output
    cl.compiler_output = lambda log: threading.get_ident() == builder or report(log)
    try:
        yield
    finally:
        cl.compiler_output = report


def _file_for(context: Any, source: str, options: list[str]) -> Path | None:
    device, *others = context.devices
    has_its_own = importlib.import_module("pyopencl.characterize").has_src_build_cache(device)
    if others or has_its_own or os.environ.get("PYOPENCL_NO_CACHE", "0") != "0":
        return None
    processor = (device.name, *map(os.environ.get, _INSTRUCTION_SET_VARIABLES))
    key = (device.platform.version, processor, device.driver_version, options, source)
    name = hashlib.sha256(repr(key).encode()).hexdigest()
    return platformdirs.user_cache_path("minifuser") / "kernels" / name


def _read(file: Path) -> bytes | None:
    """A driver may crash on a damaged binary, so each starts with its own digest."""
    with suppress(OSError):
        data = file.read_bytes()
        if hashlib.sha256(data[_DIGEST_BYTES:]).digest() == data[:_DIGEST_BYTES]:
            return data[_DIGEST_BYTES:]
    return None


def _write(file: Path, binary: bytes) -> None:
    with suppress(OSError, MinifuserError):  # Without a cache it is only slower.
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_whole(file, hashlib.sha256(binary).digest() + binary)
        if len(os.listdir(file.parent)) > MAX_FILES:
            for old in sorted(file.parent.iterdir(), key=os.path.getmtime)[: MAX_FILES // 2]:
                old.unlink()
