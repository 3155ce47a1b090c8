import dataclasses
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import minifuser as mf
from compare import assert_same, counting, noise
from minifuser.runtime import StaticModule, StaticRuntime
from minifuser.runtime.opencl import kernel_cache
from minifuser_tui.examples import transformer_block as example
from minifuser_tui.examples.softmax import softmax

pytestmark = pytest.mark.kernel

SOURCE = "def forward(self, a, b): return (a + b).relu().tanh()"
IR = "graph(%a, %b):\n %c = add(%a, %b)\n %d = relu(%c)\n %e = tanh(%d)\n return (%e)"


def plain(a, b):
    return np.tanh(np.maximum(a + b, 0))


def pair(*shape):
    return noise(*shape), noise(*shape, seed=1)


def runtime_for(program, *samples, **options):
    return StaticRuntime(StaticModule(program, samples, **options))


def assert_path(runtime, function, *args, fused, because=""):
    """It never builds, and never warns: warnings are errors here."""
    with counting() as grown:
        assert_same(runtime(*args), function(*args), ulps=8, scale=1)
    assert runtime.last_path.is_fused == fused, runtime.last_path
    assert because in runtime.last_path.reason
    assert (grown.builds, grown.fallbacks, grown.launches > 0) == (0, 0, fused)


@pytest.mark.parametrize("make", [lambda: plain, lambda: mf.script(SOURCE), lambda: mf.parse(IR)])
def test_a_new_size_runs_the_same_kernel_by_position_or_keyword(make):
    runtime, (a, b) = runtime_for(make(), *pair(2, 3)), pair(5, 14)
    assert runtime.last_path is None
    assert_path(runtime, plain, a, b, fused=True)
    with counting() as grown:
        assert_same([runtime(b=b, a=a), runtime(a, b=b)], [runtime(a, b)] * 2)
    assert (grown.builds, grown.launches) == (0, 3)


PROGRAMS = {
    "bias": (lambda x, b: x * x + b, lambda n, m: (noise(n, m), noise(m))),
    "column": (lambda x, c: x * c - 1, lambda n, m: (noise(n, m), noise(n, 1))),
    "transposed": (lambda a, b: a + b.T, lambda n, m: (noise(n, m), noise(m, n))),
    "softmax": (softmax, lambda n, m: (noise(n, m),)),
    "means": (lambda x: x - x.mean(0), lambda n, m: (noise(n, m),)),
    "joined": (lambda a, b: np.vstack([a * 2, b + 1]), lambda n, m: (noise(n, m), noise(m, m))),
    "layer": (lambda x, w: np.tanh(x @ w + w[0]) * 2, lambda n, m: (noise(n, m), noise(m, m) / m)),
}


@pytest.mark.parametrize("sample", [(3, 3), (1, 1), (1, 4), (400, 400)], ids=str)
@pytest.mark.parametrize("name", PROGRAMS)
def test_sizes_that_are_equal_or_1_in_a_sample_do_not_narrow_the_guard(name, sample):
    program, arguments = PROGRAMS[name]
    runtime = runtime_for(program, *arguments(*sample))
    for shape in [(5, 14), (1, 9), (6, 6), (300, 500), sample]:
        assert_path(runtime, program, *arguments(*shape), fused=True)


def test_a_sample_that_is_passed_twice_stands_for_two_arrays():
    x = noise(2, 3)
    assert_path(runtime_for(plain, x, x), plain, *pair(5, 14), fused=True)


@pytest.mark.parametrize(("columns", "of"), [(3, 6), (25, 30)])
def test_a_strided_input_runs_the_fallback_graph(columns, of):
    runtime = runtime_for(mf.script(SOURCE), *pair(2, 3))
    a, b = noise(4, of)[:, :columns], noise(4, columns)
    assert_path(runtime, plain, a, b, fused=False, because="a is strided")
    assert_path(runtime, plain, b, b + 1, fused=True)
    with counting() as grown:
        mf.jit(plain)(a, b)
    assert grown.launches == 1


@pytest.mark.parametrize(
    ("b", "because"),
    [
        (noise(2, 3, dtype="f8"), "b is f64 of rank 2, and the sample was f32 of rank 2"),
        (noise(3), "b is f32 of rank 1"),
        (noise(3, 2).T, "b has its axes in another order"),
        (0.5, "the arrays are ['a']"),
    ],
)
def test_the_guard_says_what_differs(b, because):
    assert_path(
        runtime_for(plain, *pair(2, 3)), plain, noise(2, 3), b, fused=False, because=because
    )


def test_an_axis_of_size_1_fits_any_stride_class():
    a, b = noise(4, 6)[:1, :3], noise(3, 1).T
    assert_path(runtime_for(plain, *pair(2, 3)), plain, a, b, fused=True)


def test_a_kernel_that_the_module_lacks_is_never_built():
    def program(x):
        return x * x / x.shape[0]  # The size becomes a constant of the kernel.

    runtime = runtime_for(program, noise(2, 3))
    assert_path(runtime, program, noise(2, 9), fused=True)
    assert_path(runtime, program, noise(7, 3), fused=False, because="does not hold")


def test_the_module_keeps_its_kernels_when_the_cache_drops_them():
    runtime = runtime_for(plain, *pair(2, 3))
    kernel_cache.built_kernel.cache_clear()
    assert_path(runtime, plain, *pair(4, 4), fused=True)


def test_two_threads_share_one_module():
    module = StaticModule(mf.script(SOURCE), pair(2, 3))

    def work(t):
        runtime = StaticRuntime(module)
        for k in range(0, 80, 10):
            a, b = pair(t + k, t + k + 1)
            assert_same(runtime(a, b), plain(a, b), ulps=4)
            assert runtime.last_path.is_fused

    with counting() as grown, ThreadPoolExecutor(2) as threads:
        list(threads.map(work, range(2)))
    assert (grown.builds, grown.launches) == (0, 15)  # An empty call launches nothing.


def test_without_fusion_every_call_takes_the_fallback_graph():
    with counting() as grown:
        runtime = runtime_for(lambda a, b: plain(a, b) * 0.987, *pair(2, 3), fuse=False)
    assert grown.builds == 0
    assert_path(
        runtime, lambda *x: plain(*x) * 0.987, *pair(2, 3), fused=False, because="fuse=False"
    )


def test_a_module_is_immutable_and_its_samples_stay_as_they_are():
    def update(x):
        x += 1

    x = np.zeros(3)
    module = StaticModule(update, {"x": x})
    with pytest.raises(dataclasses.FrozenInstanceError):
        module.fuse = False
    StaticRuntime(module)(x)
    assert_same(x, np.ones(3))


def test_what_cannot_be_compiled_is_an_error_at_once():
    with pytest.raises(mf.MinifuserError, match="a branch"):
        StaticModule(lambda x: x if x.sum() else -x, [noise(3)])
    with pytest.raises(mf.MinifuserError, match="a list of arguments"):
        StaticModule(plain, noise(2, 3))


class TestWorkingMemory:
    @pytest.fixture(scope="class")
    @staticmethod
    def block():
        x, parameters = example.inputs(np.random.default_rng(0))
        return StaticModule(example.transformer_block, [x, parameters]), x, parameters

    def test_a_size_seen_before_allocates_only_its_output(self, block):
        module, x, parameters = block
        runtime = StaticRuntime(module)
        for _ in range(2):
            runtime(x, parameters)
        tracemalloc.start()
        result = runtime(x, parameters)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert runtime.last_path.is_fused and peak < result.nbytes + 50_000

    def test_later_calls_never_overwrite_a_result(self, block):
        module, x, parameters = block
        runtime, inputs = StaticRuntime(module), [x[:100], x, x[:7], x * 2, x[:100]]
        results = [runtime(each, parameters) for each in inputs]
        assert runtime.last_path.is_fused
        expected = [example.transformer_block(each, parameters) for each in inputs]
        assert_same(results, expected, ulps=64, scale=1)

    def test_it_is_at_most_half_the_sum_of_the_intermediates(self, block):
        memory = mf.explain(*block)._memory
        assert 0 < 2 * memory.bytes <= memory.bytes_without_reuse

    def test_explain_shows_the_path_the_lifetimes_and_the_saving(self, block):
        module, x, parameters = block
        report = str(mf.explain(module, x, parameters))
        assert "Static path, fused" in report and "Reuse saves" in report and "##." in report
        assert "x is strided" in str(mf.explain(module, x[::2], parameters))

    def test_a_view_that_a_library_call_makes_keeps_its_buffer_live(self):
        def program(x):
            diagonal = np.diagonal(x * 2)
            other = np.sort((x + 1) @ x)
            return diagonal * other[0], np.diagonal(x * 3)

        runtime, x = runtime_for(program, noise(9, 9)), np.rint(noise(9, 9) * 3)
        first = runtime(x)
        runtime(x + 1)
        assert_same(first, program(x))

    def test_threads_that_share_a_runtime_by_mistake_get_right_answers(self, block):
        module, x, parameters = block
        runtime, inputs = StaticRuntime(module), [x[:64] + k for k in range(12)]
        with ThreadPoolExecutor(3) as threads:
            results = list(threads.map(lambda each: runtime(each, parameters), inputs))
        assert_same(results, [runtime(each, parameters) for each in inputs])
