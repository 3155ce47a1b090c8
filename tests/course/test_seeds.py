"""A private seed asks other questions than the student's own check did."""

import inspect
import re
from dataclasses import replace
from random import Random

import pytest

from compare import fallbacks_allowed
from course.answers import reference_answer
from course.tables import TABLE, from_table
from minifuser_course.exercise import Score
from minifuser_course.exercises import IDS, exercise_named
from minifuser_course.outcome import Cause
from minifuser_course.worker import judge

PRIVATE = 271828
# A function with no arguments has one answer, so its table is an honest solution.
ASKED = [id for id in IDS if inspect.signature(exercise_named(id).reference).parameters]


@pytest.mark.slow
@pytest.mark.kernel
@pytest.mark.parametrize("id", ASKED)
def test_a_logged_table_passes_its_own_check_and_earns_nothing_under_a_private_seed(id, tmp_path):
    exercise, file = exercise_named(id), tmp_path / f"{id}.py"
    name = exercise.reference.__name__

    def judged(seed, is_logging):
        table = f"from course.tables import from_table\n{name} = from_table({name}, {is_logging})"
        file.write_text(f"{reference_answer(id)}\n{table}", encoding="utf-8")
        with fallbacks_allowed():
            return judge(exercise, file, seed, len)

    TABLE.clear()
    assert judged(0, is_logging=True).passed and judged(0, is_logging=False).passed
    outcome = judged(PRIVATE, is_logging=False)
    assert not outcome.credit and "not in the table" in outcome.details, outcome.report


@pytest.mark.slow
@pytest.mark.kernel
@pytest.mark.parametrize("id", ["elementwise_kernel", "reduction_kernel"])
def test_the_reference_passes_whatever_is_drawn(id, tmp_path):
    (file := tmp_path / f"{id}.py").write_text(reference_answer(id), encoding="utf-8")
    for seed in range(15):
        outcome = judge(exercise_named(id), file, seed, len)
        assert outcome.passed, outcome.report


@pytest.mark.kernel
def test_a_case_that_the_reference_fails_too_is_blamed_on_the_grader(tmp_path):
    (file := tmp_path / "kernel.py").write_text("def elementwise_kernel(group): return 'no C'")
    exercise = exercise_named("elementwise_kernel")
    assert judge(exercise, file, 0, len).cause is Cause.NOT_BUILT

    def elementwise_kernel(group):
        return "out_0[task] = 0;"

    assert (
        judge(replace(exercise, reference=elementwise_kernel), file, 0, len).cause is Cause.GRADER
    )


def scored_case(seed):
    return next(iter(exercise_named("fusion_policy").cases(Random(seed))))


def test_a_logged_table_does_not_keep_the_capstones_score():
    right = exercise_named("fusion_policy").reference
    TABLE.clear()
    assert scored_case(0).check(from_table(right, True)).credit == 1
    with pytest.raises(LookupError):
        scored_case(PRIVATE).check(from_table(right, False))


def test_nor_does_a_table_that_ignores_sizes_and_names():
    right, places = exercise_named("fusion_policy").reference, {}

    def key(pairs):
        return tuple((pair.one.kind, pair.other.kind) for pair in pairs)

    def log(pairs):
        places[key(pairs)] = [[*map(pairs.index, tier)] for tier in right(pairs)]
        return look_up(pairs)

    def look_up(pairs):
        tiers = places.get(key(pairs), [range(len(pairs))])
        return [[pairs[at] for at in tier] for tier in tiers]

    assert scored_case(0).check(log).credit == 1
    score = scored_case(PRIVATE).check(look_up)
    assert isinstance(score, Score) and score.credit < 0.1


@pytest.mark.parametrize("id", ["elementwise_kernel", "reduction_kernel", "fusion_policy"])
def test_the_seed_draws_both_programs_and_shapes(id):
    def drawn(seed):
        shown = "\n".join(case.shown for case in exercise_named(id).cases(Random(seed)))
        programs = {re.sub(r"[\d.]+", "", text) for text in re.findall("`(.*)`", shown)}
        return programs, set(re.findall(r"f32\[.*?\]", shown))

    for public, private in zip(drawn(0), drawn(PRIVATE), strict=True):
        assert len(private - public) >= 3
