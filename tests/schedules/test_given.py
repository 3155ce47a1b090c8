"""A schedule that a user writes runs in the real compiler."""

import numpy as np
import pytest

import minifuser as mf
from compare import assert_same, check, counting, noise
from minifuser.loops import (
    ScheduleError,
    as_one_step,
    bind,
    reorder,
    specialise,
    split,
    stage,
    vectorise,
)
from nests import kernel_of, naive_nest, scheduled, whole

pytestmark = pytest.mark.kernel


def product(a, b):
    return (a[:, :, None] * b).sum(1)


def register_tiles(nest):
    """The loops of a fast matrix product: 4 rows by 2 vectors of sums, and a panel of b."""
    nest = split(nest, "j", 32, fixed=False, at_most=32)
    nest = split(split(nest, "r", 16), "i", 4, tail="step back")
    nest = vectorise(nest, "j")
    nest = reorder(specialise(nest, "r"), "j1", "i1", "r1", "r", "i", "j2", "j")
    nest = bind(bind(nest, "j1", "task"), "i", "unrolled")
    return stage(nest, "in_1", inside="j1")


@pytest.mark.small
def test_the_transformations_compose_to_a_matrix_product():
    (kernel,) = check(
        product, whole(10, 40), whole(40, 50), options=scheduled(register_tiles)
    ).kernels
    assert "sum_3_block[i, j] += load_0 * in_1_tile[r, j]" in kernel.steps[-1].loops
    assert [step.name for step in kernel.steps[:3]] == ["naive", "split", "split"]
    assert str(kernel.variants[0]) == "given: The function register_tiles scheduled it."


@pytest.mark.small
def test_the_naive_nest_is_a_schedule():
    (kernel,) = check(product, whole(3, 4), whole(4, 5), options=scheduled(lambda n: n)).kernels
    assert (len(kernel.steps), kernel.work_groups) == (1, 1)


def test_a_schedule_may_leave_a_nest_to_the_compiler():
    options = scheduled(lambda nest: vectorise(nest, "r") if nest.reduced else NotImplemented)
    compilation = check(lambda x: np.sort(x * x).sum(1), whole(5, 40), options=options)
    assert [kernel.variants[0].name for kernel in compilation.kernels] == ["plain", "given"]


@pytest.mark.parametrize(
    ("schedule", "words"),
    [
        (lambda nest: bind(nest, "i", "lanes"), "a vector has 16 lanes, but i may be longer"),
        (lambda nest: nest.split("i", 4), "it raised AttributeError: .* no attribute 'split'"),
        (lambda nest: None, "a schedule returns a nest, not NoneType"),
        (lambda nest: OTHER, "must be made from the nest that it was given"),
    ],
)
def test_a_wrong_schedule_is_an_error_and_no_fallback(schedule, words):
    with counting() as grown, pytest.raises(ScheduleError, match=words):
        mf.jit(np.negative, options=scheduled(schedule))(whole(40))
    assert (grown.launches, grown.fallbacks) == (0, 0)


OTHER = naive_nest(np.negative, whole(400))


@pytest.mark.parametrize(
    "schedule",
    [
        lambda nest: nest,
        lambda nest: split(nest, "r", 100_000),
        lambda nest: bind(split(nest, "r", 64), "r", "worker"),
        lambda nest: bind(bind(split(nest, "r", 1000), "i", "task"), "r1", "task"),
    ],
)
def test_a_float_sum_is_accurate_under_any_schedule(schedule):
    x = np.full(1 << 20, 0.1, np.float32)
    with counting() as grown:
        total = mf.jit(np.sum, options=scheduled(schedule))(x)
    assert grown.launches == 1
    assert_same(total, x.sum(dtype=np.float64).astype(np.float32), ulps=3)


@pytest.mark.parametrize(
    "schedule",
    [
        lambda nest: nest,
        lambda nest: bind(specialise(nest, "r"), "r", "unrolled"),
        lambda nest: reorder(specialise(nest, "i"), "r", "i"),
    ],
)
def test_a_float_product_keeps_its_order_under_any_schedule(schedule):
    x = np.tile(np.array([1e30, 1e-30], np.float32), (2, 64))
    check(lambda x: x.prod(axis=1), x, options=scheduled(schedule))


@pytest.mark.small
def test_sections_may_have_different_numbers_of_workers():
    def schedule(nest):
        workers = {5: 1, 21: 4, 40: 16}[nest.size("i")]
        return bind(split(nest, "i", workers), "i", "worker") if workers > 1 else nest

    def program(x, y, z):
        return np.concatenate([x + 1, y * 2, -z])

    check(program, whole(5), whole(21), whole(40), kernels=1, options=scheduled(schedule))


def test_the_users_words_stay_out_of_the_kernel():
    def schedule(nest):
        return as_one_step(nest, vectorise(nest, "i"), "secret */", "A secret\n#error")

    kernel = kernel_of(np.negative, noise(40), options=scheduled(schedule))
    assert kernel.steps[1].name == "secret */" and "secret" not in kernel.source


def test_a_static_module_uses_the_schedule_for_other_sizes_too():
    options = scheduled(lambda nest: vectorise(nest, nest.kept[-1]))
    runtime = mf.StaticRuntime(mf.StaticModule(mf.jit(np.negative, options=options), [whole(5)]))
    with counting() as grown:
        assert_same(runtime(whole(77)), -whole(77))
    assert (grown.builds, grown.launches) == (0, 1)
    assert mf.explain(runtime, whole(77)).kernels[0].variants[0].name == "given"


def test_two_workers_may_meet_at_barriers_inside_a_loop():
    """The rows are serial, and a tile is refilled. PoCL 3 has hung or aborted on such loops."""

    def schedule(nest):
        return stage(bind(split(nest, "r", 2), "r", "worker"), "in_0", inside="r1")

    def program(x):
        return (x - x.max(1, keepdims=True)).sum(1)

    check(program, whole(5, 19), options=scheduled(schedule))


@pytest.mark.small
def test_in_place_a_worker_may_overwrite_what_another_has_staged():
    def schedule(nest):
        nest = split(split(nest, "i", 16), "i", 4)
        return stage(bind(nest, "i2", "worker"), "in_0", inside="i1")

    def program(x):
        x *= x

    (kernel,) = check(program, whole(37), options=scheduled(schedule)).kernels
    assert kernel.overwrites and "CLK_GLOBAL_MEM_FENCE" in kernel.source


def test_an_unrolled_block_may_be_cut_short():
    """Oclgrind cannot load this one: its optimiser adds an llvm.assume, which it does not know."""

    def schedule(nest):
        return bind(bind(split(nest, "i", 4), "i1", "task"), "i", "unrolled")

    check(product, whole(17, 5), whole(5, 3), options=scheduled(schedule))
