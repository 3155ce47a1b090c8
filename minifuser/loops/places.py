"""What a loop means to the interpreter: which steps of an axis a given task and worker take."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from minifuser.errors import MinifuserError
from minifuser.ir.types import Shape
from minifuser.loops.axes import LANES, Axis, ceiling_divide
from minifuser.loops.buffers import Buffer, Tile
from minifuser.loops.checked_memory import Thread
from minifuser.loops.nest import Nest
from minifuser.loops.operations import Access
from minifuser.loops.tree import Loop


class _Step(NamedTuple):
    fresh_from: int  # Where it would have started, had it not stepped back.
    stop: int


@dataclass(frozen=True)
class Place:
    """Where a worker is in the loops. Along the lanes, an index is an array."""

    nest: Nest
    thread: Thread
    indices: dict[str, Any] = field(default_factory=dict)
    steps: dict[str, _Step] = field(default_factory=dict)
    in_use: Any = True  # For each lane: whether it is inside the array,
    is_fresh: Any = True  # and whether the step before left it undone.

    def inside(self, loop: Loop) -> Iterator[Place]:
        """The place at each step that this worker takes."""
        axis, step = loop.axis, self.nest.value(loop.axis.step)
        start = self._start(axis)
        stop = (
            self.steps[axis.outer.name].stop if axis.outer else self.nest.value(axis.dimension.size)
        )
        if axis.role == "lanes":
            yield self._in_lanes(loop, start, stop)
            return
        count = axis.most_steps if axis.repeats else None
        for number in self._own_steps(loop, count or ceiling_divide(stop - start, step)):
            first = start + number * step
            last = max(stop - step, start) if axis.may_be_short else stop - step
            index = min(first, last) if axis.steps_back else first
            index = start if index >= stop and axis.repeats else index
            indices = {**self.indices, axis.name: index, **self._parts(axis, index)}
            taken = _Step(first, min(index + step, stop))
            yield replace(self, indices=indices, steps={**self.steps, axis.name: taken})

    def _start(self, axis: Axis) -> int:
        return self.indices[axis.outer.name] if axis.outer else 0

    def _own_steps(self, loop: Loop, count: int) -> Iterable[int]:
        """Several axes of tasks, or of workers, are the digits of its number."""
        at = loop.alike.index(loop.axis) if loop.alike else 0
        if loop.axis.role == "task":
            counts = [self.nest.numbers[f"tasks_{axis.name}"] for axis in loop.alike]
            return [_digits(self.thread.task, counts)[at]]
        if loop.axis.role == "worker":
            counts = [self.nest.workers, *(axis.most_steps or 1 for axis in loop.alike[1:])]
            own = _digits(self.thread.worker, counts)[at]
            return [own] if own < count else []
        return range(count)

    def _parts(self, axis: Axis, index: int) -> dict[str, int]:
        """The indices of the dimensions that were merged."""
        if not (names := [part.name for part in axis.dimension.parts if axis.is_innermost]):
            return {}
        return dict(zip(names, _digits(index, [*map(self.nest.size, names)]), strict=True))

    def _in_lanes(self, loop: Loop, start: int, stop: int) -> Place:
        """Spare lanes repeat the last element. With short rows of 3, the lanes are 16 by 3."""
        axis, at = loop.axis, loop.alike.index(loop.axis)
        lanes = np.arange(start, stop if at else start + LANES)
        lanes = lanes.reshape(-1, *[1] * len(loop.alike[at + 1 :]))
        inside = replace(self, indices={**self.indices, axis.name: np.minimum(lanes, stop - 1)})
        if at:
            return inside
        has_stepped_back = axis.outer and axis.outer.steps_back
        is_fresh = (
            lanes >= self.steps[axis.outer.name].fresh_from
            if axis.outer and has_stepped_back
            else True
        )
        return replace(inside, in_use=lanes < stop, is_fresh=is_fresh)

    def in_all_lanes(self) -> Place:
        """With an index for each short axis of the lanes too."""
        place, lanes = self, self.nest.bound_to("lanes")
        for axis in lanes[1:]:
            (place,) = place.inside(Loop(axis, lanes, ()))
        return place

    def is_first_of(self, axis: Axis) -> bool:
        return not (self.thread.worker if axis.role == "worker" else self.indices[axis.name])

    def position(self, access: Access) -> Any:
        steps = (self.indices[name] * self.nest.value(stride) for name, stride in access.strides)
        return self.nest.value(access.start) + sum(steps)

    def position_in(self, tile: Tile) -> Any:
        indices = [self.indices[axis.name] - self._start(axis) for axis in tile.ranges]
        for axis, index in zip(tile.ranges, indices, strict=True):
            _check_room(tile.name, axis, index // self.nest.value(axis.step))
        return sum(index * stride for index, stride in zip(indices, tile.strides, strict=True))

    def slot(self, buffer: Buffer) -> Shape:
        numbers = []
        for axis in buffer.axes:
            is_counted = axis.steps_back or axis.repeats
            index = self.steps[axis.name].fresh_from if is_counted else self.indices[axis.name]
            passed = index - self._start(axis)
            numbers.append(passed // self.nest.value(axis.step))
            _check_room(buffer.name, axis, numbers[-1])
        return tuple(numbers)


def _digits(number: int, counts: list[int]) -> list[int]:
    return [int(digit) for digit in np.unravel_index(number, counts)]


def _check_room(name: str, axis: Axis, steps: Any) -> None:
    if np.min(steps) < 0 or np.max(steps) >= (axis.most_steps or np.inf):
        raise MinifuserError(f"step {steps} of {axis.name} is out of bounds for {name}")
