"""The block of working memory in which planner.py has given each intermediate array a place."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import partial

import numpy as np

from minifuser.ir import TensorType, Value
from minifuser.ir.types import Array
from minifuser.memory.planner import WorkingMemory


class Workspace(threading.local):
    """All of a static runtime's plans share one. It grows, and never shrinks.

    Each thread sees a block of its own, so sharing a runtime by mistake does no harm.
    """

    def __init__(self) -> None:
        self.block: Array = np.empty(0, np.uint8)

    def allocators(self, memory: WorkingMemory) -> dict[Value, Callable[[], Array]]:
        total = memory.bytes
        return {
            buffer.values[0]: partial(self._array, total, buffer.offset, buffer.values[0].type)
            for buffer in memory.buffers
        }

    def _array(self, total: int, offset: int, type: TensorType) -> Array:
        if len(self.block) < total:
            self.block = np.empty(total, np.uint8)
        return np.ndarray(type.shape, type.dtype, self.block, offset, type.byte_strides)
