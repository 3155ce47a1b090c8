"""What one exercise may use, and how many can run at once on this machine or in its container."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

MAX_MEMORY_BYTES = 2 << 30
MAX_OUTPUT_BYTES = 32 << 20
MAX_AT_ONCE = 4
# For the grader's own process, and for what an exercise can allocate between two looks at it.
RESERVED_BYTES = 192 << 20
SECONDS_BETWEEN_LOOKS = 0.05
# A process that gets less of a core than this is asleep, or waits for a GPU. On a machine that is
# only busy, it would take a hundred other processes for each core.
IDLE_SHARE = 0.01


@dataclass(frozen=True)
class Machine:
    cores: float  # A container may have half of one.
    memory_bytes: float

    @property
    def exercise_bytes(self) -> int:
        """Past the container's limit, the system would kill the grader too, and all the grades."""
        return int(min(MAX_MEMORY_BYTES, self.memory_bytes - RESERVED_BYTES))

    @property
    def at_once(self) -> int:
        fit = (self.memory_bytes - RESERVED_BYTES) / MAX_MEMORY_BYTES
        return max(1, int(min(MAX_AT_ONCE, self.cores, fit)))


@dataclass(frozen=True)
class Limits:
    cpu_seconds: float
    memory_bytes: int
    deadline: float = math.inf  # By `time.monotonic`, if all the grading must end by then.


def is_idle(readings: Sequence[float], seconds: float) -> bool:
    """Whether it has done next to nothing for so long, given its CPU time at each look so far."""
    looks = math.ceil(seconds / SECONDS_BETWEEN_LOOKS)
    return len(readings) > looks and readings[-1] - readings[-1 - looks] < IDLE_SHARE * seconds


def this_machine(root: Path = Path("/")) -> Machine:
    """In a container, `os.cpu_count` and psutil describe the host. Its cgroups have the limits."""
    cores: list[float] = [os.cpu_count() or 1]
    memory: list[float] = [psutil.virtual_memory().total]
    if hasattr(os, "sched_getaffinity"):
        cores.append(len(os.sched_getaffinity(0)))
    for group in _cgroups(root):  # Version 2 and version 1 name their files differently.
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            if len(quota := _numbers_in(group, names)) == 2:
                cores.append(quota[0] / quota[1])
        memory += _numbers_in(group, ["memory.max", "memory.limit_in_bytes"])
    return Machine(min(cores), min(memory))


def _cgroups(root: Path) -> Iterator[Path]:
    """The folders of this process's groups, and of those above them. Only Linux has any."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            own = Path(name.lstrip("/"))
            yield from (root / "sys/fs/cgroup" / controllers / each for each in (own, *own.parents))


def _numbers_in(folder: Path, names: list[str]) -> list[int]:
    """Where there is no limit, a file is missing, or says "max" or -1."""
    words = []
    for name in names:
        with suppress(OSError):
            words += (folder / name).read_text().split()
    return [int(word) for word in words if word.isdigit()]
