"""A student's folder: make it, check it, and compile with what is in it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from minifuser import MinifuserError, Options
from minifuser.files import FilePath, write_whole
from minifuser_course.exercises import IDS, exercise_named
from minifuser_course.isolation import Outcome, Status, run_isolated
from minifuser_course.plan import FILE_NAME, Plan, lesson_files, read_plan
from minifuser_course.rendering import rendered
from minifuser_course.solutions import load_solution
from minifuser_course.stubs import is_untouched, stub_of


def start(folder: Path, plan: Plan) -> list[Path]:
    """Write whichever files are missing, and return those. None that exists is touched."""
    exercises = [exercise_named(id) for id in plan.points]
    lessons = [
        (lesson, [f"`{e.id}` ({plan.points[e.id]:g})" for e in exercises if e.lesson == number])
        for number, lesson in enumerate(lesson_files(), 1)
    ]
    texts = {
        "README.md": rendered("README.md", lessons=lessons),
        FILE_NAME: str(replace(plan, seed=0)),
        "test_course.py": rendered("test_course.py"),
        **{f"lessons/{lesson.name}": lesson.read_text("utf-8") for lesson in lesson_files()},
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


def plan_of(folder: FilePath) -> Plan:
    if not Path(folder, FILE_NAME).is_file():
        raise MinifuserError(
            f"{folder} has no {FILE_NAME}, so it is no course. `minifuser course start` makes one"
        )
    return read_plan(Path(folder, FILE_NAME))


def exercises_in(folder: FilePath) -> list[str]:
    """The ids of a course folder's exercises."""
    return list(plan_of(folder).points)


def check(folder: FilePath, id: str) -> Outcome:
    """Test one exercise, in a process of its own. The result has `.passed` and `.report`."""
    return next(outcomes(Path(folder), plan_of(folder), [id]))


def outcomes(folder: Path, plan: Plan, ids: Sequence[str]) -> Iterator[Outcome]:
    def outcome(id: str) -> Outcome:
        try:
            file = _file_for(folder, id)
            if _is_stub(file, id):
                return Outcome(id, Status.NOT_STARTED, f"Write your answer in {file}.")
        except MinifuserError as problem:
            return Outcome(id, Status.FAILED, str(problem))
        return run_isolated(id, file, plan.seed, plan.seconds)

    for id in ids:
        exercise_named(id)
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as threads:
        yield from threads.map(outcome, ids)


def options_from(path: FilePath) -> Options:
    """Options that compile with every exercise that a folder has started, or with one file."""
    replacements = {}
    for id, file in solution_files(Path(path)).items():
        if not _is_stub(file, id):
            exercise = exercise_named(id)
            replacements[exercise.part] = load_solution(file, exercise)
    return Options(replace=replacements)


def solution_files(path: Path) -> dict[str, Path]:
    if path.suffix == ".py":
        return {exercise_named(path.stem).id: path}
    files = {id: path / "exercises" / f"{id}.py" for id in IDS if id in plan_of(path).points}
    return {id: file for id, file in files.items() if file.exists()}


def _file_for(folder: Path, id: str) -> Path:
    """A submission may hold the files alone, or the whole folder inside another."""
    usual = folder / "exercises" / f"{id}.py"
    for pattern in (f"exercises/{id}.py", f"{id}.py", f"*/exercises/{id}.py", f"*/{id}.py"):
        found = sorted(folder.glob(pattern))
        if len(found) > 1:
            raise MinifuserError(f"There are two answers, {found[0]} and {found[1]}. Keep one.")
        if found:
            return found[0]
    raise MinifuserError(f"There is no file {usual}. `minifuser course start` puts it back.")


def _is_stub(file: Path, id: str) -> bool:
    """What is wrong with a file that cannot be read comes out when it is loaded."""
    try:
        is_small = file.is_file() and file.stat().st_size < 1 << 20
        return is_small and is_untouched(file.read_bytes(), exercise_named(id))
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
        return False
