"""The interpreter's memory. It refuses an access that is out of bounds, or that races with another.

Two accesses *race* if they touch one element, at least one writes, and nothing orders them. The end
of a launch orders all accesses. A barrier orders those of one task's workers. Nothing orders tasks.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from minifuser.errors import MinifuserError
from minifuser.ir import TensorType
from minifuser.ir.memory import address, copy_in_layout
from minifuser.ir.types import Array, Shape


class Touch(NamedTuple):
    """One access to one element."""

    array: str  # Such as `in_0`, `in_0_tile`, `sum_1_parts`, or `shared` for the workers' tree.
    element: Shape  # Its index in that array.
    is_write: bool
    launch: int
    task: int
    worker: int
    lane: int
    moment: int  # It counts up. Workers and lanes that go in step have the same.


class Thread(NamedTuple):
    launch: int
    task: int
    worker: int

    def __str__(self) -> str:
        return f"worker {self.worker} of task {self.task}"


class Cell(NamedTuple):
    """One element of an array, or one slot of local or scratch memory."""

    array: str
    element: Shape
    task: int | None = None  # The one whose local memory it is in, if it is local.

    def __str__(self) -> str:
        return f"{self.array}{list(self.element)}"


class CheckedMemory:
    def __init__(self, types: Mapping[str, TensorType], given: Mapping[str, Array]) -> None:
        for name, array in given.items():
            if name not in types:
                raise MinifuserError(f"there is no array {name!r}; they are {', '.join(types)}")
            if not isinstance(array, np.ndarray) or not types[name].describes(array):
                raise MinifuserError(f"{name} must be an array of the type {types[name]}")
        self.touches: list[Touch] = []  # Those that have not been reported yet.
        self.moment = self.barriers = 0

        self._arrays = {
            name: given[name] if name in given else copy_in_layout(np.zeros(()), type)
            for name, type in types.items()
        }
        self._indices = {name: _indices_by_position(type) for name, type in types.items()}
        self._slots: dict[Cell, Any] = {}
        # For each launch and place in memory: who has read or written it, after how many barriers.
        self._readers: dict[Hashable, set[tuple[Thread, int]]] = defaultdict(set)
        self._writers: dict[Hashable, set[tuple[Thread, int]]] = defaultdict(set)

    def element(self, array: str, position: int) -> Cell:
        """An array may have gaps, so a position between two elements is out of bounds too."""
        if position not in self._indices[array]:
            raise MinifuserError(f"position {position} is out of bounds for {array}")
        return Cell(array, self._indices[array][position])

    def read(self, who: Thread, cell: Cell, lane: int = 0) -> Any:
        self._note(who, cell, lane, is_write=False)
        if cell.array in self._arrays:
            return self._arrays[cell.array][cell.element]
        if cell not in self._slots:
            raise MinifuserError(f"{cell} is read before anything is written to it")
        return self._slots[cell]

    def write(self, who: Thread, cell: Cell, value: Any, lane: int = 0) -> None:
        self._note(who, cell, lane, is_write=True)
        if cell.array in self._arrays:
            self._arrays[cell.array][cell.element] = value
        else:
            self._slots[cell] = value

    def _note(self, who: Thread, cell: Cell, lane: int, is_write: bool) -> None:
        place: Hashable = cell
        if (array := self._arrays.get(cell.array)) is not None:  # An output may lie over an input.
            place = address(array) + sum(map(int.__mul__, cell.element, array.strides))
        readers, writers = self._readers[who.launch, place], self._writers[who.launch, place]
        for other, barriers in writers | readers if is_write else writers:
            if other.task != who.task or (other != who and barriers == self.barriers):
                raise MinifuserError(f"there is a race on {cell}, between {other} and {who}")
        (writers if is_write else readers).add((who, self.barriers))
        self.touches.append(Touch(cell.array, cell.element, is_write, *who, lane, self.moment))


def _indices_by_position(type: TensorType) -> dict[int, Shape]:
    distinct = [size if step else 1 for size, step in zip(type.shape, type.strides, strict=True)]
    return {sum(map(int.__mul__, index, type.strides)): index for index in np.ndindex(*distinct)}
