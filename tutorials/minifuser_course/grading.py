"""Grade a folder of submissions into a table."""

from __future__ import annotations

import csv
import io
from collections.abc import Sequence
from pathlib import Path

from minifuser import MinifuserError
from minifuser_course.folder import outcomes
from minifuser_course.outcome import Outcome
from minifuser_course.plan import Plan

Row = list[str]


def submissions_in(folder: Path) -> list[Path]:
    try:
        found = sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__")))
    except OSError as error:
        raise MinifuserError(f"cannot read {folder}: {error.strerror}") from None
    # An archive that was left packed gets a row too, so that no student goes missing.
    found = [path for path in found if path.is_dir() or path.suffix in (".zip", ".gz", ".tgz")]
    if not found or (folder / "exercises").is_dir():
        raise MinifuserError(f"{folder} must hold one folder for each student")
    return found


def points_for(outcome: Outcome, plan: Plan) -> float:
    return round(outcome.credit * plan.points[outcome.id], 2)


def graded(submission: Path, plan: Plan) -> Row:
    name = _as_text(submission.name)
    if not submission.is_dir():
        return [name, *[""] * (1 + len(plan.points)), "Not graded: unpack it first.", "packed"]
    results = list(outcomes(submission, plan, list(plan.points)))
    points = [points_for(outcome, plan) for outcome in results]
    notes = "; ".join(f"{each.id}: {each.status}" for each in results if not each.passed)
    causes = "; ".join(f"{each.id}: {each.reason}" for each in results if not each.passed)
    return [name, *(f"{number:g}" for number in (sum(points), *points)), notes, causes]


def as_csv(rows: Sequence[Row], plan: Plan) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([["name", "total", *plan.points, "notes", "causes"], *rows])
    return text.getvalue().encode("utf-8-sig", "replace")  # Without the mark, Excel guesses wrong.


def _as_text(name: str) -> str:
    """A spreadsheet would run `=1+1`, and make a number of `007`."""
    return name if name[0].isalpha() else f"'{name}"
