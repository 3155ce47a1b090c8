"""A student's folder: make it, check it, and compile with what is in it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from minifuser import MinifuserError, Options
from minifuser.files import FilePath, write_whole
from minifuser_course.exercise import Solution
from minifuser_course.exercises import exercise_named
from minifuser_course.isolation import run_isolated
from minifuser_course.limits import Limits, this_machine
from minifuser_course.outcome import Cause, Outcome, Status, failure
from minifuser_course.plan import FILE_NAME, Plan, lesson_files, read_plan
from minifuser_course.rendering import rendered
from minifuser_course.solutions import load_solution
from minifuser_course.stubs import is_untouched, stub_of


def start(folder: Path, plan: Plan) -> list[Path]:
    """Write whichever files are missing, and return those. None that exists is touched."""
    exercises = [exercise_named(id) for id in plan.points]
    first = min(exercises, key=lambda exercise: exercise.lesson)  # The example in each command.
    lessons = [
        (lesson, [f"`{e.id}` ({plan.points[e.id]:g})" for e in exercises if e.lesson == number])
        for number, lesson in enumerate(lesson_files(), 1)
    ]
    texts = {
        "README.md": rendered("README.md", lessons=lessons, first=first),
        FILE_NAME: str(replace(plan, seed=0)),
        "test_course.py": rendered("test_course.py", first=first),
        **{f"lessons/{lesson.name}": _lesson_for(plan, lesson) for lesson in lesson_files()},
        **{f"exercises/{exercise.id}.py": stub_of(exercise) for exercise in exercises},
    }
    missing = {folder / n: text for n, text in texts.items() if not os.path.lexists(folder / n)}
    for path, text in missing.items():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise MinifuserError(f"cannot make {path.parent}: {error.strerror}") from None
        write_whole(path, text.encode())
    return list(missing)


def _lesson_for(plan: Plan, lesson: Path) -> str:
    """Its text, without the sections of the exercises that the plan leaves out."""
    section = r"#\n# ## Exercise `(\w+)`\n#\n(?:# .+\n)+"
    text = lesson.read_text("utf-8")
    return re.sub(section, lambda found: found[0] if found[1] in plan.points else "", text)


def plan_of(folder: FilePath) -> Plan:
    if not Path(folder, FILE_NAME).is_file():
        above = (each for each in Path(folder).resolve().parents if (each / FILE_NAME).is_file())
        advice = next(
            (f"Did you mean {each}?" for each in above), "`minifuser course start` makes one"
        )
        raise MinifuserError(f"{folder} has no {FILE_NAME}, so it is no course folder. {advice}")
    return read_plan(Path(folder, FILE_NAME))


def exercises_in(folder: FilePath) -> list[str]:
    """The ids of a course folder's exercises."""
    return list(plan_of(folder).points)


def check(folder: FilePath, id: str) -> Outcome:
    """Test one exercise, in a process of its own. The result has `.passed` and `.report`."""
    return next(outcomes(Path(folder), plan_of(folder), [id]))


def outcomes(folder: Path, plan: Plan, ids: Sequence[str]) -> Iterator[Outcome]:
    for id in ids:
        if exercise_named(id).id not in plan.points:
            raise MinifuserError(f"{id} is not part of this course")
    machine = this_machine()
    limits = Limits(plan.seconds, machine.exercise_bytes)
    with ThreadPoolExecutor(machine.at_once) as threads:
        yield from threads.map(lambda id: outcome_of(folder, id, plan.seed, limits), ids)


def outcome_of(folder: Path, id: str, seed: int, limits: Limits) -> Outcome:
    match _files_for(folder, id):
        case []:
            advice = "`minifuser course start` puts it back"
            return Outcome(id, Status.MISSING, f"There is no exercises/{id}.py. {advice}.")
        case [file] if _is_stub(file, id):
            return Outcome(id, Status.NOT_STARTED, f"Write your answer in {file}.")
        case [file]:
            return run_isolated(id, file, seed, limits)
        case files:
            details = f"There are two answers, {files[0]} and {files[1]}. Keep one."
            return failure(id, Cause.TWO_FILES, details)


@dataclass
class Answer:
    """A student's function, which remembers whether the compiler has called it."""

    id: str
    part: str
    function: Solution
    has_run: bool = False

    def __post_init__(self) -> None:
        self.__name__ = self.function.__name__

    def __call__(self, *args: Any) -> Any:
        self.has_run = True
        return self.function(*args)


def answers_in(path: Path) -> list[Answer]:
    """Every exercise that a folder has started, or the one in a file."""
    if path.suffix == ".py":
        files = {path.stem: path}
    else:
        listed = {id: path / "exercises" / f"{id}.py" for id in plan_of(path).points}
        files = {id: file for id, file in listed.items() if file.exists()}
    started = [(exercise_named(id), file) for id, file in files.items() if not _is_stub(file, id)]
    if not started:
        raise MinifuserError(f"no exercise has been started in {path}")
    return [Answer(each.id, each.part, load_solution(file, each)) for each, file in started]


def options_from(path: FilePath) -> Options:
    """Options that compile with the answers in a course folder, or in one file of it."""
    return Options(replace={answer.part: answer for answer in answers_in(Path(path))})


def use_of(options: Options) -> str:
    """That a program agrees with NumPy says nothing of an answer that it never needed."""
    answers = [each for each in options.replace.values() if isinstance(each, Answer)]
    ran, idle = (", ".join(a.id for a in answers if a.has_run is state) for state in (True, False))
    return f"Your answers that ran: {ran or 'none'}." + f" Not needed here: {idle}." * bool(idle)


def _files_for(folder: Path, id: str) -> list[Path]:
    """A submission may hold the files alone, or the whole folder inside another."""
    patterns = (f"exercises/{id}.py", f"{id}.py", f"*/exercises/{id}.py", f"*/{id}.py")
    return next(filter(None, (sorted(folder.glob(pattern)) for pattern in patterns)), [])


def _is_stub(file: Path, id: str) -> bool:
    """What is wrong with a file that cannot be read comes out when it is loaded."""
    try:
        is_small = file.is_file() and file.stat().st_size < 1 << 20
        return is_small and is_untouched(file.read_bytes(), exercise_named(id))
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
        return False
