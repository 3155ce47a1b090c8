"""The capstone's reference, its tools and its pass mark, under several seeds."""

import zipfile
from pathlib import Path
from random import Random

import pytest

from minifuser.passes.fuse import order_merges
from minifuser_course import cost
from minifuser_course.exercises import fusion_policy
from minifuser_course.exercises.fusion_policy import better_order, drawn_programs, measured, traced
from minifuser_course.merging import BYTES_PER_KERNEL
from minifuser_course.outcome import Cause
from minifuser_course.worker import judge

SEEDS = [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 20))]


def score_of(graph, policy):
    kernels, moved = measured(graph, policy)
    return kernels * BYTES_PER_KERNEL + moved


@pytest.mark.parametrize("seed", SEEDS)
def test_the_reference_is_no_worse_than_the_compiler_on_any_program(seed):
    for program in drawn_programs(Random(seed)):
        graph = traced(*program)
        assert score_of(graph, better_order) <= score_of(graph, order_merges), program


@pytest.mark.parametrize("seed", SEEDS)
def test_cost_foretells_the_score_of_any_order(seed):
    random, foretold = Random(seed), []

    def shuffled(pairs):
        tiers = [random.sample(pairs, len(pairs) // 2), random.sample(pairs, len(pairs) - 1)]
        foretold.append(cost(pairs, tiers))
        return tiers

    for program in drawn_programs(random):
        assert score_of(traced(*program), shuffled) == foretold[-1], program


@pytest.mark.parametrize("seed", SEEDS)
def test_the_first_versions_reference_earns_all_the_points(seed):
    with zipfile.ZipFile(Path(__file__).parent / "version_1_solved.zip") as archive:
        exec(archive.read("exercises/fusion_policy.py"), names := {"__name__": "old"})
    assert next(fusion_policy.cases(Random(seed))).check(names["better_order"]).credit == 1


def test_to_call_the_reference_only_on_the_scored_programs_earns_nothing(tmp_path):
    (file := tmp_path / "fusion_policy.py").write_text(
        "from minifuser_course.exercises import fusion_policy\n"
        "def better_order(pairs):\n"
        "    is_large = any(pair.value.type.size > 10_000 for pair in pairs)\n"
        "    return fusion_policy.better_order(pairs) if is_large else [pairs]\n"
    )
    outcome = judge(fusion_policy.EXERCISE, file, 0, len)
    assert outcome.cause is Cause.CALLS_REFERENCE and not outcome.credit
