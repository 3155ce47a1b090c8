"""`minifuser course`."""

from __future__ import annotations

import secrets
from pathlib import Path

import typer
from rich.progress import track
from rich.text import Text

from minifuser import MinifuserError
from minifuser.display.words import counted
from minifuser.files import check_writable, write_whole
from minifuser_course import folder as course_folder
from minifuser_course.exercises import exercise_named
from minifuser_course.gradescope import autograder
from minifuser_course.grading import as_csv, graded, points_for, submissions_in
from minifuser_course.outcome import Status
from minifuser_course.plan import Plan, read_plan, whole_course
from minifuser_tui.output import MISMATCH, console, reporting_errors

_MARKS = {Status.PASSED: ("✓", "green"), Status.FAILED: ("✗", "bold red")}


def _plan(file: Path | None) -> Plan:
    return read_plan(file) if file else whole_course()


@reporting_errors()
def start_course(folder: Path, plan_file: Path | None) -> None:
    is_begun = not plan_file and (folder / "course.toml").exists()
    plan = course_folder.plan_of(folder) if is_begun else _plan(plan_file)
    written = course_folder.start(folder, plan)
    console().print(f"Wrote {counted(len(written), 'new file')}. Start with {folder / 'README.md'}")


@reporting_errors()
def check_course(folder: Path, chosen: str | None) -> None:
    plan, out = course_folder.plan_of(folder), console()
    if chosen:
        outcome = course_folder.check(folder, Path(chosen).stem)  # A shell completes its file.
        out.print(outcome.report)
        raise typer.Exit(0 if outcome.passed else MISMATCH)

    results = []
    for outcome in course_folder.outcomes(folder, plan, list(plan.points)):
        results.append(outcome)
        exercise = exercise_named(outcome.id)
        row = f" {outcome.id:<23}lesson {exercise.lesson:<4}{exercise.difficulty:<10}"
        out.print(Text.assemble(_MARKS.get(outcome.status, "·"), row, outcome.verdict))
    left = [outcome for outcome in results if not outcome.passed]
    points = sum(points_for(outcome, plan) for outcome in results)
    passed = f"{len(results) - len(left)} of {len(results)} passed"
    out.print(f"\n{passed}, for {points:g} of {sum(plan.points.values()):g} points.")
    if left:
        started = (outcome for outcome in left if outcome.status is not Status.NOT_STARTED)
        out.print(f"\n{next(started, left[0]).report}")
        raise typer.Exit(MISMATCH)


@reporting_errors()
def plan_course(file: Path, chosen: list[str], seed: int | None) -> None:
    if file.suffix != ".toml" or file.exists():
        problem = "it exists, so edit it" if file.exists() else "end its name with .toml"
        raise MinifuserError(f"cannot write {file}: {problem}")
    usual, points = whole_course().points, {}
    for id, _, number in (each.partition("=") for each in chosen):
        try:
            points[id] = float(number or usual[exercise_named(id).id])
        except ValueError:
            raise MinifuserError(f"the points of {id} must be a number, not {number!r}") from None
    plan = Plan(points or usual, secrets.randbits(48) if seed is None else seed)
    write_whole(file, str(plan).encode())
    console().print(f"Wrote {file}, with {counted(len(plan.points), 'exercise')}. Keep it private.")


@reporting_errors()
def grade_course(folder: Path, plan_file: Path | None, output: Path) -> None:
    plan, submissions = _plan(plan_file), submissions_in(folder)
    check_writable(output)
    progress = track(submissions, "Grading", console=console(stderr=True))
    write_whole(output, as_csv([graded(each, plan) for each in progress], plan))
    console().print(f"Wrote {output}, with {counted(len(submissions), 'submission')}")


@reporting_errors()
def build_autograder(plan_file: Path | None, output: Path, megabytes: int, minutes: int) -> None:
    write_whole(output, autograder(_plan(plan_file), megabytes, minutes))
    console().print(f"Wrote {output}. Upload it under Configure Autograder.")
