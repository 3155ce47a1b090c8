"""A write to a slice costs the slice, and an integer that picks an offset is not pinned."""

import tracemalloc

import numpy as np
import pytest

import minifuser as mf
from compare import assert_same, check, clone, counting, sharing
from minifuser.frontend import storage
from minifuser.runtime.plan import Plan
from nests import whole

pytestmark = pytest.mark.kernel


def peak_of(function, *args):
    function(*args), function(*args)
    tracemalloc.start()
    try:
        function(*args)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def decode(keys, values, row, at):
    keys[1][:, at] = row * 2
    values[at] = row[0]
    return (keys[1, 0, :8] + values[:8]).sum(axis=0)


@pytest.mark.needs("a CPU")
def test_a_row_of_a_large_argument_is_written_without_a_copy():
    args = whole(2, 3, 4096, 32), whole(8192, 32), whole(3, 32)
    check(decode, *args, 5)
    jitted = mf.jit(decode, strict=True)
    assert all(peak_of(jitted, *args, at) < 100_000 for at in (5, 6, 7))


@pytest.mark.needs("a CPU")
def test_nor_is_one_that_a_product_then_reads():
    def attend(keys, values, q, at):
        for layer in range(2):
            keys[layer][:, at], values[layer][:, at] = q[:, 0] * 2, q[:, 0] + 1
            q = np.clip(q @ keys[layer].mT, -1, 1) @ values[layer] % 3
        return q

    keys, values = ([whole(4, 1024, 32, seed=seed + n) for n in range(2)] for seed in (0, 2))
    jitted = mf.jit(attend, strict=True, options=mf.Options(products="kernel"))
    assert all(peak_of(jitted, keys, values, whole(4, 1, 32), at) < 200_000 for at in (5, 6))


def test_the_write_is_taken_back_if_a_later_step_fails():
    def count_then_look_up(table, places):
        table[3] += 1
        table[places[:1]] *= 2
        return table[places] * 2

    ours, theirs = whole(1 << 17), whole(1 << 17)
    jitted = mf.jit(count_then_look_up)
    for function, table in ((jitted, ours), (count_then_look_up, theirs)):
        function(table, np.array([3, 2]))
        with pytest.raises(IndexError):
            function(table, np.array([3, 1 << 20]))
    assert_same(ours, theirs)


def edges_then_sweep(u):
    u[0] = 7
    u[1:-1] = u[2:] + u[:-2]


def old_row_is_read_later(u):
    before = u[2] * 2
    u[2] = 1
    return before + u[2] + u[3]


def a_copy_gets_the_same_write(u):
    other = u.copy()
    other[0] = u[0] = 3
    return other * 1, other


def copied_after_the_write(u):
    u[0] = u[1] * 2
    return u.copy(), u[0, 0]


def rows_are_swapped(u):
    u[0], u[1] = u[1].copy(), u[0].copy()
    u[2:4] = u[1:3]
    u[5, ::-1][None, 1:] += 1


def scaled_after_the_write(u):
    u[:, 0] = u[:, 1]
    u *= 2


@pytest.mark.parametrize("layout", [lambda u: u, np.transpose, lambda u: u[::-1, 1:]])
@pytest.mark.parametrize(
    "function",
    [
        *(edges_then_sweep, old_row_is_read_later, a_copy_gets_the_same_write),
        *(copied_after_the_write, rows_are_swapped, scaled_after_the_write),
    ],
)
def test_a_write_in_place_changes_no_answer(function, layout, monkeypatch):
    monkeypatch.setattr(storage, "LARGE_ARRAY", 0)
    assert check(function, layout(whole(24, 20))).library_calls


def follow(function, args, offsets):
    """The number of plans that it takes, over calls that each give what NumPy does."""
    jitted, ours, theirs = mf.jit(function, strict=True), clone(args), clone(args)
    plans = set()
    with counting() as grown:
        for at in offsets:
            got, expected = jitted(*ours, at), function(*theirs, at)
            assert_same((got, ours), (expected, theirs))
            assert sharing((got, ours)) == sharing((expected, theirs))
            plans.add(jitted._last_compilation)
    assert grown.launches
    return len(plans)


def smooth(x, t):
    x[:, t] = x[:, t - 1] * 2 - x[:, t]
    x[t - 1][1:] += 1
    return x[t], x[t, 2] * 2, x[..., None, t] + 1


@pytest.mark.parametrize("integer", [int, np.int64])
def test_an_index_that_changes_is_traced_twice(integer):
    assert follow(smooth, [whole(12, 10)], map(integer, [*range(1, 10), -2])) == 2


def test_so_is_a_window_of_one_length():
    def batch(x, number):
        x[number * 4 : (number + 1) * 4] *= 2
        return x[number : number + 3] + 1

    assert follow(batch, [whole(40, 3)], range(10)) == 2
    follow(batch, [whole(38, 3)], [*range(10), 0, 1, 9])  # The last is shorter.


def whole_window(x, bounds):
    window = x[bounds[0] : bounds[1]]
    window[...] = len(window)
    return x * 2


def first_of_window(x, bounds):
    window = x[bounds[0] : bounds[1]]
    window[0] = len(window)
    return x * 2


@pytest.mark.parametrize("given_as", [tuple, np.array])
@pytest.mark.parametrize("function", [whole_window, first_of_window])
def test_a_window_that_is_only_written_may_change_its_length(function, given_as):
    bounds = [(0, 1), (1, 2), (2, 3), (3, 6), (4, 7), (6, 8), (9, 11)]
    follow(function, [whole(10)], map(given_as, bounds))


@pytest.mark.needs("a CPU")
def test_a_window_at_an_offset_is_written_without_a_copy():
    def append(cache, row, at):
        for layer in range(2):
            cache[layer][at : at + 1] = row * 2
            row = row + cache[layer][:8].sum(axis=0)
        return row

    jitted, cache = mf.jit(append, strict=True), whole(2, 8192, 32)
    assert all(peak_of(jitted, cache, whole(1, 32), at) < 100_000 for at in (5, 6, 7))


def test_a_slice_that_grows_is_pinned():
    assert follow(lambda x, n: x[:n] * 2, [whole(9)], [1, 2, 3, 1, 2, 3]) == 3


def test_an_index_out_of_range_raises():
    jitted, x = mf.jit(smooth), whole(12, 10)
    jitted(x, 1), jitted(x, 2)
    before = x.copy()
    with pytest.raises(IndexError, match="index 10 is out of bounds"):
        jitted(x, 10)
    assert_same(x, before)


@pytest.mark.needs("a CPU")
def test_a_row_at_an_offset_is_read_where_it_lies(monkeypatch):
    def relax(table, row, at):
        table[at] += (row - table[at]) * 2

    ours, theirs, row = whole(4, 50_000), whole(4, 50_000), whole(50_000, seed=1)
    jitted = mf.jit(relax, strict=True)
    for at in (0, 1):
        jitted(ours, row, at), relax(theirs, row, at)
    monkeypatch.setattr(Plan, "call_numpy", None)  # The general way, which copies.
    with counting() as counts:
        for at in (2, -1):
            jitted(ours, row, at), relax(theirs, row, at)
    assert counts.launches == 2
    assert_same(ours, theirs)
