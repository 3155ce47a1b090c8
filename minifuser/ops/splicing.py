"""Put a slice into an array. A graph cannot write to one, so this concatenates a new one.

Assignment to a slice needs that, and so does the gradient of a slice, which is put into zeros.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from minifuser.ir import TensorType, Value
from minifuser.ir.types import Shape
from minifuser.ops.emitter import Emitter

Piece = tuple[Shape, Shape, Value]  # Where a slice starts, its steps, and what goes there.


def splice(
    emitter: Emitter, old: Value, new: Value, start: Shape, step: Shape, axis: int = 0
) -> Value:
    """`old` with a slice replaced by `new`, one axis at a time."""
    if axis == old.type.rank:
        return new
    first, count, by = start[axis], new.type.shape[axis], step[axis]
    if axis + 1 < old.type.rank:
        new = splice(
            emitter, _cut(emitter, old, axis, first, count, by), new, start, step, axis + 1
        )
    if by < 0:
        new = _cut(emitter, new, axis, count - 1, count, -1)
        first, by = first + (count - 1) * by, -by
    size, middle = old.type.shape[axis], [new]
    stop = first + (count - 1) * by + 1
    if by > 1 and count > 1:
        # `x[::3] = new` is one column of `x.reshape(-1, 3)`. If `x` has 7 elements, the last row is
        # not whole, so its element becomes a piece of its own.
        rows = count if count * by <= size else count - 1
        begin = min(first, size - rows * by)
        stretch = _cut(emitter, old, axis, begin, rows * by)
        middle = [
            _interleave(emitter, stretch, _cut(emitter, new, axis, 0, rows), axis, first - begin)
        ]
        middle += [_cut(emitter, new, axis, rows, 1)] if rows < count else []
        first, stop = begin, begin + rows * by + count - rows
    before = [_cut(emitter, old, axis, 0, first)] if first else []
    after = [_cut(emitter, old, axis, stop, size - stop)] if stop < size else []
    pieces = [*before, *middle, *after]
    if len(pieces) == 1:
        return pieces[0]
    return emitter.emit("concatenate", *pieces, axis=axis, type=old.type.packed())


def _interleave(emitter: Emitter, old: Value, new: Value, axis: int, offset: int) -> Value:
    """`old[1::3] = new` as `old.reshape(-1, 3)[:, 1] = new`, which needs no step."""
    shape, step = new.type.shape, old.type.shape[axis] // new.type.shape[axis]
    folded = emitter.reshape(old, (*shape[: axis + 1], step, *shape[axis + 1 :]))
    column = emitter.reshape(new, (*shape[: axis + 1], 1, *shape[axis + 1 :]))
    start = with_item((0,) * folded.type.rank, axis + 1, offset)
    joined = splice(emitter, folded, column, start, (1,) * folded.type.rank)
    return emitter.reshape(joined, old.type.shape)


def _cut(emitter: Emitter, value: Value, axis: int, first: int, count: int, step: int = 1) -> Value:
    rank, shape = value.type.rank, value.type.shape
    start, steps = with_item((0,) * rank, axis, first), with_item((1,) * rank, axis, step)
    return emitter.slice(value, start, with_item(shape, axis, count), steps)


def with_item(items: tuple[Any, ...], position: int, item: Any) -> tuple[Any, ...]:
    return (*items[:position], item, *items[position + 1 :])


def laid_out_in_zeros(emitter: Emitter, type: TensorType, pieces: Sequence[Piece]) -> list[Value]:
    """Arrays of this type that add up to zeros with every piece added in its place.

    Pieces that lie side by side along one axis share an array. So the four gates of an LSTM make
    one concatenation, and not four that are mostly zeros.
    """

    def zeros(shape: Shape) -> Value:
        return emitter.broadcast(emitter.constant(np.zeros((), type.dtype)), shape)

    arrays = []
    rows: list[tuple[int, list[Piece]]] = []
    for piece in sorted(pieces, key=lambda piece: piece[0]):
        start, step, value = piece
        cut = [axis for axis, size in enumerate(type.shape) if value.type.shape[axis] != size]
        if len(cut) != 1 or set(step) != {1}:
            arrays.append(splice(emitter, zeros(type.shape), value, start, step))
            continue
        (axis,) = cut
        free = (row for along, row in rows if along == axis and _end(row[-1], axis) <= start[axis])
        if not (row := next(free, [])):
            rows.append((axis, row))
        row.append(piece)

    for axis, row in rows:
        parts, ends = [], [0, *(_end(piece, axis) for piece in row)]
        starts = [*(piece[0][axis] for piece in row), type.shape[axis]]
        for at, (end, start_of_next) in enumerate(zip(ends, starts, strict=True)):
            if start_of_next > end:
                parts.append(zeros(with_item(type.shape, axis, start_of_next - end)))
            parts += [piece[2] for piece in row[at : at + 1]]
        arrays.append(emitter.concatenate(parts, axis))
    return arrays or [zeros(type.shape)]


def _end(piece: Piece, axis: int) -> int:
    start, _, value = piece
    return start[axis] + value.type.shape[axis]
