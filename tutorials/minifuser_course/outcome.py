"""How a check of one exercise ended, and why."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

from minifuser.ir.origin import printable
from minifuser_course.exercises import exercise_named
from minifuser_course.plan import lesson_file

LINES_SHOWN = 60  # Of each part of a report.


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    NOT_STARTED = "not started"
    MISSING = "missing"
    NO_DEVICE = "needs a device"


class Cause(StrEnum):
    """Why it failed. An instructor treats a copied answer, a typing error and a bug differently."""

    WRONG = "wrong answer"
    PARTIAL = "partial credit"
    CALLS_REFERENCE = "calls the reference"
    SYNTAX = "syntax error"
    NOT_LOADED = "cannot be loaded"
    TWO_FILES = "two files"
    RAISED = "raised an error"
    NOT_BUILT = "kernel does not build"
    CPU_TIME = "out of CPU time"
    IDLE = "waits without end"
    MEMORY = "out of memory"
    OUTPUT = "prints without end"
    CRASHED = "crashed"
    # The student may not be to blame for these three.
    KILLED = "killed by the system"
    DEADLINE = "grading ran out of time"
    GRADER = "the grader failed"


@dataclass(frozen=True)
class Outcome:
    id: str
    status: Status
    details: str = ""
    credit: float = 0  # The share of its points that it earns.
    cause: Cause | None = None  # Only if it failed.

    @property
    def passed(self) -> bool:
        return self.status is Status.PASSED

    @property
    def reason(self) -> str:
        """A few words for a table, such as "syntax error" or "partial credit, 77%"."""
        share = f", {self.credit:.0%}" if self.cause is Cause.PARTIAL else ""
        return f"{self.cause or self.status}{share}"

    @property
    def verdict(self) -> str:
        return f"{self.status} ({self.reason})" if self.cause else self.status

    @property
    def report(self) -> str:
        lesson = lesson_file(exercise_named(self.id).lesson).name
        advice = f"Read lessons/{lesson}. There are hints at the end of exercises/{self.id}.py."
        parts = [f"{self.id}: {self.verdict}", self.details, "" if self.passed else advice]
        return "\n".join(map(printable, "\n\n".join(filter(None, parts)).splitlines()))


def failure(id: str, cause: Cause, details: str, credit: float = 0) -> Outcome:
    return Outcome(id, Status.FAILED, details.strip(), credit, cause)


def section(heading: str, text: str | None) -> str:
    lines = [line[:300] for line in (text or "").splitlines()]
    if len(lines) > LINES_SHOWN:
        lines[LINES_SHOWN:] = ["..."]
    return "\n    ".join([f"{heading}:", *lines]) if lines else ""
