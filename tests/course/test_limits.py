"""What a container allows, and when a process counts as idle. No test here needs a clock."""

import os
from types import SimpleNamespace

import psutil
import pytest

from minifuser_course.limits import SECONDS_BETWEEN_LOOKS, Machine, is_idle, this_machine

GRADESCOPE = Machine(0.5, 768 << 20)
HOST = Machine(64, 256 << 30)


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"cpu.max": "50000 100000", "memory.max": 768 << 20}, GRADESCOPE),
        ("0::/a/b", {"a/b/cpu.max": "50000 100000", "a/memory.max": 768 << 20}, GRADESCOPE),
        (
            "4:memory:/docker/1\n3:cpu,cpuacct:/docker/1",
            {
                "cpu,cpuacct/cpu.cfs_quota_us": 50000,
                "cpu,cpuacct/cpu.cfs_period_us": 100000,
                "memory/memory.limit_in_bytes": 768 << 20,
            },
            GRADESCOPE,
        ),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, HOST),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, HOST),
        (None, {}, HOST),  # Windows and macOS.
    ],
)
def test_a_containers_limits_count_and_not_its_hosts(
    groups, files, expected, tmp_path, monkeypatch
):
    monkeypatch.setattr(os, "cpu_count", lambda: HOST.cores)
    monkeypatch.delattr(os, "sched_getaffinity", raising=False)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=HOST.memory_bytes))
    texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (texts | {"proc/self/cgroup": groups}).items() if groups else ():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert this_machine(tmp_path) == expected


@pytest.mark.parametrize(
    ("machine", "at_once"),
    [(GRADESCOPE, 1), (Machine(64, 768 << 20), 1), (Machine(2, 64 << 30), 2), (HOST, 4)],
)
def test_the_exercises_that_run_at_once_fit_in_memory(machine, at_once):
    assert machine.at_once == at_once
    assert 512 << 20 < machine.at_once * machine.exercise_bytes < machine.memory_bytes


@pytest.mark.parametrize(("share", "expected"), [(1, False), (0.02, False), (0.001, True)])
def test_a_process_that_gets_little_of_a_busy_core_is_not_idle(share, expected):
    readings = [2 + look * SECONDS_BETWEEN_LOOKS * share for look in range(5000)]
    assert is_idle(readings, 30) is expected
    assert not is_idle(readings[:100], 30)
