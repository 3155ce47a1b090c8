"""The recipes for products: each step is right, and so are long sums and special values."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import minifuser as mf
from compare import ALL_ARRAYS_ARE_LARGE, check, counting, noise
from minifuser import loops
from nests import assert_steps_are_right, kernel_of, naive_nest, softmax, whole

CPU = mf.Options("cpu", products="kernel", _tuning=ALL_ARRAYS_ARE_LARGE)
GPU = replace(CPU, schedule="gpu")


def layer(x, w):
    return np.maximum((x * 2) @ w, 1)


def attention(q, k, v):
    return softmax(q @ k.mT / 4) @ v


def causal(q, k, v):
    seen = np.arange(q.shape[-2])[:, None] >= np.arange(k.shape[-2])
    return softmax(np.where(seen, q @ k.mT / 4, -np.inf)) @ v


def biased(q, k, v, bias):
    return softmax(q @ k.mT / 4 + bias) @ v


def log_sum_exp(x):
    top = x.max(-1, keepdims=True)
    return np.log(np.exp(x - top).sum(-1, keepdims=True)) + top


def convolution(x, w):
    return np.tensordot(sliding_window_view(x, (2, 2), (1, 2)), w, 3)


def heads(queries, keys, size=3, dtype="f4"):
    return [noise(n, size, dtype=dtype, seed=at) for at, n in enumerate((queries, keys, keys))]


# The variant, the options, the program and its arguments.
RECIPES = {
    "panels": ("panels", CPU, layer, whole(13, 5), whole(5, 37)),
    "transposed": ("panels", CPU, layer, whole(7, 17), whole(19, 17).T),
    "slabs": ("panels", CPU, layer, whole(5, 70), whole(70, 18)),
    "integers": ("panels", CPU, layer, whole(7, 5, dtype="i8"), whole(5, 20, dtype="i8")),
    "a sum of all": ("panels", CPU, lambda x, w: layer(x, w).sum(), whole(30, 3), whole(3, 17)),
    "softmax": ("panels", CPU, lambda x, w: softmax(x @ w), whole(7, 3), whole(3, 35)),
    "a convolution": ("panels", CPU, convolution, whole(2, 4, 4, 2), whole(2, 2, 2, 9)),
    "tiny": ("tiny matrices", CPU, layer, whole(19, 3, 2), whole(19, 2, 3)),
    "times a vector": ("dot products", CPU, layer, whole(19, 37), whole(37)),
    "a vector times": ("scaled rows", CPU, layer, whole(19), whole(19, 37)),
    "attention": ("rows in lanes", CPU, attention, *heads(19, 27)),
    "causal": ("rows in lanes", CPU, causal, *heads(18, 30)),
    "a bias": ("rows in lanes", CPU, biased, *heads(17, 20), noise(17, 20)),
    "log-sum-exp": ("rows", CPU, log_sum_exp, noise(9, 300)),
    "GPU tiles": ("tiles", GPU, layer, whole(9, 11), whole(11, 10)),
    "GPU attention": ("row per worker", GPU, causal, *heads(5, 11)),
}


@pytest.mark.kernel
@pytest.mark.parametrize("name", RECIPES)
def test_every_step_is_right_on_the_device(name):
    variant, options, function, *arguments = RECIPES[name]
    kernel = assert_steps_are_right(mf.jit(function, options=options), *arguments)
    assert kernel.variants[0].name == variant


@pytest.mark.kernel
@pytest.mark.small
@pytest.mark.parametrize("name", RECIPES)
def test_the_last_step_is_right(name):
    _, options, function, *arguments = RECIPES[name]
    check(function, *arguments, options=options, kernels=1, library_calls=0, ulps=8, scale=1)


@pytest.mark.parametrize("name", RECIPES)
def test_the_last_step_has_no_race_and_stays_in_bounds(name):
    _, options, function, *arguments = RECIPES[name]
    jitted = mf.jit(function, options=options)
    assert_steps_are_right(jitted, *arguments, in_python=True, steps=slice(-1, None))


def step_names(name):
    _, options, function, *arguments = RECIPES[name]
    return [step.name for step in kernel_of(function, *arguments, options=options).steps]


def test_the_recipes_read_as_the_textbooks_do():
    assert step_names("panels")[:5] == ["naive", "tile", "reorder and vectorise", "unroll", "stage"]
    assert step_names("causal")[4:] == ["divide last", "online", "cache", "unroll", "skip blocks"]
    assert "online" in step_names("log-sum-exp")
    assert "skip blocks" not in step_names("attention")


@pytest.mark.parametrize(("width", "dtype", "sums"), [(16, "f4", 24), (8, "f4", 6), (16, "f8", 12)])
def test_the_tile_follows_the_vector_width(monkeypatch, width, dtype, sums):
    monkeypatch.setenv("MINIFUSER_VECTOR_WIDTH", str(width))
    arguments = np.zeros((600, 64), dtype), np.zeros((64, 256), dtype)
    assert f"_block[{sums}];" in kernel_of(layer, *arguments, options=mf.Options("cpu")).source


def test_a_wrong_vector_width_is_an_error(monkeypatch):
    monkeypatch.setenv("MINIFUSER_VECTOR_WIDTH", "avx2")
    with pytest.raises(mf.MinifuserError, match="4, 8 or 16 floats, not 'avx2'"):
        mf.explain(layer, whole(3, 3), whole(3, 3))


@pytest.mark.kernel
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((20, 300_000), (300_000, 20)),
        ((300, 3000), (3000, 50)),
        (3_000_000, 3_000_000),
        ((300, 30_000), 30_000),
        (30_000, (30_000, 300)),
    ],
)
def test_a_long_sum_is_about_as_accurate_as_numpys(left, right):
    """All terms are positive, so that errors have the best chance to pile up."""
    a, b = (np.random.default_rng(0).random(shape, np.float32) for shape in (left, right))
    with counting() as grown:
        got = mf.jit(np.matmul, strict=True, options=mf.Options(products="kernel"))(a, b)
    exact = a.astype(np.float64) @ b.astype(np.float64)
    ours, numpys = (np.max(abs(each / exact - 1)) for each in (got, a @ b))
    assert grown.launches == 1
    assert ours <= 4 * max(numpys, np.finfo(np.float32).eps)


@pytest.mark.kernel
@pytest.mark.parametrize("options", [CPU, GPU])
@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("operand", range(3))
def test_a_special_value_in_a_masked_block_shows_where_numpys_does(options, special, operand):
    arguments = heads(40, 64)
    arguments[operand][-1, 1] = special
    check(causal, *arguments, options=options, kernels=1, ulps=8, scale=1)


@pytest.mark.kernel
@pytest.mark.parametrize("options", [CPU, GPU])
@pytest.mark.parametrize("filler", [-np.inf, -1e9])
def test_rows_that_are_masked_at_the_start_at_the_end_or_all_along(options, filler):
    def masked(q, k, v, seen):
        return softmax(np.where(seen, q @ k.T, filler)) @ v

    seen = np.ones((48, 64), bool)
    seen[:16, :50] = seen[16:32] = seen[32:, 5:] = False
    check(masked, *heads(48, 64), seen, options=options, kernels=1, ulps=8, scale=1)
    bias = np.where(seen, 0, filler).astype("f4")
    check(biased, *heads(48, 64), bias, options=options, kernels=1, ulps=8, scale=1)


@pytest.mark.kernel
def test_a_maximum_that_grows_in_every_block():
    q, k, v = heads(16, 200)
    check(biased, q, k, v, np.arange(200, dtype="f4") * 3, options=CPU, kernels=1, ulps=8, scale=1)


@pytest.mark.parametrize(("poison", "reads_all_keys"), [(0, False), (np.inf, True)])
def test_masked_blocks_are_skipped_unless_their_values_are_not_finite(poison, reads_all_keys):
    q, k, v = heads(16, 40)
    v[-1, 0] = poison
    (nest,) = kernel_of(causal, q, k, v, options=CPU).nests
    arrays = [np.arange(16)[:, None], np.arange(40), q, k.T, v]
    arrays = {f"in_{at}": each for at, each in enumerate(arrays)} | {"out_0": np.empty_like(q)}
    keys = {touch.element[1] for touch in loops.interpret(nest, arrays) if touch.array == "in_3"}
    assert {*range(16)} <= keys
    assert (39 in keys) == reads_all_keys
    assert 30 not in keys


@pytest.mark.kernel
@pytest.mark.parametrize("poison", [0, np.inf])
def test_blocks_can_be_skipped_inside_the_lanes(poison):
    def rows_in_lanes(nest):
        nest = loops.bound(loops.divide_last(nest), "x", 3)
        nest = loops.reorder(loops.vectorise(nest, "i"), "i1", "i", "r")
        return loops.skip_blocks(loops.online(nest, "r"))

    q, k, v = heads(19, 27)
    v[-1, 0] = poison
    options = replace(CPU, replace={"schedule": rows_in_lanes})
    check(causal, q, k, v, options=options, kernels=1, ulps=8, scale=1)


@pytest.mark.kernel
@pytest.mark.small
@pytest.mark.parametrize("columns", [2, 15, 16, 17])
def test_a_transposed_tile_may_be_narrower_than_a_vector(columns):
    def narrow_panel(nest):
        nest = loops.bound(loops.bound(nest, "j", columns), "p", 20)
        nest = loops.reorder(loops.vectorise(nest, "j"), "j1", "i", "p", "j")
        return loops.stage(nest, "in_1", "j1")

    options = replace(CPU, replace={"schedule": narrow_panel})
    check(np.matmul, whole(3, 20), whole(columns, 20).T, options=options, kernels=1)


@pytest.mark.kernel
def test_every_term_is_multiplied_out_where_numpy_may_take_a_short_cut():
    def products(zero, signs, column):
        return np.inner(zero, column), np.einsum("mn,kj->mk", signs, column)

    with counting() as grown:
        arguments = np.zeros((1, 1)), np.array([[1.0, -2, 2]]), np.array([[np.inf], [1]])
        got = mf.jit(products, options=CPU)(*map(np.float32, arguments))
    np.testing.assert_array_equal(got, [[[np.nan, 0]], [[np.nan, 1]]])
    assert grown.launches


@pytest.mark.kernel
def test_a_product_may_update_an_argument_but_not_write_over_its_own_operand():
    def descend(w, x, g):
        w -= x.T @ g

    def square(a):
        a += a @ a

    assert (
        check(descend, whole(20, 37), whole(9, 20), whole(9, 37), options=CPU).kernels[0].overwrites
    )
    assert not check(square, whole(37, 37), options=CPU).kernels[0].overwrites


@pytest.mark.parametrize(
    ("step", "rule"),
    [
        (lambda nest: loops.bind(loops.split(nest, "p", 2), "p", "worker"), "only a product has"),
        (lambda nest: loops.reorder(nest, "p", "r"), "needs room for each step of r"),
        (lambda nest: loops.stage(nest, "div_5", "i"), "needs a product or a reduction"),
        (lambda nest: loops.online(nest, "i"), "takes a reduced axis"),
        (lambda nest: loops.online(loops.split(nest, "r", 4), "r"), "outermost reduced axis"),
        (loops.skip_blocks, "after online"),
        (lambda nest: loops.divide_last(loops.divide_last(nest)), "no sum has terms"),
    ],
)
def test_an_illegal_step_names_its_rule(step, rule):
    with pytest.raises(loops.ScheduleError, match=rule):
        step(naive_nest(attention, *heads(19, 27)))
