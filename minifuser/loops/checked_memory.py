"""The interpreter's memory. It refuses an access that is out of bounds, or that races with another.

Two accesses *race* if they touch one element, at least one writes, and nothing orders them. The end
of a launch orders all accesses. A barrier orders those of one task's workers. Nothing orders tasks.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from minifuser.errors import MinifuserError
from minifuser.ir import TensorType
from minifuser.ir.memory import address, copy_in_layout
from minifuser.ir.types import Array, Shape


class Touch(NamedTuple):
    """One access to one element."""

    array: str  # Such as `in_0`, or a tile, `shared` for the workers' tree, or partial results.
    element: Shape  # Its index in that array.
    is_write: bool
    launch: int
    task: int
    worker: int
    lane: int
    moment: int = 0  # Accesses that a task's workers and lanes make together have the same.


class Thread(NamedTuple):
    launch: int
    task: int
    worker: int

    def __str__(self) -> str:
        return f"worker {self.worker} of task {self.task}"


class CheckedMemory:
    def __init__(self, types: Mapping[str, TensorType], given: Mapping[str, Array]) -> None:
        for name, array in given.items():
            if name not in types:
                raise MinifuserError(f"there is no array {name!r}; they are {', '.join(types)}")
            if not isinstance(array, np.ndarray) or not types[name].describes(array):
                raise MinifuserError(f"{name} must be an array of the type {types[name]}")
        self._arrays = {
            name: given[name] if name in given else copy_in_layout(np.zeros(()), type)
            for name, type in types.items()
        }
        self._types = types
        self._elements: dict[str, dict[int, Shape]] = {}  # Of each array, by their positions.
        self._local: dict[Any, Any] = {}
        self._scratch: dict[Any, Any] = {}
        self._barriers = 0
        # For each cell of memory: who has touched it, after how many barriers, and if to write.
        self._seen: dict[Any, set[tuple[Thread, int, bool]]] = defaultdict(set)

    def start_task(self) -> None:
        self._local.clear()

    def barrier(self) -> None:
        self._barriers += 1

    def check_inside(self, name: str, positions: Any, length: int) -> None:
        if np.min(positions) < 0 or np.max(positions) >= length:
            raise MinifuserError(f"an access is outside {name}, which has room for {length}")

    # A vector of elements, of an array or a tile. `lanes` says which of them count.

    def read(self, who: Thread, name: str, at: Any, lanes: Any, touches: list[Touch]) -> Array:
        elements = self._touched(who, name, at, lanes, False, touches)
        if name in self._arrays:
            values = [self._arrays[name][element] for element in elements]
        else:
            values = [self._written(self._local, (name, *element)) for element in elements]
        return np.reshape(values, np.shape(at) or (1,))

    def write(
        self, who: Thread, name: str, at: Any, values: Array, lanes: Any, touches: list[Touch]
    ) -> None:
        elements = self._touched(who, name, at, lanes, True, touches)
        spread = np.broadcast_to(values, np.shape(at) or (1,)).flat
        for element, value, counts in zip(elements, spread, _each(lanes, at), strict=True):
            if counts and name in self._arrays:
                self._arrays[name][element] = value
            elif counts:
                self._local[name, *element] = value

    def _touched(
        self, who: Thread, name: str, at: Any, lanes: Any, is_write: bool, touches: list[Touch]
    ) -> list[Shape]:
        positions = np.ravel(at).tolist()
        elements = [self._element(who, name, position) for position in positions]
        for lane, counts in enumerate(_each(lanes, at)):
            if not counts:
                continue
            cell: Any = (who.task, name, positions[lane])
            if name in self._arrays:  # By its address, since an output may lie over an input.
                cell = address(self._arrays[name]) + positions[lane] * self._arrays[name].itemsize
            self._note(cell, who, Touch(name, elements[lane], is_write, *who, lane), touches)
        return elements

    def _element(self, who: Thread, name: str, position: int) -> Shape:
        if (type := self._types.get(name)) is None:
            return (position,)
        if name not in self._elements:
            shape = (
                size if step else 1 for size, step in zip(type.shape, type.strides, strict=True)
            )
            indices = np.ndindex(*shape)
            self._elements[name] = {int(np.dot(index, type.strides)): index for index in indices}
        if position not in self._elements[name]:
            raise MinifuserError(
                f"{who} touches {name} at {position}, which is none of its elements"
            )
        return self._elements[name][position]

    # A whole slot of local or scratch memory. It is a name, followed by indices.

    def read_slot(self, who: Thread, slot: tuple[Any, ...], touches: list[Touch]) -> Array:
        is_local = slot not in self._scratch
        self._note(
            (who.task * is_local, slot), who, Touch(slot[0], slot[1:], False, *who, 0), touches
        )
        value: Array = self._written(self._local if is_local else self._scratch, slot)
        return value

    def write_slot(
        self, who: Thread, slot: Any, value: Array, touches: list[Touch], is_scratch: bool = False
    ) -> None:
        touch = Touch(slot[0], slot[1:], True, *who, 0)
        self._note((who.task * (not is_scratch), slot), who, touch, touches)
        (self._scratch if is_scratch else self._local)[slot] = value

    def _written(self, cells: dict[Any, Any], key: tuple[Any, ...]) -> Any:
        if key not in cells:
            raise MinifuserError(
                f"{key[0]}{list(key[1:])} is read before anything is written to it"
            )
        return cells[key]

    def _note(self, cell: Any, who: Thread, touch: Touch, touches: list[Touch]) -> None:
        seen = self._seen[who.launch, cell, True], self._seen[who.launch, cell, False]
        for other, barriers, _ in seen[0] | seen[1] if touch.is_write else seen[0]:
            if other.task != who.task or (other != who and barriers == self._barriers):
                place = f"{touch.array}{list(touch.element)}"
                raise MinifuserError(f"a race on {place}, between {other} and {who}")
        seen[not touch.is_write].add((who, self._barriers, touch.is_write))
        touches.append(touch)


def _each(lanes: Any, at: Any) -> list[bool]:
    """An access that is the same in every lane counts once."""
    return list(np.broadcast_to(lanes, np.shape(at)).flat) if np.ndim(at) else [True]
