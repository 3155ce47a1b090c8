"""Have a driver compile some source, and keep the result on disk if the driver does not.

pyopencl has such a cache, but it takes a lock file. A process that is killed while it holds that
stalls every later build for a minute, and then fails it. This one only ever renames a whole file.
"""

from __future__ import annotations

import hashlib
import importlib
import os
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs

from minifuser.errors import MinifuserError
from minifuser.files import write_whole
from minifuser.runtime.opencl.driver import opencl, signal_handlers_kept

MAX_FILES = 4000  # Of some tens of kilobytes each. Past this, the older half goes.
_DIGEST_BYTES = hashlib.sha256().digest_size
# Held to AVX2, Intel's runtime describes its device as before, but cannot load the old binaries.
_INSTRUCTION_SET_VARIABLES = ("CL_CONFIG_CPU_TARGET_ARCH", "MINIFUSER_VECTOR_WIDTH")


def build_program(context: Any, source: str, options: list[str]) -> Any:
    """A built `pyopencl.Program`. Hold the driver's lock."""
    cl, file = opencl(), _file_for(context, source, options)
    # Intel's build log is never empty, and pyopencl warns about any log.
    with signal_handlers_kept(), warnings.catch_warnings(action="ignore"):
        if file and (binary := _read(file)):
            with suppress(cl.Error):
                return cl.Program(context, context.devices, [binary]).build(options)
        program = cl.Program(context, source)
        program.get_info(cl.program_info.NUM_DEVICES)  # Asking first turns pyopencl's cache off.
        program.build(options)
    if file:
        _write(file, program.binaries[0])
    return program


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
