"""`pyopencl.array.Array` arguments stay on their device, and so does all that is made from them."""

import numpy as np
import pytest

import minifuser as mf
from compare import assert_same, counting, noise
from minifuser.runtime import device_arrays, resident
from minifuser.runtime.devices import device_holding
from minifuser.runtime.driver import opencl
from on_device import to_device, to_host, users_context, users_queue

pytestmark = pytest.mark.kernel


@pytest.fixture
def crossings(monkeypatch):
    """The shapes of the arrays that go to the device, and of those that come back."""
    up, down = [], []
    upload, download = device_arrays.upload, device_arrays.download
    for module in (resident, device_arrays):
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


def test_a_gpu_is_sent_numpys_arrays_once_and_gives_back_only_results(crossings):
    x, device = whole(5, 7), resident_device()
    assert_same(mf.jit(three_kernels, device=device, strict=True)(x), three_kernels(x))
    assert crossings == ([(5, 7)], [(5, 7)])


def resident_device():
    """A device in a context of the user's is treated as a GPU is."""
    return device_holding([to_device(noise(1))])


def test_only_a_library_calls_operand_and_result_cross_over(crossings):
    run(lambda x: np.sort((x * 2).sum(0)) + x, whole(5, 7), kernels=2)
    # It is also computed once while tracing, to find the type of its result.
    assert crossings == ([(7,)], [(5, 7), (1, 7)])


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


def test_each_context_has_its_own_plan_and_two_cannot_be_mixed():
    cl, x = opencl(), whole(5)
    context = cl.Context(users_context().devices)
    here, there = to_device(x), to_device(x, cl.CommandQueue(context))
    add = mf.jit(lambda a, b: a + b, strict=True)
    for array in [here] * 3 + [there] * 3:
        assert_same(to_host(add(array, array)), x + x)
    with pytest.raises(mf.MinifuserError, match="different OpenCL contexts"):
        add(here, there)
