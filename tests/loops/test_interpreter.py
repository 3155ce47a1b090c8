"""The interpreter reports who touches what, and catches what a wrong nest would do."""

import numpy as np
import pytest

import minifuser as mf
from minifuser.loops import bind, interpret, lowering, reorder, split, stage, vectorise
from minifuser.loops.axes import linked
from minifuser.loops.tree import Comment
from nests import naive_nest, whole

ARRAYS = dict.fromkeys(["in_0", "in_1", "out_0"], whole(4, 6))


def transposing(rows=4, columns=6):
    return naive_nest(lambda a, b: a + b.T, whole(rows, columns), whole(columns, rows))


def forged(nest, name, **changes):
    """No transformation would allow it."""
    axes = (axis._replace(**changes) if axis.name == name else axis for axis in nest.axes)
    return nest.changed(axes=linked(axes))


def written(nest, array="out_0"):
    return [touch for touch in interpret(nest) if touch.array == array and touch.is_write]


def test_it_fills_the_outputs():
    a, b, out = whole(4, 6), whole(6, 4, seed=1), np.zeros((4, 6), "f4")
    list(interpret(transposing(), {"in_0": a, "in_1": b.T, "out_0": out}))
    np.testing.assert_array_equal(out, a + b.T)


def test_the_order_of_the_accesses_is_that_of_the_loops():
    nest = transposing()
    assert [each.element for each in written(nest)] == list(np.ndindex(4, 6))
    tiled = reorder(split(split(nest, "i", 2), "j", 2), "i1", "j1", "i", "j")
    first = [each.element for each in written(tiled)][:6]
    assert first == [(0, 0), (0, 1), (1, 0), (1, 1), (0, 2), (0, 3)]


def test_each_access_has_its_task_worker_and_lane():
    nest = bind(bind(split(transposing(4, 20), "i", 2), "i1", "task"), "i", "worker")
    touches = {each.element: each for each in written(vectorise(nest, "j"))}
    assert len(touches) == 80
    assert (touches[3, 18].task, touches[3, 18].worker, touches[3, 18].lane) == (1, 1, 2)
    assert touches[0, 0].moment == touches[1, 15].moment < touches[0, 16].moment


def test_a_vector_that_steps_back_repeats_elements():
    nest = vectorise(naive_nest(np.negative, whole(37)), "i", tail="step back")
    assert [each.element[0] for each in written(nest)] == [*range(32), *range(21, 37)]


def test_workers_combine_in_a_tree():
    nest = bind(split(naive_nest(np.sum, whole(16)), "r", 8), "r", "worker")
    writers = [each.worker for each in written(nest, "shared")]
    assert writers == [*range(8), *range(4), *range(2), 0]


def test_a_split_reduction_goes_through_scratch_memory_and_another_launch():
    nest = bind(bind(split(naive_nest(np.sum, whole(40)), "r", 10), "i", "task"), "r1", "task")
    parts = [(t.launch, t.task, t.is_write) for t in interpret(nest) if t.array == "sum_1_parts"]
    assert parts == [*((0, task, True) for task in range(4)), *[(1, 0, False)] * 4]


def test_two_tasks_that_store_one_element_are_a_race():
    nest = bind(split(naive_nest(np.negative, whole(37)), "i", 16), "i1", "task")
    with pytest.raises(mf.MinifuserError, match=r"race on out_0\[21\], .* task 1 and .* task 2"):
        list(interpret(forged(nest, "i1", steps_back=True)))


def test_a_tile_without_its_barrier_is_a_race(monkeypatch):
    tiled = reorder(split(split(transposing(4, 4), "i", 2), "j", 2), "i1", "j1", "i", "j")
    nest = stage(bind(bind(tiled, "i", "worker"), "j", "worker"), "in_1", "j1")
    assert len(written(nest, "in_1_tile")) == 16
    monkeypatch.setattr(lowering, "Barrier", lambda: Comment("No barrier."))
    with pytest.raises(mf.MinifuserError, match="race on in_1_tile"):
        list(interpret(nest))


def test_an_access_past_the_end_or_in_a_gap_is_out_of_bounds():
    short = split(naive_nest(np.negative, whole(5)), "i", 8)
    with pytest.raises(mf.MinifuserError, match="position -3 is out of bounds for in_0"):
        list(interpret(forged(short, "i1", steps_back=True)))
    strided = naive_nest(np.negative, whole(10)[::2])
    with pytest.raises(mf.MinifuserError, match="position 1 is out of bounds for in_0"):
        list(interpret(strided.changed(numbers={**strided.numbers, "in_0_stride_i": 1})))


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"in_0": whole(4, 6)}, "the array in_1 is missing"),
        ({"x": whole(4, 6), **ARRAYS}, "there is no array 'x'; they are in_0, in_1, out_0"),
        (ARRAYS, r"in_1 must be an array of the type f32\[4,6, strides=\[1,4\]\]"),
    ],
)
def test_the_arrays_must_be_those_of_the_nest(arrays, words):
    with pytest.raises(mf.MinifuserError, match=words):
        interpret(transposing(), arrays)


def test_a_large_nest_is_refused_at_once():
    with pytest.raises(mf.MinifuserError, match="takes 65,536 elements, not 1,000,000"):
        interpret(naive_nest(np.negative, whole(1000, 1000)))
