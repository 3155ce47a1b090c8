"""The reference passes, a stub fails, and so does each plausible mistake.

They are judged in this process, which is many times as quick. test_folder.py tests the isolation.
"""

import doctest
import inspect
import re

import pytest

from compare import counting, fallbacks_allowed
from course.answers import MISTAKES, reference_answer, wrong_answers
from minifuser_course.exercises import IDS, exercise_named
from minifuser_course.outcome import Cause, Status
from minifuser_course.solutions import load_solution
from minifuser_course.stubs import is_untouched, stub_of
from minifuser_course.worker import judge

pytestmark = pytest.mark.parametrize("exercise", [*map(exercise_named, IDS)], ids=IDS)


@pytest.fixture
def judged(exercise, tmp_path):
    def run(text, seed=0):
        (file := tmp_path / f"{exercise.id}.py").write_text(text, encoding="utf-8")
        with fallbacks_allowed():
            return judge(exercise, file, seed, lambda shown: None)

    return run


@pytest.mark.kernel
def test_the_reference_passes_with_real_kernels(exercise, judged):
    with counting() as grown:
        outcome = judged(reference_answer(exercise.id), seed=12345)
    assert outcome.passed and outcome.credit == 1, outcome.report
    assert grown.launches or exercise.id in ("cache_key", "derivative_rule", "undo_broadcast")


def test_the_stub_fails_and_holds_no_answer(exercise, judged):
    stub = stub_of(exercise)
    assert is_untouched(stub.encode(), exercise) and len(exercise.hints) >= 3
    outcome = judged(stub)
    assert not outcome.credit and "NotImplementedError" in outcome.details
    body = inspect.getsource(exercise.reference).split('"""')[-1]
    assert not [
        line for line in map(str.strip, body.splitlines()) if len(line) > 25 and line in stub
    ]


def test_the_example_holds_for_the_reference(exercise, tmp_path):
    (file := tmp_path / "stub.py").write_text(stub_of(exercise), encoding="utf-8")
    names = load_solution(file, exercise).__globals__
    names[exercise.reference.__name__] = inspect.unwrap(exercise.reference)
    example = doctest.DocTestParser().get_doctest(names["__doc__"], names, exercise.id, None, 0)
    results = doctest.DocTestRunner().run(example)
    assert results.attempted and not results.failed


def test_plausible_mistakes_are_rejected(exercise, judged):
    assert len(MISTAKES[exercise.id]) >= 2
    for mistake, text in zip(MISTAKES[exercise.id], wrong_answers(exercise.id), strict=True):
        outcome = judged(text)
        assert outcome.status is Status.FAILED and outcome.credit < 1, mistake
        assert outcome.cause is not Cause.GRADER, outcome.report
        assert re.search("Expected:|You went|It raised", outcome.details), outcome.report
        assert not re.search("NameError|SyntaxError|is the answer", outcome.details), outcome.report


def test_calling_the_reference_earns_nothing(exercise, judged):
    module, name = exercise.reference.__module__, exercise.reference.__name__
    for text in (
        f"from {module} import {name}",
        f"import {module} as m\ndef {name}(*args):\n    return getattr(m, {name!r})(*args)",
    ):
        outcome = judged(text)
        assert not outcome.credit and outcome.cause is Cause.CALLS_REFERENCE
