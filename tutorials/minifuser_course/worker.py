"""Try a solution on an exercise's cases, from the smallest up. isolation.py starts this."""

from __future__ import annotations

import inspect
import json
import re
import sys
import traceback
import warnings
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from random import Random
from types import FrameType
from typing import Any

import minifuser as mf
from minifuser.runtime.opencl.devices import choose_device
from minifuser_course.exercise import Exercise, Solution, Wrong
from minifuser_course.exercises import exercise_named
from minifuser_course.isolation import Outcome, Status, section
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
    failed = partial(Outcome, exercise.id, Status.FAILED)
    if exercise.needs_device:
        try:
            choose_device()
        except mf.MinifuserError as problem:
            details = f"This exercise runs kernels, but {problem}. `minifuser doctor` can help."
            return Outcome(exercise.id, Status.NO_DEVICE, details)

    watch, shown = _Watch(exercise), ""
    cases = {case.shown: case for case in exercise.cases(Random(seed))}.values()
    credit, details = 1.0, ""
    try:
        solution = watch(watch(load_solution)(file, exercise))
        for case in sorted(cases, key=lambda case: (case.is_whole_program, len(case.shown))):
            on_case(shown := case.shown)
            case.check(solution)
            if watch.borrowed:
                return failed(f"It calls {watch.borrowed}, which is the answer. Write your own.")
        if exercise.score:
            on_case(shown := "the programs that are scored")
            credit, details = exercise.score(solution)
    except Wrong as wrong:
        parts = [section("Expected", wrong.expected), section("Got", wrong.got)]
    except BaseException as error:  # `exit()` too.
        parts = [section("It raised", _traceback(error, file))]
    else:
        return Outcome(
            exercise.id, Status.PASSED if credit == 1 else Status.FAILED, details, credit
        )
    return failed("\n".join([section("The smallest input that fails", shown), *parts]))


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
        note(status=outcome.status, details=outcome.details, credit=outcome.credit)


if __name__ == "__main__":
    main(*sys.argv[1:])
