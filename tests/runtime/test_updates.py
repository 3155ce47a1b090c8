"""An update is put off to the end of a call only if no other array shares its memory."""

import numpy as np
import pytest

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
