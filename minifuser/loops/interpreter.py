"""Run a nest in Python, on tiny arrays, and report each access to memory. It needs no device.

It runs the same statements that the printer gets. Tasks take turns, a task's workers go in step,
and a value is a NumPy array with an element for each lane. checked_memory.py checks every access.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from minifuser.errors import MinifuserError
from minifuser.ir.symbol import CONSTANT
from minifuser.ir.types import Array
from minifuser.loops import tree
from minifuser.loops.buffers import Buffer, Tile
from minifuser.loops.checked_memory import CheckedMemory, Thread, Touch
from minifuser.loops.lowering import lower
from minifuser.loops.nest import LANES, Access, Axis, Nest, Operation, ceiling_divide
from minifuser.ops.table import lookup

MOST_ELEMENTS = 1 << 16  # Python takes some seconds for these.

Pause = list[Touch] | tree.Barrier  # A worker lets the others go on after each of these.


def interpret(nest: Nest, arrays: Mapping[str, Array] | None = None) -> Iterator[Touch]:
    """Yield who touches which element, in order. The outputs are filled as it goes.

    `arrays` has `in_0`, `out_0` and so on, each with the shape and strides that the nest was made
    for. Any that is left out is made of zeros. An access out of bounds, or a race, is an error.
    """
    if nest.verbatim is not None:
        raise MinifuserError("this kernel was given as OpenCL text, so only a device can run it")
    if (
        elements := max(nest.size(*nest.kept), 1) * max(nest.size(*nest.reduced), 1)
    ) > MOST_ELEMENTS:
        raise MinifuserError(f"the interpreter takes {MOST_ELEMENTS:,} elements, not {elements:,}")
    return _run_tasks(nest, CheckedMemory(nest.types, arrays or {}))


def _run_tasks(nest: Nest, memory: CheckedMemory) -> Iterator[Touch]:
    statements, moments = lower(nest), itertools.count()
    for launch, task in itertools.product(range(nest.launches), range(nest.tasks)):
        memory.start_task()
        threads = (Thread(launch, task, worker) for worker in range(nest.workers))
        running = [_Worker(nest, memory, each).run(statements, _Place()) for each in threads]
        waiting: list[Iterator[Pause]] = []
        while running:
            pauses, moment = [(each, next(each, None)) for each in running], next(moments)
            running = [each for each, pause in pauses if isinstance(pause, list)]
            waiting += [each for each, pause in pauses if isinstance(pause, tree.Barrier)]
            for _, pause in pauses:
                if isinstance(pause, list):
                    yield from (touch._replace(moment=moment) for touch in pause)
            if waiting and not running:
                if len(waiting) < nest.workers:
                    raise MinifuserError(
                        f"only {len(waiting)} workers of task {task} reach a barrier"
                    )
                memory.barrier()
                running, waiting = waiting, []


@dataclass(frozen=True)
class _Place:
    """Where a worker is in the loops. Along the lanes, an index is an array."""

    indices: dict[str, Any] = field(default_factory=dict)
    stops: dict[str, int] = field(default_factory=dict)  # Where each axis's present step ends.
    counters: dict[str, int] = field(default_factory=dict)  # Which step it is.
    in_use: Any = True  # For each lane: whether it is inside the array,
    is_fresh: Any = True  # and whether the step before left it undone.


@dataclass
class _Worker:
    nest: Nest
    memory: CheckedMemory
    thread: Thread
    values: dict[Any, Array] = field(default_factory=dict)  # By name, or by buffer and slot.
    has_returned: bool = False

    def run(self, block: tree.Block, place: _Place) -> Iterator[Pause]:
        for statement in block:
            if not self.has_returned:
                yield from self._run(statement, place)

    def _run(self, statement: tree.Statement, place: _Place) -> Iterator[Pause]:
        nest, touches = self.nest, list[Touch]()
        match statement:
            case tree.Loop():
                for inside in self._steps(statement, place):
                    yield from self.run(statement.body, inside)
            case tree.Let(operation, source):
                self.values[operation.name] = self._value(operation, source, place, touches)
            case tree.Store(access):
                lanes = place.in_use & (place.is_fresh if nest.is_in_place else True)
                self._store(access, place, lanes, touches)
            case tree.Declare(buffer, Operation() as reduction):
                for slot in itertools.product(*(range(a.most_steps or 1) for a in buffer.axes)):
                    self.values[(buffer.name, *slot) if slot else buffer.name] = self._start(
                        reduction
                    )
            case tree.Save(buffer, source):
                self._write(buffer, place, self._read(source, place, touches), touches)
            case tree.Accumulate():
                self._accumulate(statement, place, touches)
            case tree.Combine(_, _, axis):
                yield from (self._pairs if axis.role == "lanes" else self._tree)(statement, place)
            case tree.Copy(tile):
                values = self._load(tile.load, place, touches)
                at = self._tile_position(tile, place)
                self.memory.write(self.thread, tile.name, at, values, place.in_use, touches)
            case tree.Spread(load):
                lanes = self._all_lanes(place)
                self.values[load.value, "spread"] = self._load(load, lanes, touches)
            case tree.Barrier():
                yield statement
            case tree.OnlyFirst(axes, body):
                numbers = (
                    self.thread.worker if a.role == "worker" else place.indices[a.name]
                    for a in axes
                )
                yield from self.run(() if any(numbers) else body, place)
            case tree.Launch(number, body) if number == self.thread.launch:
                yield from self.run(body, place)
                self.has_returned = True
            case tree.Streaming(body):
                yield from self.run(body, place)
        if touches:
            yield touches

    # Loops.

    def _steps(self, loop: tree.Loop, place: _Place) -> Iterator[_Place]:
        axis, value = loop.axis, self.nest.value
        start = place.indices[axis.outer.name] if axis.outer else 0
        stop = place.stops[axis.outer.name] if axis.outer else value(axis.dimension.size)
        if axis.role == "lanes":
            yield self._lanes(axis, loop.alike, start, stop, place)
            return
        step = value(axis.step)
        numbers: Any = range(ceiling_divide(stop - start, step))
        if axis.role == "task":
            counts = [self.nest.numbers[f"tasks_{each.name}"] for each in loop.alike]
            numbers = [np.unravel_index(self.thread.task, counts)[loop.alike.index(axis)]]
        elif axis.role == "worker":
            counts = [self.nest.workers, *(each.most_steps or 1 for each in loop.alike[1:])]
            own = np.unravel_index(self.thread.worker, counts)[loop.alike.index(axis)]
            numbers = [own] if own in numbers else []
        for number in map(int, numbers):
            index = (
                min(start + number * step, stop - step)
                if axis.steps_back
                else start + number * step
            )
            indices = {
                **place.indices,
                axis.name: index,
                f"{axis.name}_next": start + number * step,
            }
            if axis.is_innermost and (parts := axis.dimension.parts):
                digits = np.unravel_index(index, [value(part.size) for part in parts])
                indices |= zip((part.name for part in parts), map(int, digits), strict=True)
            stops = {**place.stops, axis.name: min(index + step, stop)}
            yield replace(
                place, indices=indices, stops=stops, counters={**place.counters, axis.name: number}
            )

    def _lanes(
        self, axis: Axis, alike: tuple[Axis, ...], start: int, stop: int, place: _Place
    ) -> _Place:
        """Spare lanes repeat the last element. Each further axis of lanes adds an array axis."""
        at = alike.index(axis)
        lanes = np.arange(start, stop if at else start + LANES).reshape(
            -1, *[1] * len(alike[at + 1 :])
        )
        indices = {**place.indices, axis.name: np.minimum(lanes, stop - 1)}
        if at:
            return replace(place, indices=indices)
        is_fresh = lanes >= place.indices[f"{axis.outer.name}_next"] if axis.outer else True
        return replace(place, indices=indices, in_use=lanes < stop, is_fresh=is_fresh)

    def _all_lanes(self, place: _Place) -> _Place:
        lanes = self.nest.bound_to("lanes")
        for axis in lanes[1:]:
            place = self._lanes(axis, lanes, 0, self.nest.size(axis.name), place)
        return place

    # Values.

    def _value(
        self, operation: Operation, source: Any, place: _Place, touches: list[Touch]
    ) -> Array:
        load = self.nest.load_of.get(operation.name)
        if isinstance(source, Buffer):
            return self._read(source, place, touches)
        if isinstance(source, Tile):
            at = self._tile_position(source, place)
            return self.memory.read(self.thread, source.name, at, place.in_use, touches)
        if source:
            return self.values[operation.name, "spread"]
        if load:
            return self._load(load, place, touches)
        if operation.kind == CONSTANT:
            return np.array([operation.value])
        operands = [self._exact(name) for name in operation.inputs]
        with np.errstate(all="ignore"):
            result = (
                operands[0] if operation.kind == "cast" else lookup(operation.kind).numpy(*operands)
            )
            return np.asarray(result).astype(operation.dtype)

    def _exact(self, name: str) -> Array:
        """An accumulator may be wider than its result."""
        return self.values[name].astype(self.nest.by_name[name].dtype)

    def _position(self, access: Access, place: _Place) -> Any:
        steps = (place.indices[name] * self.nest.stride(access, name) for name in access.dimensions)
        return self.nest.value(access.start) + sum(steps)

    def _tile_position(self, tile: Tile, place: _Place) -> Any:
        starts = (place.indices[axis.outer.name] if axis.outer else 0 for axis in tile.ranges)
        indices = [place.indices[a.name] - s for a, s in zip(tile.ranges, starts, strict=True)]
        at = sum(index * stride for index, stride in zip(indices, tile.strides, strict=True))
        self.memory.check_inside(tile.name, at, tile.elements)
        return at

    def _load(self, load: Access, place: _Place, touches: list[Touch]) -> Array:
        at = self._position(load, place)
        if not load.array:
            return np.atleast_1d(at).astype(np.int64)
        return self.memory.read(self.thread, load.array, at, place.in_use, touches)

    def _store(self, store: Access, place: _Place, lanes: Any, touches: list[Touch]) -> None:
        at, values = self._position(store, place), self._exact(store.value)
        values = values if np.ndim(at) else values.ravel()[:1]  # A row's result is in every lane.
        self.memory.write(self.thread, store.array, at, values, lanes, touches)

    # Buffers and reductions.

    def _slot(self, buffer: Buffer, place: _Place) -> Any:
        for axis in (each for each in buffer.axes if each.most_steps):
            self.memory.check_inside(buffer.name, place.counters[axis.name], axis.most_steps or 0)
        slot = tuple(place.counters[axis.name] for axis in buffer.axes)
        return (buffer.name, *slot) if slot else buffer.name

    def _read(self, source: Operation | Buffer, place: _Place, touches: list[Touch]) -> Array:
        if isinstance(source, Operation):
            return self.values[source.name]
        if source.space == "scratch":
            return self.memory.read_slot(self.thread, self._slot(source, place), touches)
        return self.values[self._slot(source, place)]

    def _write(self, buffer: Buffer, place: _Place, value: Array, touches: list[Touch]) -> None:
        if buffer.space == "scratch":
            self.memory.write_slot(self.thread, self._slot(buffer, place), value, touches, True)
        else:
            self.values[self._slot(buffer, place)] = value

    def _start(self, reduction: Operation) -> Array:
        dtype = np.float32 if reduction.dtype == np.float16 else reduction.dtype
        return np.full(LANES if self.nest.bound_to("lanes") else 1, reduction.identity, dtype)

    def _accumulate(self, step: tree.Accumulate, place: _Place, touches: list[Touch]) -> None:
        total, term = (self._read(each, place, touches) for each in (step.total, step.term))
        shares_row = any(not axis.is_kept for axis in self.nest.bound_to("lanes"))
        if shares_row and isinstance(step.term, Operation):
            term = np.where(place.in_use & place.is_fresh, term, self._start(step.reduction))
        if step.lost:
            term = _combined(step.reduction, term, self._read(step.lost, place, touches))
        result = _combined(step.reduction, total, term)
        if step.lost:
            with np.errstate(all="ignore"):
                lost = np.where(np.isfinite(result), term - (result - total), 0)
            self._write(step.lost, place, lost, touches)
        self._write(step.total, place, result, touches)

    def _pairs(self, step: tree.Combine, place: _Place) -> Iterator[Pause]:
        total = self._read(step.total, place, [])
        for gap in (8, 4, 2, 1):
            total = _combined(step.reduction, total, total[np.arange(LANES) ^ gap])
        self._write(step.total, place, total, [])
        yield from ()

    def _tree(self, step: tree.Combine, place: _Place) -> Iterator[Pause]:
        memory, thread, gap = self.memory, self.thread, self.nest.workers // 2
        own, touches = ("shared", thread.worker), list[Touch]()
        memory.write_slot(thread, own, total := self._read(step.total, place, []), touches)
        yield from (touches, tree.Barrier())
        while gap:
            if thread.worker < gap:
                other = memory.read_slot(thread, ("shared", thread.worker + gap), touches := [])
                memory.write_slot(
                    thread, own, total := _combined(step.reduction, total, other), touches
                )
                yield touches
            yield tree.Barrier()
            gap //= 2
        self._write(step.total, place, memory.read_slot(thread, ("shared", 0), touches := []), [])
        yield from (touches, tree.Barrier())


def _combined(reduction: Operation, left: Array, right: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(lookup(lookup(reduction.kind).combiner).numpy(left, right))
