"""Run a nest in Python, on tiny arrays, and report each access to memory. It needs no device.

It runs the same statements that the printer gets. Tasks take turns, a task's workers go in step,
and a value is a NumPy array with an element for each lane. places.py says which steps a worker
takes, and checked_memory.py checks every access.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, Literal

import numpy as np

from minifuser.errors import MinifuserError
from minifuser.ir.symbol import CONSTANT
from minifuser.ir.types import Array, Shape
from minifuser.loops import tree
from minifuser.loops.axes import LANES
from minifuser.loops.buffers import Buffer, Tile
from minifuser.loops.checked_memory import Cell, CheckedMemory, Thread, Touch
from minifuser.loops.lowering import lower
from minifuser.loops.nest import Nest
from minifuser.loops.operations import Access, Operation
from minifuser.loops.places import Place
from minifuser.ops.gathers import position_in
from minifuser.ops.table import lookup

MOST_ELEMENTS = 1 << 16  # Python takes some seconds for these.

Turns = Iterator[Literal["access", "barrier"]]  # After each of these, the next worker has a turn.


def interpret(nest: Nest, arrays: Mapping[str, Array] | None = None) -> Iterator[Touch]:
    """Yield who touches which element, in order. The outputs are filled as it goes.

    `arrays` has `in_0`, `out_0` and so on, each with the shape and strides that the nest was made
    for. Without it, they are all made of zeros. An access out of bounds, or a race, is an error.
    """
    return interpret_with_products(nest, arrays, {})


def interpret_with_products(
    nest: Nest, arrays: Mapping[str, Array] | None, products: Mapping[str, Sequence[str]]
) -> Iterator[Touch]:
    """Also report each element of these products, by these dimensions, as its sum begins.

    Attention's scores never reach memory, so no access shows which of them are computed.
    """
    if not isinstance(nest, Nest):
        raise MinifuserError(f"interpret takes one of a step's nests, not {type(nest).__name__}")
    if nest.verbatim is not None:
        raise MinifuserError("this kernel was given as OpenCL text, so only a device can run it")
    elements = max(nest.elements, *(t.size for t in nest.types.values()))
    if elements > MOST_ELEMENTS:
        raise MinifuserError(f"the interpreter takes {MOST_ELEMENTS:,} elements, not {elements:,}")
    used = [access.array for access in (*nest.loads, *nest.stores) if access.array]
    used += [each.table for each in nest.operations if each.table]
    if arrays is not None and (missing := [name for name in used if name not in arrays]):
        raise MinifuserError(f"the array {missing[0]} is missing")
    memory = CheckedMemory(nest.types, arrays or {})
    launches = enumerate(lower(nest, launch) for launch in range(nest.launches))
    return (
        touch
        for launch, statements in launches
        for task in range(nest.tasks)
        for touch in _run_task(nest, statements, memory, products, launch, task)
    )


def _run_task(
    nest: Nest,
    statements: tree.Block,
    memory: CheckedMemory,
    products: Mapping[str, Sequence[str]],
    launch: int,
    task: int,
) -> Iterator[Touch]:
    threads = (Thread(launch, task, worker) for worker in range(nest.workers))
    workers = (_Worker(nest, memory, each, products) for each in threads)
    running = [worker.run(statements, Place(nest, worker.thread)) for worker in workers]
    waiting: list[Turns] = []
    while running:
        with np.errstate(all="ignore"):
            turns = [(worker, next(worker, None)) for worker in running]
        running = [worker for worker, turn in turns if turn == "access"]
        waiting += [worker for worker, turn in turns if turn == "barrier"]
        if waiting and not running:
            if len(waiting) < nest.workers:
                raise MinifuserError(f"only {len(waiting)} workers of task {task} reach a barrier")
            running, waiting, memory.barriers = waiting, [], memory.barriers + 1
        yield from memory.touches
        memory.touches, memory.moment = [], memory.moment + bool(memory.touches)


@dataclass
class _Worker:
    nest: Nest
    memory: CheckedMemory
    thread: Thread
    products: Mapping[str, Sequence[str]]  # Those to report.
    variables: dict[tuple[str, Shape], Array] = field(default_factory=dict)  # By name and slot.

    def run(self, block: tree.Block, place: Place) -> Turns:
        for statement in block:
            match statement:
                case tree.Loop(_, _, body):
                    for inside in place.inside(statement):
                        yield from self.run(body, inside)
                case tree.OnlyFirst(axes, body) if all(map(place.is_first_of, axes)):
                    yield from self.run(body, place)
                case tree.Streaming(body):
                    yield from self.run(body, place)
                case tree.Within(nest, body):
                    yield from replace(self, nest=nest).run(body, place)
                case tree.When(is_needed, body) if is_needed == self.variables["is_needed", ()]:
                    yield from self.run(body, place)
                case tree.Combine(_, _, axis) if axis.role == "worker":
                    yield from self._combine_workers(statement, place)
                case tree.Barrier():
                    yield "barrier"
                case _:
                    before = len(self.memory.touches)
                    self._do(statement, place)
                    if len(self.memory.touches) > before:
                        yield "access"

    def _do(self, statement: tree.Statement, place: Place) -> None:
        """Hints and comments do nothing."""
        match statement:
            case tree.Let(operation):
                self.variables[operation.name, ()] = self._value(statement, place)
            case tree.Store(access):
                # In place, the lanes that stepped back have read what was overwritten already.
                lanes = place.in_use & (place.is_fresh if self.nest.is_in_place else True)
                self._write_lanes(access, place, self._operand(access.value), lanes)
            case tree.Put(tile):
                self._write_lanes(tile, place, self._operand(tile.value.name), place.in_use)
            case tree.PutTransposed(corner, square, step):
                for row, lane in product(range(LANES), repeat=2):
                    at = (int(place.position_in(corner)) + lane * step + row,)
                    value = np.broadcast_to(self.variables[square.name, (row,)], LANES)[lane]
                    self.memory.write(
                        self.thread, Cell(corner.name, at, self.thread.task), value, row
                    )
            case tree.Need(test):
                found = (
                    self.variables["is_needed", ()] | self._operand(test.name) if test else False
                )
                self.variables["is_needed", ()] = np.asarray(np.any(found))
            case tree.Spread(load):
                self.variables[load.name, ()] = self._read_lanes(load, place.in_all_lanes())
            case tree.Declare(buffer, Operation() as reduction):
                for slot in product(*(range(axis.most_steps or 1) for axis in buffer.axes)):
                    self.variables[buffer.name, slot] = self._identity(reduction)
            case tree.Save(buffer, source):
                self._save(buffer, place, self._recall(source, place))
            case tree.Accumulate():
                self._accumulate(statement, place)
                self._report_product(statement, place)
            case tree.Combine(reduction, total):
                lanes = self._recall(total, place)
                for gap in (8, 4, 2, 1):
                    lanes = _combined(reduction, lanes, lanes[np.arange(LANES) ^ gap])
                self._save(total, place, lanes)

    # Values.

    def _value(self, let: tree.Let, place: Place) -> Array:
        operation, load = let.operation, self.nest.load_of.get(let.operation.name)
        if isinstance(let.source, Buffer):
            return self._recall(let.source, place)
        if isinstance(let.source, tree.Spread):
            return self.variables[let.source.load.name, ()]
        if let.source:
            return self._read_lanes(let.source, place)
        if operation.kind == "iota" and load:
            return np.atleast_1d(place.position(load)).astype(np.int64)
        if load:
            return self._read_lanes(load, place)
        if operation.table:
            return self._gathered(operation, place)
        if operation.kind == CONSTANT:
            return np.array([operation.value])
        function: Any = np.asarray if operation.kind == "cast" else lookup(operation.kind).numpy
        return np.asarray(function(*map(self._operand, operation.inputs))).astype(operation.dtype)

    def _gathered(self, gather: Operation, place: Place) -> Array:
        index, others = map(self._operand, gather.inputs)
        size, step = (self.nest.value(f"{gather.name}_{each}") for each in ("size", "step"))
        at = others + position_in(index, size) * step
        counts = _each_lane(place.in_use, at.shape)
        cells = (self.memory.element(gather.table, int(n)) for n in at.flat)
        return self._read_cells([*cells], counts).reshape(at.shape)

    def _operand(self, name: str) -> Array:
        """The accumulator of a float16 reduction is wider than its result."""
        return self.variables[name, ()].astype(self.nest.by_name[name].dtype)

    def _recall(self, source: Operation | Buffer, place: Place) -> Array:
        slot = place.slot(source) if isinstance(source, Buffer) else ()
        if isinstance(source, Buffer) and source.space == "scratch":
            return np.asarray(self.memory.read(self.thread, Cell(source.name, slot)))
        return self.variables[source.name, slot]

    def _save(self, buffer: Buffer, place: Place, value: Array) -> None:
        if buffer.space == "scratch":
            self.memory.write(self.thread, Cell(buffer.name, place.slot(buffer)), value)
        else:
            self.variables[buffer.name, place.slot(buffer)] = value

    # Arrays and tiles.

    def _cells(self, where: Access | Tile, place: Place) -> tuple[list[Cell], Shape]:
        """One for each lane, or just one if all lanes have the same. And the lanes' shape."""
        if isinstance(where, Tile):
            at = np.atleast_1d(place.position_in(where))
            return [Cell(where.name, (int(n),), self.thread.task) for n in at.flat], at.shape
        at = np.atleast_1d(place.position(where))
        return [self.memory.element(where.array, int(n)) for n in at.flat], at.shape

    def _read_lanes(self, where: Access | Tile, place: Place) -> Array:
        cells, shape = self._cells(where, place)
        return self._read_cells(cells, _each_lane(place.in_use, shape)).reshape(shape)

    def _read_cells(self, cells: list[Cell], in_use: list[bool]) -> Array:
        values: list[Any] = []
        for lane, counts in enumerate(in_use):
            values.append(
                self.memory.read(self.thread, cells[lane], lane) if counts else values[-1]
            )
        return np.array(values)

    def _write_lanes(self, where: Access | Tile, place: Place, values: Array, lanes: Any) -> None:
        cells, shape = self._cells(where, place)
        each_value = np.broadcast_to(values, shape).flat if len(cells) > 1 else values.flat
        for lane, counts in enumerate(_each_lane(lanes, shape)):
            if counts:
                self.memory.write(self.thread, cells[lane], each_value[lane], lane)

    # Reductions.

    def _identity(self, reduction: Operation) -> Array:
        dtype = np.float32 if reduction.dtype == np.float16 else reduction.dtype
        return np.full(LANES if self.nest.bound_to("lanes") else 1, reduction.identity, dtype)

    def _accumulate(self, step: tree.Accumulate, place: Place) -> None:
        total, *factors = (self._recall(each, place) for each in (step.total, *step.term))
        term: Any = factors[0] * factors[1] if factors[1:] else factors[0]
        lanes_share_sum = any(map(step.reduction.combines, self.nest.bound_to("lanes")))
        if lanes_share_sum and isinstance(step.term[0], Operation):
            term = np.where(place.in_use & place.is_fresh, term, self._identity(step.reduction))
        if step.lost:
            term = term + self._recall(step.lost, place)
        result = _combined(step.reduction, total, term)
        if step.lost:
            self._save(step.lost, place, np.where(np.isfinite(result), term - (result - total), 0))
        self._save(step.total, place, result)

    def _report_product(self, step: tree.Accumulate, place: Place) -> None:
        product = step.reduction
        is_term = product.name in self.products and isinstance(step.term[0], Operation)
        if not is_term or any(np.min(place.indices[name]) for name in product.contracts):
            return
        indices = np.broadcast_arrays(*(place.indices[x] for x in self.products[product.name]))
        # Spare lanes repeat the last element.
        elements = dict.fromkeys(zip(*(each.ravel().tolist() for each in indices), strict=True))
        for lane, element in enumerate(elements):
            touch = Touch(product.name, element, True, *self.thread, lane, self.memory.moment)
            self.memory.touches.append(touch)

    def _combine_workers(self, step: tree.Combine, place: Place) -> Turns:
        """The tree of codegen/reductions.py."""
        memory, who, total = self.memory, self.thread, self._recall(step.total, place)
        shared = [Cell("shared", (worker,), who.task) for worker in range(self.nest.workers)]
        memory.write(who, shared[who.worker], total)
        yield "barrier"
        gap = len(shared)
        while gap := gap // 2:
            if who.worker < gap:
                total = _combined(step.reduction, total, memory.read(who, shared[who.worker + gap]))
                memory.write(who, shared[who.worker], total)
            yield "barrier"
        self._save(step.total, place, memory.read(who, shared[0]))
        yield "barrier"


def _each_lane(mask: Any, shape: Shape) -> list[bool]:
    """An access that is the same in every lane happens once."""
    has_lanes = shape[0] == LANES and np.ndim(mask) == len(shape)
    return list(np.broadcast_to(mask if has_lanes else True, shape).flat)


def _combined(reduction: Operation, left: Array, right: Array) -> Array:
    return np.asarray(lookup(lookup(reduction.kind).combiner).numpy(left, right))
