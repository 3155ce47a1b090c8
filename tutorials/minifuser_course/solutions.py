"""Load a student's function from its file."""

from __future__ import annotations

import linecache
from pathlib import Path

from minifuser import MinifuserError
from minifuser.files import new_module
from minifuser_course.exercise import Exercise, Solution


def load_solution(file: Path, exercise: Exercise) -> Solution:
    try:
        source = file.read_bytes()
    except OSError as error:
        raise MinifuserError(f"cannot read {file}: {error.strerror}") from None
    linecache.checkcache(str(file))
    module = new_module(exercise.id, file)
    exec(compile(source, str(file), "exec", dont_inherit=True), vars(module))
    solution: Solution | None = getattr(module, exercise.reference.__name__, None)
    if not callable(solution):
        raise MinifuserError(f"{file} must define the function {exercise.reference.__name__}")
    return solution
