"""Tell OpenCL's loader of Intel's runtime, whose .icd file in the wheel holds a dead path."""

from __future__ import annotations

import hashlib
import os
import shutil
import sys
import tempfile
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from minifuser.runtime.opencl.folders import own_folders


def announce_intel_runtime() -> None:
    # A file in place of the loader's folder asks for that one driver alone.
    if not _is_one_driver() and (libraries := _named_libraries()):
        os.environ["OCL_ICD_FILENAMES"] = os.pathsep.join(libraries)
    elif os.environ.get("OCL_ICD_FILENAMES") == "":  # The loader corrupts its heap on this.
        del os.environ["OCL_ICD_FILENAMES"]


def driver_files() -> list[str]:
    """The libraries and .icd files through which the loader finds drivers, on Linux."""
    if _is_one_driver():
        return [os.environ["OCL_ICD_VENDORS"]]
    folder = Path(os.environ.get("OCL_ICD_VENDORS") or "/etc/OpenCL/vendors")
    return [*_named_libraries(), *map(str, sorted(folder.glob("*.icd")))]


def intel_library() -> Path | None:
    """Where the loader should take it from, if it is installed."""
    try:
        installed = metadata.files("intel-opencl-rt") or []
    except metadata.PackageNotFoundError:
        return None
    for file in installed:
        if file.name in ("libintelocl.so", "intelocl64.dll"):
            library = Path(os.path.normpath(str(file.locate())))
            is_cut = sys.platform == "linux" and has_space(library)
            return _moved_from_spaces(library) if is_cut else library
    return None


def has_space(path: Path) -> bool:
    return any(map(str.isspace, os.path.realpath(path)))


def _is_one_driver() -> bool:
    return os.path.isfile(os.environ.get("OCL_ICD_VENDORS", ""))


def _named_libraries() -> list[str]:
    """The user's own, and then Intel's."""
    names = [*os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep), intel_library()]
    return list(dict.fromkeys(map(str, filter(None, names))))


def _moved_from_spaces(library: Path) -> Path:
    """The runtime reads its own path from /proc/self/maps, and cuts it at the first space.

    In `My Projects/.venv`, it then cannot find its other files. That list shows where a symbolic
    link leads, so the library itself needs a hard link. Its neighbours can have symbolic ones.
    """
    for parent in own_folders():
        with suppress(OSError):
            status = library.stat()  # A new install gets a new folder.
            key = hashlib.sha256(repr((library, status.st_size, status.st_mtime_ns)).encode())
            folder = parent / f"intel-{key.hexdigest()[:16]}"
            if not has_space(folder):
                _link_into(folder, library, status.st_size)
                return folder / library.name
    return library


def _link_into(folder: Path, library: Path, size: int) -> None:
    """Add what is missing. Another process may be doing the same, or a cleaner removed a part."""
    folder.mkdir(exist_ok=True)
    for neighbour in set(library.parent.iterdir()) - {library}:
        with suppress(FileExistsError):
            (folder / neighbour.name).symlink_to(neighbour)
    twin = folder / library.name
    if not twin.exists() or twin.stat().st_size != size:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            draft = Path(scratch, library.name)
            try:
                draft.hardlink_to(library.resolve())
            except OSError:  # It is on another disk, or belongs to another user.
                shutil.copy(library, draft)
            draft.replace(twin)
