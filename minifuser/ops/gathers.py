"""Look-ups. `gather` is `np.take_along_axis`, and all indexing by arrays is written in it.

    table[ids]      gather[axis=0](table, ids[:, None])      the index broadcasts along each row

A kernel cannot raise `IndexError`, so it takes the nearest element for an index that is out of
range. The least and the greatest index are ordinary reductions, and `check_index` raises for those.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from minifuser.ir.attributes import AttributeKind
from minifuser.ir.types import Array, TensorType
from minifuser.ops.layouts import broadcast_shape
from minifuser.ops.record import Op, Role


def _gather_type(table: TensorType, indices: TensorType, axis: int) -> TensorType:
    if indices.dtype != np.int64 or indices.rank != table.rank or axis not in range(table.rank):
        raise ValueError(f"{table.brief()} needs i64 indices of its rank, and one of its axes")
    if not table.shape[axis]:
        raise ValueError(f"there is nothing to look up along axis {axis} of {table.brief()}")
    others = (*table.shape[:axis], 1, *table.shape[axis + 1 :])
    return TensorType.make(table.dtype, broadcast_shape(others, indices.shape))


def position_in(indices: Any, size: int) -> Any:
    """-1 is the last element. codegen/cl/memory.cl has the same for kernels."""
    return np.clip(np.where(indices < 0, indices + size, indices), 0, size - 1)


def _gather(table: Array, indices: Array, axis: int) -> Any:
    return np.take_along_axis(table, position_in(indices, table.shape[axis]), axis)


def _check_index(least: Array, greatest: Array, size: int) -> Any:
    for index in (least.min(), greatest.max()):
        if not -size <= int(index) < size:
            raise IndexError(f"index {index} is out of bounds for an axis with size {size}")
    return np.array(True)


GATHERS = (
    Op("gather", Role.GATHER, 2, _gather_type, _gather, {"axis": AttributeKind.INT}, cost=8),
    Op(
        "check_index",
        Role.HOST,
        2,
        lambda *_, size: TensorType.make(bool, ()),
        _check_index,
        {"size": AttributeKind.INT},
    ),
)
