"""Somewhere for a driver's files, even if the home folder is missing, read-only or full."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import platformdirs


def own_folders() -> Iterator[Path]:
    """The user's cache folder and then a temporary one, if they can be written. Not for Windows."""
    if can_write(cache := platformdirs.user_cache_path("minifuser")):
        yield cache
    with suppress(OSError):
        temporary = Path(tempfile.gettempdir(), f"minifuser-{os.getuid()}")
        temporary.mkdir(mode=0o700, exist_ok=True)
        # Code is loaded from it, and another user could have made it first.
        status = temporary.lstat()
        if status.st_uid == os.getuid() and not status.st_mode & 0o077 and can_write(temporary):
            yield temporary


def can_write(folder: Path) -> bool:
    """Only a write shows that the disk is full."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(bytes(1 << 20))
    except OSError:
        return False
    return True
