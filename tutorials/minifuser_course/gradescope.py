"""Build an autograder for Gradescope, and be the program that it runs."""

from __future__ import annotations

import io
import json
import sys
import zipfile
from importlib import metadata
from importlib.resources import files
from pathlib import Path

from minifuser.files import write_whole
from minifuser_course.folder import outcomes
from minifuser_course.grading import points_for
from minifuser_course.plan import FILE_NAME, Plan, lesson_files, read_plan
from minifuser_course.rendering import rendered

_PACKAGES = ("minifuser", "minifuser_viz", "minifuser_tui", "minifuser_course")


def autograder(plan: Plan) -> bytes:
    """The zip holds this very minifuser, so grades cannot change with a later release."""
    requirements = [line for line in metadata.requires("minifuser") or () if "extra ==" not in line]
    members = {
        "setup.sh": rendered("setup.sh").encode(),
        "run_autograder": rendered("run_autograder").encode(),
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


def main(submission: str, plan_file: str, results_file: str) -> None:
    plan = read_plan(Path(plan_file))
    tests = [
        {
            "name": outcome.id,
            "score": points_for(outcome, plan),
            "max_score": plan.points[outcome.id],
            "status": "passed" if outcome.passed else "failed",
            "output": outcome.report,
            "output_format": "text",
        }
        for outcome in outcomes(Path(submission), plan, list(plan.points))
    ]
    write_whole(results_file, json.dumps({"tests": tests}, indent=1).encode())


if __name__ == "__main__":
    main(*sys.argv[1:])
