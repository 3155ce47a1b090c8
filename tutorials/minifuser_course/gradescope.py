"""Build an autograder for Gradescope, and be the program that it runs."""

from __future__ import annotations

import io
import json
import sys
import zipfile
from dataclasses import replace
from importlib import metadata
from importlib.resources import files
from pathlib import Path
from time import monotonic

from minifuser.files import write_whole
from minifuser_course.folder import outcome_of
from minifuser_course.grading import points_for
from minifuser_course.limits import Limits, Machine, this_machine
from minifuser_course.outcome import Cause, Outcome
from minifuser_course.plan import FILE_NAME, Plan, lesson_files, read_plan
from minifuser_course.rendering import rendered

_PACKAGES = ("minifuser", "minifuser_viz", "minifuser_tui", "minifuser_course")

CORES = 0.5  # What Gradescope's default container has.
SHARED_OUT = 0.9  # Of the CPU time. The rest is for the grader, which watches each exercise.
SPARE_SECONDS = 30  # To start Python, and to write the results.


def autograder(plan: Plan, megabytes: int, minutes: int) -> bytes:
    """The zip holds this very minifuser, so grades cannot change with a later release."""
    requirements = [line for line in metadata.requires("minifuser") or () if "extra ==" not in line]
    members = {
        "setup.sh": rendered("setup.sh").encode(),
        "run_autograder": rendered("run_autograder", megabytes=megabytes, minutes=minutes).encode(),
        "requirements.txt": "\n".join(requirements).encode(),
        FILE_NAME: str(plan).encode(),
        # `doctor`, which setup.sh runs, reads the version from here.
        "packages/minifuser.dist-info/METADATA": (
            f"Metadata-Version: 2.1\nName: minifuser\nVersion: {metadata.version('minifuser')}\n"
        ).encode(),
    }
    for package in _PACKAGES:
        root = Path(str(files(package)))
        for path in root.rglob("*"):
            if path.is_file() and path.suffix != ".pyc":
                members[f"packages/{path.relative_to(root.parent).as_posix()}"] = path.read_bytes()
    for lesson in lesson_files():
        members[f"packages/minifuser_course/lessons/{lesson.name}"] = lesson.read_bytes()

    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, data in members.items():
            info = zipfile.ZipInfo(name)
            info.external_attr = (0o100755 if data.startswith(b"#!") else 0o100644) << 16
            archive.writestr(info, data, zipfile.ZIP_DEFLATED)
    return stream.getvalue()


def outcomes_within(
    submission: Path, plan: Plan, machine: Machine, seconds: float
) -> list[Outcome]:
    """Check one exercise at a time. After its timeout, Gradescope would give no grade at all.

    A few endless loops must not use up the time of the right answers after them. So each exercise
    first gets an equal share of the time. Those that need more start again with what is left.
    """
    full = Limits(plan.seconds, machine.exercise_bytes, monotonic() + seconds)
    each = SHARED_OUT * seconds * machine.cores / len(plan.points)
    share = replace(full, cpu_seconds=min(plan.seconds, each))
    results = {id: outcome_of(submission, id, plan.seed, share) for id in plan.points}
    for id, outcome in results.items():
        if share != full and outcome.cause in (Cause.CPU_TIME, Cause.IDLE, Cause.GRADER):
            results[id] = outcome_of(submission, id, plan.seed, full)
    return list(results.values())


def main(
    submission: str, plan_file: str, results_file: str, megabytes: str = "768", minutes: str = "10"
) -> None:
    plan = read_plan(Path(plan_file))
    # A container need not show its limits, so take the smaller of its own and the given one.
    machine = Machine(CORES, min(this_machine().memory_bytes, int(megabytes) << 20))
    seconds = 60 * int(minutes) - SPARE_SECONDS
    tests = [
        {
            "name": outcome.id,
            "score": points_for(outcome, plan),
            "max_score": plan.points[outcome.id],
            "status": "passed" if outcome.passed else "failed",
            "output": outcome.report,
            "output_format": "text",
        }
        for outcome in outcomes_within(Path(submission), plan, machine, seconds)
    ]
    write_whole(results_file, json.dumps({"tests": tests}, indent=1).encode())


if __name__ == "__main__":
    main(*sys.argv[1:])
