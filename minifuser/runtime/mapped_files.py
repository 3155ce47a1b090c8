"""Two memory maps of one file hold the same bytes at different addresses.

So a comparison of addresses, which finds every other overlap, cannot find this one.
"""

from __future__ import annotations

import mmap
import os
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

_files: WeakKeyDictionary[mmap.mmap, Hashable] = WeakKeyDictionary()


def map_under(array: Any) -> mmap.mmap | None:
    """The memory map that an array is a view of, if it is."""
    owner, name = array, None
    while isinstance(owner, np.ndarray | memoryview) or hasattr(owner, "base"):
        name = getattr(owner, "filename", name)
        owner = owner.obj if isinstance(owner, memoryview) else owner.base
    if not isinstance(owner, mmap.mmap):
        return None
    if owner not in _files:
        _files[owner] = _file_at(np.frombuffer(owner, np.uint8).ctypes.data) or _file_named(name)
    return owner


def may_map_one_file(one: mmap.mmap, other: mmap.mmap) -> bool:
    """For two that `map_under` has found. If the file of either is unknown, they may."""
    return one is not other and (
        _files[one] == _files[other] or not (_files[one] and _files[other])
    )


def _file_at(address: int) -> Hashable:
    """Linux knows the device and inode of each map, even of shared memory that has no name."""
    with suppress(OSError):
        for line in Path("/proc/self/maps").read_bytes().splitlines():
            span, _, _, device, inode, *_ = line.split()
            start, end = (int(each, 16) for each in span.split(b"-"))
            if start <= address < end:
                return (device, inode) if int(inode) else object()  # A private map has no file.
    return None


def _file_named(name: str | None) -> Hashable:
    with suppress(OSError):
        status = os.stat(name or "")
        return status.st_dev, status.st_ino
    return None
