"""`pyopencl.array.Array` arguments stay on their device, and so does all that is made from them."""

from collections import defaultdict
from types import SimpleNamespace

import numpy as np
import pytest

import minifuser as mf
from compare import assert_same, counting, noise
from minifuser.runtime.opencl import device_arrays, mirror, resident
from minifuser.runtime.opencl.devices import device_holding
from minifuser.runtime.opencl.driver import opencl
from on_device import to_device, to_host, users_context, users_queue

pytestmark = pytest.mark.kernel


@pytest.fixture
def crossings(monkeypatch):
    """The shapes of the arrays that go to the device, and of those that come back."""
    up, down = [], []
    upload, download = device_arrays.upload, device_arrays.download
    for module in (resident, device_arrays, mirror):
        monkeypatch.setattr(module, "upload", lambda c, x: up.append(x.shape) or upload(c, x))
        monkeypatch.setattr(module, "download", lambda *a: down.append(a[2].shape) or download(*a))
    return up, down


def whole(*shape, seed=0):
    return np.rint(noise(*shape, seed=seed) * 3)


def three_kernels(x):
    """A column sum, a row sum and a single number go from one kernel to the next."""
    columns = (x * x).sum(0)
    rows = (x - columns).sum(1)
    return x[::-1] * rows.max()


def run(function, *args, kernels):
    sent = to_device(args)
    with counting() as grown:
        got = mf.jit(function, strict=True)(*sent)
    assert grown.launches == kernels
    assert_same(to_host((got, sent)), to_host((function(*args), args)))
    return got, sent


@pytest.mark.small
def test_nothing_visits_the_host_between_kernels(crossings):
    got, (x,) = run(three_kernels, whole(5, 7), kernels=4)
    assert type(got) is type(x) and got.queue == x.queue
    assert crossings == ([], [])


def test_windows_are_read_and_returned_where_they_lie(crossings):
    def function(x):
        windows = np.lib.stride_tricks.sliding_window_view(x[1:], 3, 1)
        return windows.max(-1), windows[:, ::2]

    run(function, whole(5, 7), kernels=1)
    assert crossings == ([], [])


def test_a_gpu_is_sent_numpys_arrays_once_and_gives_back_only_results(crossings):
    x, device = whole(5, 7), resident_device()
    assert_same(mf.jit(three_kernels, device=device, strict=True)(x), three_kernels(x))
    assert crossings == ([(5, 7)], [(5, 7)])


def resident_device():
    """A device in a context of the user's is treated as a GPU is."""
    return device_holding([to_device(noise(1))])


def test_only_a_library_calls_operand_and_result_cross_over(crossings):
    run(lambda x: np.sort((x * 2).sum(0)) + x, whole(5, 7), kernels=2)
    assert crossings == ([(7,)], [(1, 7)])


@pytest.mark.small
def test_strides_offsets_and_numpy_arrays_beside_them():
    base, bias = whole(8, 12), whole(4, seed=1)
    x, y = base[6:0:-2, 1::3], base.T[2:5, :4]
    got = mf.jit(lambda x, y, b, k: x * y + b * k, strict=True)(*to_device((x, y)), bias, 0.5)
    assert_same(to_host(got), x * y + bias * 0.5)
    assert not isinstance(got, np.ndarray)


@pytest.mark.small
@pytest.mark.parametrize(("key", "kernels"), [(np.s_[:], 1), (np.s_[::-1, 1::2], 2)], ids=str)
def test_an_update_is_made_on_the_device(key, kernels, crossings):
    def update(x, y):
        x -= y * x
        return x

    got, (x, _) = run(update, whole(4, 6)[key], whole(4, 6, seed=1)[key], kernels=kernels)
    assert got is x and crossings == ([], [])


def test_a_returned_view_shares_the_buffer_and_a_number_does_not():
    def program(x):
        y, first = x * 2, x[0, 0]
        x += 1
        return y, y[1:, ::2], x.T, first

    (y, part, transposed, first), (x,) = run(program, whole(4, 6), kernels=2)
    assert part.base_data == y.base_data and transposed.base_data == x.base_data
    assert first.base_data != x.base_data


def test_a_captured_array_and_an_empty_one():
    weights = to_device(whole(3))
    jitted = mf.jit(lambda x: x * weights, strict=True)
    for x in [whole(2, 3)] * 3 + [whole(0, 3)]:
        assert_same(to_host(jitted(to_device(x))), x * whole(3))


def test_work_that_the_user_has_queued_comes_first():
    x, double = to_device(np.zeros(1 << 20, "f4")), mf.jit(lambda x: x * 2, strict=True)
    for step in range(1, 4):
        opencl().enqueue_fill_buffer(x.queue, x.data, np.float32(step), 0, x.nbytes)
        assert set(to_host(double(x))) == {2 * step}


def test_results_come_from_the_arrays_own_allocator():
    import pyopencl.array
    import pyopencl.tools

    pool = pyopencl.tools.MemoryPool(pyopencl.tools.ImmediateAllocator(users_queue()))
    x = pyopencl.array.to_device(users_queue(), whole(5, 7), allocator=pool)
    got = mf.jit(three_kernels, strict=True)(x)
    assert_same(got.get(), three_kernels(whole(5, 7)))
    assert got.allocator is pool and pool.active_blocks == 2 and pool.held_blocks


def test_a_fallback_runs_on_copies_and_sends_its_effects_back():
    def overlapping(x, y):
        x += y
        return x[1:], x * 2

    base = whole(9)
    sent = to_device(base)
    with pytest.warns(mf.FallbackWarning, match="overlaps another"):
        got = mf.jit(overlapping)(sent[1:], sent[:-1])
    assert_same(to_host((got, sent)), (overlapping(base[1:], base[:-1]), base))
    assert got[0].base_data == sent.base_data


def test_a_fallback_changes_the_lists_and_dicts_that_hold_device_arrays():
    def step(state, history, plain):
        history.append(state["h"])
        state["h"] = state["h"] * 2
        state["count"] += 1
        return history, plain, np.ma.masked_less(state["h"], 0)

    h, plain = to_device(whole(5)), whole(2)
    state, history = defaultdict(int, h=h), [h]
    with pytest.warns(mf.FallbackWarning):
        same, still_plain, masked = mf.jit(step)(state, history, plain)
    assert same is history and [each is h for each in history] == [True, True]
    assert still_plain is plain and type(masked) is np.ma.MaskedArray
    assert state["count"] == 1
    assert_same(state["h"].get(), whole(5) * 2)


def test_a_fallback_says_when_a_device_array_is_out_of_its_reach():
    weights = to_device(whole(3))

    def branching(x):
        y = np.tanh(weights) * x
        return y if y.sum() > 0 else -y

    with pytest.warns(mf.FallbackWarning), pytest.raises(Exception, match="Pass them as arguments"):
        mf.jit(branching)(whole(3))


def test_a_number_does_not_change_with_the_array_that_it_came_from():
    def first(x):
        x += 1
        y = x * 2
        return x[0], y[0], y

    x = to_device(whole(4))
    one, other, y = mf.jit(first, strict=True)(x)
    for array in (x, y):
        array.set(np.full(4, 99, np.float32))
    assert (one.get(), other.get()) == (whole(4)[0] + 1, (whole(4)[0] + 1) * 2)


def test_a_captured_array_may_be_written_and_never_read():
    layer = SimpleNamespace(out=to_device(whole(4)))

    def fill(layer, x):
        layer.out[...] = x * 2

    with counting() as grown:
        mf.jit(fill, strict=True)(layer, whole(4, seed=1))
    assert grown.launches
    assert_same(layer.out.get(), whole(4, seed=1) * 2)


def test_a_sub_buffer_is_seen_to_overlap_its_parent():
    import pyopencl.array

    def shifted(x, y):
        x += 1
        return y * 2

    base = to_device(whole(4096))
    half = base.data.get_sub_region(8192, 8192)
    tail = pyopencl.array.Array(base.queue, 2048, np.float32, data=half)
    assert_same(mf.jit(lambda y: y * 2, strict=True)(tail).get(), whole(4096)[2048:] * 2)
    with pytest.warns(mf.FallbackWarning, match="overlaps another"):
        got = mf.jit(shifted)(base, tail)
    assert_same(got.get(), (whole(4096)[2048:] + 1) * 2)


def test_each_context_has_its_own_plan_and_two_cannot_be_mixed():
    cl, x = opencl(), whole(5)
    context = cl.Context(users_context().devices)
    here, there = to_device(x), to_device(x, cl.CommandQueue(context))
    add = mf.jit(lambda a, b: a + b, strict=True)
    for array in [here] * 3 + [there] * 3:
        assert_same(to_host(add(array, array)), x + x)
    with pytest.raises(mf.MinifuserError, match="different OpenCL contexts"):
        add(here, there)
