"""Each transformation does what it says, and each rule refuses with the axis and the reason."""

import numpy as np
import pytest

import minifuser as mf
from minifuser.loops import (
    ScheduleError,
    as_one_step,
    bind,
    bound,
    cache,
    flatten,
    merge,
    prefetch,
    reorder,
    specialise,
    split,
    stage,
    stream,
    vectorise,
)
from nests import naive_nest, softmax, whole


def double_in_place(x):
    x *= 2


NESTS = {
    "rows": lambda: naive_nest(softmax, whole(40, 37)),  # The axes i and r.
    "turned": lambda: naive_nest(lambda a, b: a + b.T, whole(40, 37), whole(37, 40)),  # i and j.
    "colours": lambda: naive_nest(lambda a, b: a + b, whole(40, 3), whole(3)),
    "in place": lambda: naive_nest(double_in_place, whole(37)),
    "two axes": lambda: naive_nest(lambda x: x.sum((0, 2)), whole(5, 6, 7)),  # i, r and s.
    "empty": lambda: naive_nest(lambda x: x.sum(1), whole(5, 0)),
    "product": lambda: naive_nest(lambda x: x.prod((0, 2)), whole(5, 6, 7)),
}
BACK = {"tail": "step back"}

# The nest, the schedule, and words of the error.
ILLEGAL = [
    ("rows", lambda n: split(n, "k", 4), "'k' cannot be the axis. The choices are 'i', 'r'"),
    ("rows", lambda n: split("i", n, 4), "the first argument is the nest, not str"),
    ("rows", lambda n: split(n, "i", 0), "the factor must be a whole number from 1"),
    ("rows", lambda n: split(n, "i", 2.5), "the factor must be a whole number"),
    ("rows", lambda n: split(n, "i", 10**30), "the factor must be a whole"),
    ("rows", lambda n: split(n, "i", 4, tail="mask"), "'mask' cannot be the tail"),
    ("rows", lambda n: split(n, "i", 4, fixed=False, **BACK), "only a fixed step can step back"),
    ("rows", lambda n: split(n, "i", 8, fixed=False, at_most=4), "at_most must be .* from 8"),
    ("rows", lambda n: split(n, "r", 4, passes=[3]), "3 cannot be a pass over the row"),
    ("rows", lambda n: split(n, "i", 4, passes=[1]), "only some passes have i1, so it must be red"),
    ("rows", lambda n: split(split(n, "r", 4, passes=[1]), "r", 3), "fixed multiple of that of r2"),
    ("rows", lambda n: split(bind(n, "i", "task"), "i", 4), "i is bound to 'task' already"),
    ("rows", lambda n: bind(n, "i", "thread"), "'thread' cannot be the role"),
    ("rows", lambda n: reorder(n, "i", "i"), "i is named twice"),
    ("rows", lambda n: reorder(split(n, "i", 4), "i", "i1"), "i starts from i1, so must stay"),
    ("rows", lambda n: merge(n, "i", "r"), "r and i must be both kept or both reduced"),
    ("turned", lambda n: merge(n, "j", "i"), "each directly inside the one before"),
    ("turned", lambda n: merge(split(n, "i", 1), "i", "j"), "i is split"),
    ("rows", lambda n: bound(n, "r", 36), "r has 37 elements, which is over the limit"),
    ("rows", lambda n: reorder(n, ["r", "i"]), "each is an argument of its own"),
    ("turned", lambda n: n.size("r"), r"nest.size\('r'\): the dimensions are 'i', 'j'"),
    ("turned", lambda n: cache(n, "add_2"), "There is none"),
    # Tasks and workers.
    ("turned", lambda n: bind(n, "j", "task"), "tasks must be the outermost axes, but j is inside"),
    ("rows", lambda n: bind(bind(split(n, "i", 4), "i1", "task"), "i", "task"), "one axis of task"),
    (
        "two axes",
        lambda n: bind(bind(bind(n, "i", "task"), "r", "task"), "s", "task"),
        "only one reduced axis can be tasks, not r and s",
    ),
    ("rows", lambda n: bind(n, "i", "worker"), "fixed number of workers, but i has no limit"),
    ("rows", lambda n: bind(split(n, "r", 12), "r", "worker"), "r needs a power of two .* not 12"),
    ("rows", lambda n: bind(split(n, "i", 1 << 20), "i", "worker"), "i makes 1,048,576 workers"),
    (
        "rows",
        lambda n: bind(bind(split(specialise(n, "i"), "r", 4), "r", "worker"), "i", "worker"),
        "workers that share the reduced axis r can have no other axis",
    ),
    # Lanes and unrolling.
    ("rows", lambda n: bind(n, "r", "lanes"), "16 lanes, but r may be longer. Split it by 16"),
    ("rows", lambda n: bind(split(n, "r", 1), "r1", "lanes"), "they go on r, not on r1"),
    ("turned", lambda n: vectorise(merge(n, "i", "j"), "i_j"), "the merged i_j has no stride"),
    ("rows", lambda n: vectorise(vectorise(n, "r"), "i"), "only if nothing is reduced"),
    ("colours", lambda n: flatten(n, "j"), "inside one that is vectorised already"),
    ("colours", lambda n: flatten(vectorise(n, "i"), "j"), "only if i always has 16 elements"),
    ("rows", lambda n: bind(n, "i", "unrolled"), "step of i is to be written out, but it has no l"),
    (
        "turned",
        lambda n: bind(bind(specialise(specialise(n, "i"), "j"), "i", "unrolled"), "j", "unrolled"),
        "j makes 1,480 copies of the body",
    ),
    ("empty", lambda n: bind(specialise(n, "r"), "r", "lanes"), "r is empty, but a task or a vec"),
    # The order of a product, and tails.
    ("product", lambda n: vectorise(n, "s"), "NumPy's order.* the steps of s cannot run at once"),
    ("product", lambda n: reorder(n, "s", "r"), "NumPy's order.* s must stay inside r"),
    ("rows", lambda n: split(n, "r", 4, **BACK), "r1 steps back over elements that are counted"),
    ("in place", lambda n: split(n, "i", 4, **BACK), "i1 steps back over .* overwritten"),
    ("turned", lambda n: bind(split(n, "i", 4, **BACK), "i1", "task"), "store the same elements"),
    ("colours", lambda n: vectorise(n, "j", **BACK), "because a block of j has only 3"),
    (
        "in place",
        lambda n: vectorise(bind(split(n, "i", 32), "i1", "task"), "i", **BACK),
        "i2 cannot step back to take 16 elements, because a block of i has only 5",
    ),
    # Memory.
    ("rows", lambda n: reorder(n, "r", "i"), "max_1_all needs room for each step of i"),
    ("rows", lambda n: reorder(bound(n, "i", 1 << 20), "r", "i"), "over i, .* of private memory"),
    ("rows", lambda n: cache(n, "exp_3"), "exp_3_cached needs room for each step of r"),
    ("rows", lambda n: cache(n, "max_1"), "'max_1' cannot be a value that changes along a row"),
    ("rows", lambda n: cache(bound(n, "r", 1 << 24), "exp_3"), "over r, .* of local memory"),
    (
        "rows",
        lambda n: cache(bind(bind(n, "i", "task"), "r", "task"), "exp_3"),
        "the cached exp_3 does not outlive a launch",
    ),
    ("turned", lambda n: stage(n, "out_0", "i"), "'out_0' cannot be the array"),
    ("turned", lambda n: stage(n, "in_1", "j"), "in_1 does not change inside j"),
    ("turned", lambda n: stage(n, "in_1", "i"), "in_1_tile needs room for each step of j"),
    ("turned", lambda n: stage(vectorise(n, "i"), "in_1", "i"), "so i must be inside it"),
    ("turned", lambda n: stream(n, "out_0"), "only full vectors of neighbouring elements of out_0"),
    ("in place", lambda n: stream(vectorise(n, "i", **BACK), "out_0"), "works in place"),
    ("colours", lambda n: prefetch(n, "in_1", "i", 4), "'i' cannot be a dimension of in_1"),
    ("rows", lambda n: as_one_step(split(n, "i", 2), n, "", ""), "must be made from the first"),
]


@pytest.mark.parametrize(("nest", "schedule", "words"), ILLEGAL, ids=[w for _, _, w in ILLEGAL])
def test_an_illegal_step_names_the_axis_and_the_rule(nest, schedule, words):
    with pytest.raises(ScheduleError, match=words) as caught:
        schedule(NESTS[nest]())
    assert "\n" not in str(caught.value)


def test_an_error_starts_with_the_call():
    with pytest.raises(mf.MinifuserError, match=r"^vectorise\(nest, 'j', tail='step back'\): j1 "):
        vectorise(NESTS["colours"](), "j", **BACK)


def test_a_transformation_leaves_its_nest_as_it_was():
    nest = NESTS["rows"]()
    text, numbers = str(nest), dict(nest.numbers)
    changed = cache(specialise(bind(split(nest, "i", 8, fixed=False), "i1", "task"), "r"), "exp_3")
    assert (str(nest), nest.numbers, nest.history) == (text, numbers, [nest])
    assert changed.history[0] is nest and len(changed.history) == 5


def test_tiles_are_two_splits_and_a_reorder():
    nest = reorder(split(split(NESTS["turned"](), "i", 8), "j", 8), "i1", "j1", "i", "j")
    assert str(bind(nest, "i1", "task")).splitlines() == [
        "for i1 in tasks(0, 40, 8):",
        "    for j1 in range(0, 37, 8):",
        "        for i in range(i1, i1 + 8):",
        "            for j in range(j1, min(j1 + 8, 37)):",
        "                out_0[i, j] = in_0[i, j] + in_1[j, i]",
    ]


def test_a_value_is_computed_in_the_outermost_loop_that_it_depends_on():
    nest = naive_nest(lambda x, w: x * np.exp(w), whole(40, 37), whole(40, 1))
    assert str(nest).splitlines() == [
        "for i in range(40):",
        "    exp_2 = exp(in_0[i])",
        "    for j in range(37):",
        "        out_0[i, j] = in_1[i, j] * exp_2",
    ]
    assert "        out_0[i, j] = in_1[i, j] * exp(in_0[i])" in str(reorder(nest, "j", "i"))


def test_an_accumulator_has_a_slot_for_each_kept_step_inside_the_reduction():
    nest = naive_nest(lambda x: x.max(0), whole(40, 37))
    assert str(reorder(bound(nest, "i", 64), "r", "i")).splitlines() == [
        "max_1_all[:] = -inf",
        "for r in range(40):",
        "    for i in range(37):",
        "        max_1_all[i] = max(max_1_all[i], in_0[r, i])",
        "for i in range(37):",
        "    out_0[i] = max_1_all[i]",
    ]


def test_a_pass_may_have_an_axis_of_its_own():
    lines = str(split(NESTS["rows"](), "r", 8, passes=[1])).splitlines()
    assert [line.split()[1] for line in lines if " in range" in line] == ["i", "r", "r1", "r", "r"]


def test_several_transformations_can_be_one_step():
    nest = NESTS["rows"]()
    step = as_one_step(nest, bind(split(nest, "i", 8), "i1", "task"), "share", "Why.").last_step
    assert step[:3] == ("share", "Why.", ("split(nest, 'i', 8)", "bind(nest, 'i1', 'task')"))
    assert step.before is nest
