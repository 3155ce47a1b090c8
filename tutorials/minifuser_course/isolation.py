"""Run one exercise's tests in a process of its own, with limits. It is no sandbox."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import psutil

from minifuser.ir.graph import printable
from minifuser_course.exercises import exercise_named
from minifuser_course.plan import lesson_file

MAX_MEMORY_BYTES = 2 << 30
MAX_OUTPUT_BYTES = 32 << 20
LINES_SHOWN = 60  # Of each part of a report.


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    NOT_STARTED = "not started"
    MISSING = "missing"
    NO_DEVICE = "needs a device"


@dataclass(frozen=True)
class Outcome:
    id: str
    status: Status
    details: str = ""
    credit: float = 0  # The share of its points that it earns.

    @property
    def passed(self) -> bool:
        return self.status is Status.PASSED

    @property
    def report(self) -> str:
        lesson = lesson_file(exercise_named(self.id).lesson).name
        advice = f"Read lessons/{lesson}. There are hints at the end of exercises/{self.id}.py."
        parts = [f"{self.id}: {self.status}", self.details, "" if self.passed else advice]
        return "\n".join(map(printable, "\n\n".join(filter(None, parts)).splitlines()))


def run_isolated(id: str, file: Path, seed: int, seconds: float) -> Outcome:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        # The worker adds a line as it starts each case, so the last one says where it stopped.
        journal, printed = Path(scratch, "journal"), Path(scratch, "printed")
        journal.touch()
        command = ["-u", "-m", "minifuser_course.worker", id, file.resolve(), str(seed), journal]
        with printed.open("wb") as output:
            process = psutil.Popen(
                [sys.executable, *map(str, command)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=scratch,
                env=os.environ | {"PYTHONIOENCODING": "utf-8:replace"},
            )
            stopped = _watch(process, printed, seconds)
        last = json.loads([b"{}", *journal.read_bytes().split(b"\n")[:-1]][-1])
        tail = printed.read_bytes()[-2000:].decode(errors="replace").splitlines()[-15:]

    if "status" in last:
        status, details = Status(last["status"]), last["details"]
    else:
        status, details = Status.FAILED, f"{stopped}\n\n{section('It was on', last.get('case'))}"
    if status is Status.FAILED and tail:
        details += "\n\n" + section("What it printed for that input", "\n".join(tail))
    return Outcome(id, status, details.strip(), last.get("credit", 0))


def section(heading: str, text: str | None) -> str:
    lines = [line[:300] for line in (text or "").splitlines()]
    if len(lines) > LINES_SHOWN:
        lines[LINES_SHOWN:] = ["..."]
    return "\n    ".join([f"{heading}:", *lines]) if lines else ""


def _watch(process: psutil.Popen, printed: Path, seconds: float) -> str:
    """Wait for it, and say why it ended, in case it did not get to say so itself."""
    deadline = time.monotonic() + seconds
    family: list[psutil.Process] = [process]
    try:
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                if sum(each.memory_info().rss for each in family) > MAX_MEMORY_BYTES:
                    return f"It used over {MAX_MEMORY_BYTES >> 30} GB. Does a list grow for ever?"
            if time.monotonic() > deadline:
                return f"It was still running after {seconds:g} seconds. Is there an endless loop?"
            if printed.stat().st_size > MAX_OUTPUT_BYTES:
                return "It printed without end. Is there an endless loop?"
            time.sleep(0.05)
    finally:
        for each in family:
            with suppress(psutil.Error):
                each.kill()
        process.wait()
    return (
        "Its process crashed. If it writes OpenCL, the likely cause is an index outside an array. "
        "No other exercise is affected."
    )
