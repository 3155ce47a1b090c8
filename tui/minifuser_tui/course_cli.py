"""The arguments and the help of `minifuser course`. commands/course.py does the work."""

from pathlib import Path
from typing import Annotated

import typer

course = typer.Typer(
    rich_markup_mode=None,
    no_args_is_help=True,
    help="Build the fuser yourself, or teach a class to.",
)

Folder = Annotated[Path, typer.Argument(metavar="DIR")]
PlanFile = Annotated[
    Path | None,
    typer.Option("--plan", metavar="FILE", help="From `course plan`.  [default: every exercise]"),
]


@course.command(epilog="Example: minifuser course start my_course")
def start(folder: Folder, plan: PlanFile = None) -> None:
    """Write a folder of lessons and exercises. No file that is there is changed."""
    from minifuser_tui.commands.course import start_course

    start_course(folder, plan)


@course.command(epilog="Example: minifuser course check . dead_code")
def check(
    folder: Folder, exercise: Annotated[str | None, typer.Argument(metavar="[ID]")] = None
) -> None:
    """Show your progress, or what is wrong with one exercise. The status is 1 until all pass."""
    from minifuser_tui.commands.course import check_course

    check_course(folder, exercise)


@course.command(epilog="Example: minifuser course plan term.toml dead_code=3 cycle_check")
def plan(
    file: Annotated[Path, typer.Argument(metavar="FILE")],
    exercises: Annotated[list[str] | None, typer.Argument(metavar="[ID[=POINTS]]...")] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="Of the test cases.  [default: a random one]")
    ] = None,
) -> None:
    """For instructors: choose the exercises, their points and a private seed."""
    from minifuser_tui.commands.course import plan_course

    plan_course(file, exercises or [], seed)


@course.command(epilog="Example: minifuser course grade submissions --plan term.toml")
def grade(
    folder: Folder,
    plan: PlanFile = None,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE")] = Path("grades.csv"),
) -> None:
    """For instructors: grade each student's folder in DIR. This runs their code."""
    from minifuser_tui.commands.course import grade_course

    grade_course(folder, plan, output)


@course.command(epilog="Example: minifuser course autograder --plan term.toml")
def autograder(
    plan: PlanFile = None,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE")] = Path(
        "autograder.zip"
    ),
    megabytes: Annotated[
        int, typer.Option(metavar="N", min=768, help="The memory of the assignment's container.")
    ] = 768,
    minutes: Annotated[
        int, typer.Option(metavar="N", min=1, help="The assignment's timeout.")
    ] = 10,
) -> None:
    """For instructors: build a zip to upload to Gradescope."""
    from minifuser_tui.commands.course import build_autograder

    build_autograder(plan, output, megabytes, minutes)
