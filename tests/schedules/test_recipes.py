"""Each tuned variant is chosen where it should be, and gives NumPy's bits.

Most cases shrink the tuning constants, so that small arrays reach every edge of a block.
"""

from dataclasses import replace

import numpy as np
import pytest

import minifuser as mf
from compare import ALL_ARRAYS_ARE_LARGE, assert_same, check, counting, noise
from minifuser import loops
from minifuser.codegen import source
from minifuser.compile import compile_graph
from minifuser.loops.lowering import lower
from minifuser.passes.options import Target
from minifuser.runtime.opencl.devices import choose_device, target_for
from minifuser.schedules.choice import choose_schedule
from minifuser.tuning import Tuning
from minifuser_course import nest_of
from nests import assert_steps_are_right, kernel_of, softmax, whole

DTYPES = ["f2", "f4", "f8", "i1", "u2", "i8", "?"]


def turned(*shape, dtype="f4"):
    return whole(*shape[::-1], dtype=dtype, seed=1).T


def mix(a, b):
    return a * b + a


def two_rounds(axis):
    def program(x):
        lowered = (x - x.max(axis, keepdims=True)) / 4  # A division is expensive enough to cache.
        total = lowered.sum(axis, keepdims=True)
        return lowered * total, total

    return program


def in_place(program):
    def update(x, *rest):
        result = program(x, *rest)
        x[...] = result[0] if isinstance(result, tuple) else result

    return update


# A program, a function from a scale to its arguments, and the variant on a CPU and on a GPU.
CASES = {
    "one run": (mix, lambda n: (whole(131 * n), whole(131 * n, seed=1)), "runs", "plain"),
    "rows of 17": (mix, lambda n: (whole(9 * n, 17), whole(17)), "runs", "plain"),
    "steps": (mix, lambda n: (whole(5 * n, 35), whole(5 * n, 70)[::-1, ::-2]), "runs", "plain"),
    "colours": (mix, lambda n: (whole(53 * n, 3), whole(3)), "flat rows", "plain"),
    "weights": (mix, lambda n: (whole(53 * n, 7), whole(53 * n, 1)), "flat rows", "plain"),
    "blocks": (mix, lambda n: (whole(37 * n, 3, 3), whole(37 * n, 1, 3)), "flat rows", "plain"),
    "wide blocks": (mix, lambda n: (whole(17 * n, 10, 5), whole(10, 1)), "flat rows", "plain"),
    "transposed": (mix, lambda n: (whole(29 * n, 47), turned(29 * n, 47)), "tiles", "tiles"),
    "batch": (mix, lambda n: (whole(19, 2 * n, 33), turned(19, 2 * n, 33)), "tiles", "tiles"),
    "rows": (two_rounds(1), lambda n: (whole(9 * n, 37),), "rows", "plain"),
    "rows of 3": (two_rounds(1), lambda n: (whole(53 * n, 3),), "short rows", "short rows"),
    "3 long columns": (two_rounds(0), lambda n: (whole(3, 653 * n),), "short rows", "plain"),
    "everything": (two_rounds(None), lambda n: (whole(301 * n),), *["split rows"] * 2),
    "two axes": (two_rounds((0, 2)), lambda n: (whole(15 * n, 2, 19),), *["split rows"] * 2),
    "columns": (two_rounds(0), lambda n: (whole(27 * n, 53),), "split columns", "split rows"),
    "3 columns": (two_rounds(0), lambda n: (whole(261 * n, 3),), "split columns", "split rows"),
    "middle": (two_rounds(1), lambda n: (whole(33 * n, 25, 18),), "columns", "plain"),
}


def variants(compilation):
    return [variant.name for kernel in compilation.kernels for variant in kernel.variants]


def check_case(name, schedule, scale, wrap=lambda program: program):
    program, make_arguments, *expected = CASES[name]
    options = mf.Options(schedule, _tuning=ALL_ARRAYS_ARE_LARGE if scale == 1 else Tuning())
    compilation = check(wrap(program), *make_arguments(scale), kernels=1, options=options)
    assert variants(compilation) == [expected[schedule == "gpu"]]
    return compilation


@pytest.mark.kernel
@pytest.mark.small
@pytest.mark.parametrize("schedule", ["cpu", "gpu"])
@pytest.mark.parametrize("name", CASES)
def test_the_edges_of_each_variant(name, schedule):
    check_case(name, schedule, scale=1)


@pytest.mark.kernel
@pytest.mark.small
@pytest.mark.parametrize("name", CASES)
def test_in_place_the_elements_that_are_computed_twice_are_stored_once(name):
    assert check_case(name, "cpu", scale=1, wrap=in_place).kernels[0].overwrites


@pytest.mark.parametrize(
    "in_python",
    [pytest.param(False, marks=pytest.mark.kernel), pytest.param(True, marks=pytest.mark.slow)],
)
@pytest.mark.parametrize("schedule", ["cpu", "gpu"])
@pytest.mark.parametrize("name", CASES)
def test_every_step_of_each_recipe_is_right(name, schedule, in_python):
    program, make_arguments, *_ = CASES[name]
    # With fewer workers, the interpreter is quicker.
    options = mf.Options(schedule, _tuning=replace(ALL_ARRAYS_ARE_LARGE, workers=32))
    jitted = mf.jit(program, options=options)
    kernel = assert_steps_are_right(jitted, *make_arguments(1), in_python=in_python)
    assert kernel.steps[0].name == "naive" and kernel.steps[-1].source == kernel.source
    assert len({step.source for step in kernel.steps}) > 2
    assert all(step.sentence.endswith(".") for step in kernel.steps)


@pytest.mark.kernel
@pytest.mark.parametrize("schedule", ["cpu", "gpu"])
@pytest.mark.parametrize("name", CASES)
def test_each_variant_at_its_real_size(name, schedule):
    check_case(name, schedule, scale=1009)


@pytest.mark.kernel
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_width_of_element(dtype):
    def program(a, b, c, d):
        return a * b + a, c * c[0] + c[:, :1], d * d

    a, c = whole(29, 47, dtype=dtype), whole(53, 3, dtype=dtype)
    arguments = a, turned(29, 47, dtype=dtype), c, whole(2048, dtype=dtype)
    compilation = check(
        program, *arguments, options=mf.Options("cpu", _tuning=ALL_ARRAYS_ARE_LARGE)
    )
    assert set(variants(compilation)) == {"tiles", "flat rows", "runs"}


@pytest.mark.kernel
@pytest.mark.parametrize("offset", [0, 4, 16, 64, 80, 208, 2048])
def test_streamed_stores_land_wherever_the_arrays_lie(offset):
    memory = noise((1 << 22) + 2048)
    jitted, options = mf.jit(mix, strict=True), mf.Options("cpu")
    start = (jitted(memory, memory).ctypes.data - offset - memory.ctypes.data) % 4096 // 4
    x = memory[start : start + (1 << 22) + 5]
    (kernel,) = check(mix, x, memory[: len(x)], options=options).kernels
    has_hints = target_for(choose_device(), options).has_cache_hints
    assert ("nontemporal" in kernel.source) == has_hints


@pytest.mark.kernel
@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
@pytest.mark.parametrize("width", [16, 24, 40, 72, 101, 104])
def test_a_streamed_row_may_start_anywhere_in_a_cache_line(width, dtype):
    """Rows of 104 floats start at each multiple of 16 bytes in turn. Some rows end a run early."""

    def streamed(nest):
        nest = loops.bind(loops.split(nest, "i", 5), "i1", "task")
        return loops.stream(loops.vectorise(nest, "j", tail="step back"), "out_0")

    x, row = noise(13, width, dtype=dtype), noise(width, dtype=dtype, seed=1)
    check(np.add, x, row, options=mf.Options("cpu", replace={"schedule": streamed}))


def steps_for(function, *shapes, **target):
    nest = nest_of(function, *shapes)
    nest = nest.changed(target=Target(has_cache_hints=True, local_memory_bytes=256 << 10, **target))
    scheduled, _ = choose_schedule(nest)
    return {each.last_step.name: each.last_step.sentence for each in scheduled.history[1:]}


def test_only_a_loop_that_waits_for_memory_streams():
    assert "stream" in steps_for(np.negative, (1 << 23,))
    assert "stream" not in steps_for(np.negative, (1 << 21,))
    assert "stream" in steps_for(np.negative, (1 << 21,), cache_bytes=8 << 20)
    assert "stream" not in steps_for(np.tanh, (1 << 23,), vector_bytes=32)
    assert "stream" in steps_for(np.tanh, (1 << 23,), vector_bytes=64)


@pytest.mark.parametrize(
    ("columns", "target", "tile"),
    [
        (640, {"vector_bytes": 64}, "6 by 4"),
        (80, {"vector_bytes": 64}, "5 by 5"),
        (640, {"vector_bytes": 32}, "6 by 1"),
        (640, {"vector_bytes": 16}, "2 by 1"),
        (640, {"vector_bytes": 16, "is_arm": True}, "6 by 1"),
    ],
)
def test_a_products_tile_fits_the_devices_registers(columns, target, tile):
    assert tile in steps_for(np.matmul, (600, 64), (64, columns), **target)["unroll"]


@pytest.mark.parametrize("vector_bytes", [32, 64])
@pytest.mark.parametrize("columns", [10, 16, 4096, 10_000])
def test_a_product_is_computed_once_for_all_the_passes(columns, vector_bytes):
    def top_and_total(x, w):
        logits = x @ w.T
        top = logits.max(axis=1, keepdims=True)
        return top + np.log(np.exp(logits - top).sum(axis=1, keepdims=True))

    shapes = (1000, 300), (columns, 300)
    assert "cache" in steps_for(top_and_total, *shapes, vector_bytes=vector_bytes)


@pytest.mark.kernel
def test_softmax_computes_each_exponential_once():
    def exponentials(*shape):
        compilation = check(softmax, noise(*shape), options=mf.Options("cpu"), ulps=8, scale=1e-3)
        return compilation.kernels[0].source.count("= exp_float16(")

    assert [exponentials(200, 1000), exponentials(20_000, 10)] == [1, 1]
    assert exponentials(40, 100_000) == 2  # That row would not fit.


@pytest.mark.kernel
def test_large_arrays_of_new_sizes_build_nothing():
    # Whether 16 MB are streamed, which takes another kernel, depends on the processor's cache.
    options = mf.Options("cpu", _tuning=Tuning(stream_from_row=10_000))
    jitted = mf.jit(lambda x, b: mix(x, b) - x.max(-1, keepdims=True), options=options)
    jitted(whole(500, 700), whole(700))
    with counting() as grown:
        for rows, columns in [(1009, 331), (64, 9001), (2000, 1000)]:
            x, b = whole(rows, columns), whole(columns)
            assert_same(jitted(x, b), mix(x, b) - x.max(-1, keepdims=True))
    assert (grown.builds, grown.launches) == (0, 3)


@pytest.mark.kernel
def test_many_short_rows_are_worth_tuning_even_in_a_small_array():
    compilation = check(mix, whole(3000, 3), whole(3), options=mf.Options("cpu"))
    assert variants(compilation) == ["flat rows"]


@pytest.mark.kernel
def test_the_plain_schedule_has_no_tuning_at_any_size():
    x, options = noise(600, 700), mf.Options("plain")
    large, small = (check(np.tanh, each, options=options, ulps=4) for each in (x, x[0]))
    assert large.kernels[0].source == small.kernels[0].source
    assert "= tanh(load_0);" in large.kernels[0].source
    assert "plain: It was asked for." in str(large)


@pytest.mark.kernel
def test_explain_names_the_variant_and_the_reason():
    report = str(mf.explain(lambda a, b: a + b.T, noise(600, 700), noise(700, 600)))
    assert "variant   tiles: The input in_1 lies the other way around" in report


def test_a_recipe_that_the_device_has_no_room_for_gives_way_to_the_plain_one():
    graph = mf.explain(lambda a, b: a + b.T, noise(600, 700), noise(700, 600)).steps[0].graph
    small = Target("gpu", local_memory_bytes=1024)
    (variant,) = compile_graph("f", graph, small, mf.Options(), {}).kernels[0].variants
    assert variant.name == "plain" and "local memory" in variant.reason


def test_a_step_is_lowered_only_when_asked_for_and_once_for_all_sizes(monkeypatch):
    lowered = []
    monkeypatch.setattr(source, "lower", lambda *given: lowered.append(given) or lower(*given))
    kernels = [kernel_of(lambda x: softmax(x * 0.3719), noise(rows, 700)) for rows in (500, 900)]
    assert len(kernels[0].steps) > 2 and len(lowered) == 1
    assert kernels[0].steps[0].source == kernels[1].steps[0].source and len(lowered) == 2


def test_a_gpu_stages_as_many_tiles_as_fit():
    graph = mf.explain(lambda a, b, c: a + b.T + c.T, *noise(3, 400, 400)).steps[0].graph
    small = Target("gpu", local_memory_bytes=5000)
    (kernel,) = compile_graph("f", graph, small, mf.Options(), {}).kernels
    assert kernel.variants[0].name == "tiles" and kernel.source.count("__local") == 1
