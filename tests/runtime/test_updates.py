"""An update is put off to the end of a call only if no other array shares its memory."""

import sys
from multiprocessing.shared_memory import SharedMemory

import numpy as np
import pytest

import minifuser as mf
from compare import counting
from minifuser.runtime import updates
from minifuser.runtime.updates import UnsafeUpdate, check_updates


@pytest.mark.parametrize("count", [3, 200])
def test_rows_of_one_array_do_not_overlap_but_a_column_does(count):
    table = np.zeros((count, 4))
    rows = list(table[::-1])
    check_updates(rows, range(count))
    check_updates([*rows, table[1:, 2]], [count - 1])  # It misses the one that is written.
    with pytest.raises(UnsafeUpdate, match="overlaps another"):
        check_updates([*rows, table[1:, 2]], [0])
    with pytest.raises(UnsafeUpdate, match="overlaps another"):
        check_updates([table, *rows], [0])


def test_many_arrays_are_not_compared_in_all_pairs(monkeypatch):
    pairs = []
    monkeypatch.setattr(updates, "_overlap", lambda *pair: pairs.append(pair))
    check_updates(list(np.zeros((1000, 4))), range(1000))
    assert not pairs


def write_then_read(written, read):
    written += 1
    return read * 2


def mapped(file):
    np.zeros(4, np.float32).tofile(file)
    return np.memmap(file, np.float32)


@pytest.mark.kernel
@pytest.mark.parametrize("view", [lambda x: x, np.asarray, lambda x: np.frombuffer(x.data, "f4")])
def test_a_write_to_one_map_of_a_file_is_seen_through_another(tmp_path, view):
    jitted, one = mf.jit(write_then_read), view(mapped(tmp_path / "a"))
    with counting() as grown:
        assert jitted(one, view(mapped(tmp_path / "b"))).tolist() == [0] * 4
    assert grown.launches >= 1
    with pytest.warns(mf.FallbackWarning, match="a memory map of a file that another array"):
        assert jitted(one, view(np.memmap(tmp_path / "a", np.float32))).tolist() == [4] * 4


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells which block a map is of")
def test_blocks_of_shared_memory_are_told_apart():
    first, second = (SharedMemory(create=True, size=16) for _ in range(2))
    again = SharedMemory(first.name)
    a, b, also_a = (np.ndarray(4, np.float32, each.buf) for each in (first, second, again))
    try:
        check_updates([a, b], [0])
        with pytest.raises(UnsafeUpdate, match="memory map"):
            check_updates([a, b, also_a], [0])
    finally:
        first.unlink(), second.unlink()
