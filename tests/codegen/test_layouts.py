import numpy as np
import pytest

import minifuser as mf
from compare import assert_same, check, counting, noise

pytestmark = pytest.mark.kernel

BOTH_SCHEDULES = pytest.mark.parametrize("schedule", ["cpu", "gpu"])
BASE = noise(6, 10, 38)
LAYOUTS = {
    "transposed": BASE[:3, :5, :19].copy(order="F"),
    "sliced": BASE[1:4, 2:7, 3:22],
    "stepped": BASE[::2, ::2, ::2],
    "reversed": BASE[::-2, ::-2, ::-2],
    "broadcast": np.broadcast_to(BASE[0, :5, :1], (3, 5, 19)),
    "overlapping": np.lib.stride_tricks.sliding_window_view(BASE[:3, 0, :23], 19, axis=1),
}


@pytest.mark.small
@BOTH_SCHEDULES
@pytest.mark.parametrize("name", LAYOUTS)
def test_any_strides_are_read_in_place(name, schedule):
    x, y = LAYOUTS[name], noise(3, 5, 19, seed=1)
    jitted = mf.jit(lambda x, y: (x * x, x - y), options=mf.Options(schedule))
    with counting() as grown:
        results = jitted(x, y)
    assert_same(results, (x * x, x - y))
    assert grown.launches == 1
    assert [result.strides for result in results] == [(x * x).strides, (x - y).strides]


@pytest.mark.small
@BOTH_SCHEDULES
@pytest.mark.parametrize("size", [1, 15, 16, 17, 127, 129, 4096, 4097])
def test_the_last_partial_vector_or_group_is_right(size, schedule):
    check(lambda x: x * x + 1, noise(size), options=mf.Options(schedule))


@BOTH_SCHEDULES
def test_an_offset_past_2_to_the_32_elements(schedule, tmp_path):
    """A sparse file gives a huge address range that takes no memory."""
    if mf.devices()[0].kind != "cpu":
        pytest.skip("a GPU's driver would copy all the 4 GB between the elements")
    step = (1 << 31) + 8
    memory = np.memmap(tmp_path / "sparse", np.uint8, "w+", shape=2 * step + 1)
    memory[::step] = [1, 2, 3]
    with counting() as grown:
        got = mf.jit(lambda x: x + x, strict=True, options=mf.Options(schedule))(memory[::step])
    assert (got.tolist(), grown.launches) == ([2, 4, 6], 1)
