"""Try a solution on an exercise's cases, from the smallest up. isolation.py starts this."""

from __future__ import annotations

import inspect
import json
import re
import sys
import traceback
import warnings
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from random import Random
from types import FrameType
from typing import Any

import minifuser as mf
from minifuser.runtime.opencl.devices import choose_device
from minifuser_course.exercise import Case, Exercise, Score, Solution, Wrong
from minifuser_course.exercises import exercise_named
from minifuser_course.outcome import Cause, Outcome, Status, failure, section
from minifuser_course.solutions import load_solution


class _Watch:
    """Notices if the student's code runs the reference, by any name and through any detour."""

    def __init__(self, exercise: Exercise) -> None:
        functions = map(inspect.unwrap, (exercise.reference, *exercise.off_limits))
        self._off_limits = {function.__code__ for function in functions}
        self.borrowed = ""

    def __call__(self, function: Solution) -> Solution:
        @wraps(function)
        def watched(*args: Any) -> Any:
            before = sys.getprofile()
            sys.setprofile(self._on_event)
            try:
                return function(*args)
            finally:
                sys.setprofile(before)

        return watched

    def _on_event(self, frame: FrameType, event: str, argument: Any) -> None:
        if event == "call" and frame.f_code in self._off_limits:
            self.borrowed = frame.f_code.co_qualname


def judge(exercise: Exercise, file: Path, seed: int, on_case: Callable[[str], None]) -> Outcome:
    if exercise.needs_device:
        try:
            choose_device()
        except mf.MinifuserError as problem:
            details = f"This exercise runs kernels, but {problem}. `minifuser doctor` can help."
            return Outcome(exercise.id, Status.NO_DEVICE, details)

    watch, shown, score = _Watch(exercise), "", Score(1, "")
    cases = _cases_in_order(exercise, seed)
    try:
        on_case("the top level of your file")
        solution = watch(watch(load_solution)(file, exercise))
        for case in cases:
            on_case(shown := case.shown)
            if isinstance(result := case.check(solution), Score):
                score = result
            if watch.borrowed:
                break
    except BaseException as error:  # `exit()` too.
        parts = [section("The smallest input that fails", shown), *_explained(error, file)]
        cause = _cause_of(error, is_loaded=bool(shown))
        if cause in (Cause.WRONG, Cause.NOT_BUILT) and _fails(exercise.reference, case):
            cause = Cause.GRADER
            parts.insert(0, "The reference fails here too, so the driver may be at fault.")
        outcome = failure(exercise.id, cause, "\n".join(parts))
    else:
        outcome = Outcome(exercise.id, Status.PASSED, score.details, 1)
        if score.credit < 1:
            outcome = failure(exercise.id, Cause.PARTIAL, score.details, score.credit)
    if watch.borrowed:
        details = f"It calls {watch.borrowed}, which is the answer. Write your own."
        return failure(exercise.id, Cause.CALLS_REFERENCE, details)
    return outcome


def _cases_in_order(exercise: Exercise, seed: int) -> list[Case]:
    distinct = {case.shown: case for case in exercise.cases(Random(seed))}.values()
    return sorted(distinct, key=lambda case: (case.is_whole_program, len(case.shown)))


def _fails(solution: Solution, case: Case) -> bool:
    try:
        case.check(solution)
    except Exception:
        return True
    return False


def _cause_of(error: BaseException, is_loaded: bool) -> Cause:
    if isinstance(error, MemoryError):
        return Cause.MEMORY
    if not is_loaded:
        return Cause.SYNTAX if isinstance(error, SyntaxError) else Cause.NOT_LOADED
    if "clBuildProgram failed" in str(error):
        return Cause.NOT_BUILT
    return Cause.WRONG if isinstance(error, Wrong) else Cause.RAISED


def _explained(error: BaseException, file: Path) -> list[str]:
    if isinstance(error, Wrong):
        return [section("Expected", error.expected), section("Got", error.got)]
    return [section("It raised", _traceback(error, file))]


def _traceback(error: BaseException, file: Path) -> str:
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(file)]
    text = "".join([*traceback.format_list(frames[-4:]), *traceback.format_exception_only(error)])
    if not frames and not isinstance(error, SyntaxError | mf.MinifuserError):
        text += "That happened as the compiler used your result. Is it of the right type?"
    # The driver says three times over that a build failed, before it says why.
    return re.sub(r"(clBuildProgram failed: \w+( - )?)+", "", text).replace(str(file), file.name)


def main(id: str, file: str, seed: str, journal_file: str) -> None:
    warnings.simplefilter("ignore")
    with open(journal_file, "w", buffering=1, encoding="utf-8") as journal:

        def note(**fields: Any) -> None:
            print(json.dumps(fields), file=journal)

        def start_case(shown: str) -> None:
            note(case=shown)
            sys.stdout.seek(0)  # It is a file. Only what the last case prints is of interest.
            sys.stdout.truncate()

        outcome = judge(exercise_named(id), Path(file), int(seed), start_case)
        note(**vars(outcome))


if __name__ == "__main__":
    main(*sys.argv[1:])
