"""Process-wide counts, so that a test or a user can see which path ran."""

from __future__ import annotations

import os
import threading
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Stats:
    builds: int  # Kernels that a driver was asked to compile.
    launches: int  # Kernels run.
    fallbacks: int  # Calls that ran as plain NumPy.


_counts = {"builds": 0, "launches": 0, "fallbacks": 0}
_lock = threading.Lock()

if hasattr(os, "register_at_fork"):  # A child must not inherit the lock while it is held.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def stats() -> Stats:
    """The counts so far. They only grow, so subtract two readings to measure a call."""
    return Stats(**_counts)


def count(event: Literal["builds", "launches", "fallbacks"]) -> None:
    with _lock:
        _counts[event] += 1
