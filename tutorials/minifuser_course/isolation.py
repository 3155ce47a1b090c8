"""Run one exercise's tests in a process of its own, with limits. It is no sandbox."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from minifuser_course.limits import MAX_OUTPUT_BYTES, SECONDS_BETWEEN_LOOKS, Limits, is_idle
from minifuser_course.outcome import Cause, Outcome, Status, failure, section

_ENVIRONMENT = {
    "PYTHONIOENCODING": "utf-8:replace",
    # BLAS starts a thread for each core, and they spin as they wait. That would count as CPU time.
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
}
_KILLED = -9  # The exit status after SIGKILL, which Linux sends when it has no memory left.
_MESSAGES = {
    Cause.CPU_TIME: "It used over {seconds:g} seconds of CPU time. Is there an endless loop?",
    Cause.IDLE: "It did nothing for {seconds:g} seconds. Does it sleep, or wait for a kernel that "
    "never ends?",
    Cause.MEMORY: "It used over {megabytes:,} MB. Does a list grow for ever?",
    Cause.OUTPUT: "It printed without end. Is there an endless loop?",
    Cause.CRASHED: "Its process crashed. If it writes OpenCL, the likely cause is an index outside "
    "an array. No other exercise is affected.",
    Cause.KILLED: "The system killed its process, most likely because memory ran out.",
    Cause.DEADLINE: "The time for all the grading ran out. Mend any exercise that does not end, or "
    "leave it out, and submit again.",
    Cause.GRADER: "The check stopped before it read your file, so your answer is not the cause.",
}


def run_isolated(id: str, file: Path, seed: int, limits: Limits) -> Outcome:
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
                env=os.environ | _ENVIRONMENT,
            )
            cause = _watch(process, printed, limits)
        last = json.loads([b"{}", *journal.read_bytes().split(b"\n")[:-1]][-1])
        tail = "\n".join(printed.read_bytes()[-2000:].decode(errors="replace").splitlines()[-15:])

    if "status" not in last:
        message = _MESSAGES[cause].format(
            seconds=limits.cpu_seconds, megabytes=limits.memory_bytes >> 20
        )
        if not last and cause is not Cause.DEADLINE:
            limit = "" if cause is Cause.CRASHED else f" It ended as: {cause}."
            cause, message = Cause.GRADER, _MESSAGES[Cause.GRADER] + limit
        details = f"{message}\n\n{section('It was on', last.get('case'))}"
    elif last["cause"]:
        cause, details = Cause(last["cause"]), last["details"]
    else:
        return Outcome(id, Status(last["status"]), last["details"], last["credit"])
    details = f"{details.strip()}\n\n{section('What it printed for that input', tail)}"
    return failure(id, cause, details, last.get("credit", 0))


def _watch(process: psutil.Popen, printed: Path, limits: Limits) -> Cause:
    """Wait for it, and say why it ended, in case it did not get to say so itself.

    The limit is on CPU time, since on a busy machine a right answer may take any time by the clock.
    """
    family: list[psutil.Process] = [process]
    cpu_seconds: dict[int, float] = {}  # By process id, so that those which have ended still count.
    readings: list[float] = []
    try:
        while process.poll() is None:
            if time.monotonic() > limits.deadline:
                return Cause.DEADLINE
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                cpu_seconds |= {each.pid: sum(each.cpu_times()[:2]) for each in family}
                if sum(each.memory_info().rss for each in family) > limits.memory_bytes:
                    return Cause.MEMORY
            readings.append(sum(cpu_seconds.values()))
            if readings[-1] > limits.cpu_seconds:
                return Cause.CPU_TIME
            if is_idle(readings, limits.cpu_seconds):
                return Cause.IDLE
            if printed.stat().st_size > MAX_OUTPUT_BYTES:
                return Cause.OUTPUT
            time.sleep(SECONDS_BETWEEN_LOOKS)
        return Cause.KILLED if process.returncode == _KILLED else Cause.CRASHED
    finally:
        for each in family:
            with suppress(psutil.Error):
                each.kill()
        process.wait()
