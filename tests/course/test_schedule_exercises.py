"""The exercises of lessons 15 to 20: what their graders count, and where the answers run."""

import runpy
from random import Random

import numpy as np
import pytest

import minifuser as mf
from compare import counting
from minifuser.loops import bind, reorder, split, stage, vectorise
from minifuser.schedules.nest_kinds import nest_part_for
from minifuser_course import nest_of, traffic_of
from minifuser_course.exercise import Wrong
from minifuser_course.exercises import IDS, exercise_named
from minifuser_course.plan import lesson_file

SECOND_HALF = [id for id in IDS if exercise_named(id).lesson >= 15]


def attention(q, k, v, mask=0):
    e = np.exp((scores := mask + q @ k.mT) - scores.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True) @ v


def grade(id, solution, seed=0):
    for case in exercise_named(id).cases(Random(seed)):
        case.check(solution)


def test_the_counts_are_those_that_the_lessons_work_by_hand():
    transpose = nest_of(lambda a, b: a + b.T, (32, 48), (48, 32))
    assert traffic_of(transpose).fetches == 96 + 96 + 1536
    rows = nest_of(lambda x: x.sum(1), (64, 64), device="gpu")
    assert traffic_of(bind(split(bind(rows, "i", "task"), "r", 32), "r", "worker")).fetches == 576


def test_a_load_from_a_tile_is_an_access_but_no_fetch():
    nest = bind(split(nest_of(np.negative, (64,)), "i", 32), "i1", "task")
    plain, staged = traffic_of(nest), traffic_of(stage(nest, "in_0", inside="i1"))
    assert (staged.fetches, staged.accesses) == (plain.fetches, plain.accesses + 2 * 64)


def test_a_function_of_several_kernels_has_no_one_nest():
    with pytest.raises(mf.MinifuserError, match="one loop nest, not 2"):
        nest_of(lambda x: (x / x.sum(1, keepdims=True)).sum(0), (30, 40))


@pytest.mark.parametrize(
    ("function", "shapes", "part"),
    [
        (lambda a, b: a + b.T, [(4, 5), (5, 4)], "tile_schedule"),
        (lambda a, b: a > b.T, [(4, 5), (5, 4)], None),
        (lambda x, w: np.tanh(x @ w), [(4, 5), (5, 6)], "product_schedule"),
        (lambda x, w: x @ np.tanh(w), [(4, 5), (5, 6)], None),
        (lambda x: x.sum(0), [(4, 5)], "gpu_schedule"),
        (lambda x: x.prod(0), [(4, 5)], None),
        (attention, [(2, 20, 8)] * 3, "attention_schedule"),
        (lambda m, q: attention(q, q, q, m * 2), [(20, 20), (20, 8)], "attention_schedule"),
    ],
)
def test_each_part_is_offered_its_own_kind_of_nest(function, shapes, part):
    assert nest_part_for(nest_of(function, *shapes)) == part


def test_the_lessons_own_product_does_not_pass_the_exercise():
    def six_by_four(nest):
        nest = vectorise(split(split(split(nest, "i", 96), "i", 6), "j", 64), "j")
        nest = reorder(split(nest, "p", 96), "i1", "j1", "p1", "i2", "p", "i", "j2", "j")
        nest = bind(bind(bind(nest, "i1", "task"), "i", "unrolled"), "j2", "unrolled")
        return stage(nest, "in_1", inside="p1")

    with pytest.raises(Wrong, match="whole tiles of 6 rows by 64 columns"):
        grade("product_schedule", six_by_four)


def test_a_tree_with_a_race_is_told_which_workers_race():
    with pytest.raises(Wrong, match="worker 0 reads slot 1 while worker 1 writes it"):
        grade("tree_reduction", lambda workers: [(workers - 1, 1)] * (workers > 1))


def test_a_schedule_that_leaves_the_nest_to_the_compiler_earns_nothing():
    with pytest.raises(Wrong, match="NotImplemented"):
        grade("tile_schedule", lambda nest: NotImplemented)


@pytest.mark.kernel
def test_a_given_tree_is_the_one_that_runs():
    x = np.arange(1200, dtype=np.float32).reshape(4, 300)[1:, 2:]
    rounds = exercise_named("tree_reduction").reference
    for tree, is_right in (rounds, True), (lambda workers: rounds(workers)[1:], False):
        options = mf.Options(replace={"tree_reduction": tree})
        sums = mf.jit(lambda x: x.sum(1), options=options, strict=True)(x)
        assert np.array_equal(sums, x.sum(1)) == is_right


def test_a_search_uses_the_given_model_and_refuses_what_is_no_setting():
    def explained(**parts):
        options = mf.Options(replace=parts, products="kernel")
        return mf.explain(mf.jit(np.matmul, options=options), *np.ones((2, 99, 99), np.float32))

    def model(sizes, setting, cpu):
        return abs(setting["rows"] - 3) + abs(setting["vectors"] - 2) + abs(setting["tiles"] - 5)

    assert "{'rows': 3, 'vectors': 2, 'tiles': 5}" in " ".join(
        str(explained(cost_model=model)).split()
    )
    with pytest.raises(mf.MinifuserError, match="one choice for each knob"):
        explained(autotuner=lambda choices, cost, budget: {"rows": 0})


@pytest.mark.slow
@pytest.mark.kernel
def test_gpt2_writes_on_the_students_attention(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "exercises").mkdir()
    (tmp_path / "exercises/attention_schedule.py").write_text(
        "from minifuser_course.exercises import attention_schedule as reference\n"
        "def attention_schedule(nest):\n"
        "    print('Scheduled', nest.size('r'), 'keys.')\n"
        "    return reference.attention_schedule(nest)\n"
    )
    with counting() as grown:
        runpy.run_path(str(lesson_file(19)))
    printed = capsys.readouterr().out
    assert "Scheduled 64 keys." in printed and "It agrees with NumPy: True" in printed
    assert "Kernels on your schedule: 1" in printed and grown.launches


@pytest.mark.slow
@pytest.mark.kernel
@pytest.mark.parametrize("id", SECOND_HALF)
def test_the_reference_passes_whatever_is_drawn(id):
    with counting() as grown:
        for seed in range(1, 5):
            grade(id, exercise_named(id).reference, seed)
    assert grown.launches
