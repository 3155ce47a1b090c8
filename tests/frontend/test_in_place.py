"""Writes to arguments and to temporaries, seen through every view."""

import operator

import numpy as np
import pytest

from compare import check, check_fallback, noise, ramp

pytestmark = pytest.mark.kernel


def test_every_augmented_operator_writes_to_its_argument():
    def function(floats, integers):
        for name in ("iadd", "isub", "imul", "itruediv", "ifloordiv", "imod", "ipow"):
            getattr(operator, name)(floats, 2)
        for name in ("ilshift", "ior", "irshift", "ixor", "iand"):
            getattr(operator, name)(integers, 3)
        return floats

    check(function, noise(8) * 9, noise(8, dtype=np.int32))


def test_an_update_keeps_the_dtype_of_its_target():
    def function(x, wide):
        x += wide
        x @= np.eye(4)
        return x * 3

    check(function, noise(4), noise(4, dtype=np.float64))


def test_an_update_of_a_scalar_only_rebinds_the_name():
    def function(x):
        first = total = x[0]
        total += 1
        x += 5
        return first, total

    check(function, noise(4))


def test_an_element_that_was_read_keeps_its_value():
    def function(x):
        first = x[0]
        x[0], x[1] = x[1], x[0]
        return first

    check(function, ramp(4))


VIEWS = {
    "slice": lambda x: x[1:3, :2],
    "steps": lambda x: x[::-2, 1::3],
    "row": lambda x: x[-1],
    "transpose": lambda x: x.T[1:],
    "reshape": lambda x: x.reshape(-1)[3:9],
    "new axis": lambda x: x[None, :, None, 2],
    "split": lambda x: np.split(np.flip(x), 2)[1],
    "chosen by data": lambda x: x[x[:, 0].argmax()],
    "empty": lambda x: x[3:1],
}


@pytest.mark.parametrize("name", VIEWS)
def test_a_write_through_a_view_is_seen_through_all_the_others(name):
    def function(argument):
        results = []
        for x in (argument, argument * 2):
            earlier, before = x.T[::-1], x + 0
            view = VIEWS[name](x)
            view += 100
            results += [x, view, earlier, earlier * 1, before]
        return results

    check(function, noise(4, 6))


def test_a_reshape_that_copies_does_not_write_back():
    def function(x):
        flat = x.reshape(-1)
        flat += 1
        return flat

    check(function, noise(3, 4).T)


def test_a_strided_argument_is_written_only_where_it_lies():
    def function(part):
        part *= 2

    whole = noise(6, 6)
    check(lambda part, _: function(part), whole[::-2, 1::2], whole[::2])


def test_assignment_casts_and_broadcasts():
    def function(x, row, rate):
        x[0] = row
        x[1] = row[None] * 2.7
        x[2, :2] = [1, 2]
        x[2, 2:] = rate
        x[3].fill(row[0])

    check(function, ramp(4, 4, dtype=np.int32), noise(4) * 9, -2.5)


def test_a_filled_array_keeps_its_layout():
    def function(x):
        x.fill(3)
        y = x * 2
        return y, y.ravel()

    check(function, noise(3, 4).T)


def test_out_is_written_and_returned():
    def function(x, a, b, c, d):
        return (
            np.multiply(x, x, out=a),
            np.add(x, 1, b),
            np.clip(x, -0.5, 0.5, c),
            np.divide(1, x, out=d, where=x > 0),
        )

    check(function, noise(6), *(ramp(6) for _ in range(4)))


def test_reductions_and_library_calls_take_out():
    def function(x, out):
        x.sum(axis=0, out=out[0])
        np.max(x, 0, out[1])
        np.cumsum(x[0], out=out[2])
        np.matmul(x, x[0], out=out[3])

    check(function, ramp(4, 4), ramp(4, 4))


def test_masks_become_where():
    def function(x, y):
        y = y * 2
        y[y < 0] = 0
        mask = x > 0
        y[mask] *= 2
        x[x < 0] = -x[x < 0]
        y[mask] = np.sqrt(x[mask]) + y[mask]
        np.copyto(x, y, where=y > 3)
        return np.nan_to_num(y, copy=False)

    check(function, noise(4, 5), noise(4, 5, seed=1), kernels=1, library_calls=0)


def test_a_mask_may_pick_rows():
    def function(x):
        x[x[:, 0] > 0] = x[0] * 2

    check(function, noise(4, 5), library_calls=0)


def test_a_selection_keeps_the_values_that_it_had():
    def function(x):
        chosen = x[x > 0]
        x += 1
        return chosen

    check(function, noise(8))


def test_other_assignments_are_library_calls():
    def function(x, index, values):
        x[index] += 1
        x[x > 100] = values[:0]
        x[1, index] = values
        x[:, x[0] > 0] = 7
        x.sort()

    check(function, noise(3, 3), np.array([0, 2, 0]), ramp(3))


def test_flat_writes_row_by_row():
    def function(x):
        x.flat[::4] += 1
        return x.flat[1], x.flat[2:4], np.max(x.flat)

    check(function, noise(3, 3).T)


def test_overlapping_slices_are_read_before_they_are_written():
    def function(u):
        u[1:-1] += 0.25 * (u[2:] - u[:-2])
        u[1:] = u[:-1]
        u[:] = u[::-1]

    check(function, noise(9))


def test_an_overwrite_that_numpy_does_not_buffer_falls_back():
    def function(x):
        x[::2] = x[:5]

    check_fallback(function, ramp(10), match="assigns an array to itself")


def test_a_write_through_a_library_view_falls_back():
    def function(x):
        np.rot90(x)[0] = 0

    check_fallback(function, ramp(3, 3), match="the view that rot90 returned")


def test_a_view_that_depends_on_the_data_is_not_made_again():
    def function(x):
        trimmed = np.trim_zeros(x)
        x[0] = 5
        return trimmed

    check_fallback(function, ramp(4) - 1, match="trim_zeros returns a view")
