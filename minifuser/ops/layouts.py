"""The strides that NumPy gives a result. They decide, for one, whether a reshape is a view."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import as_strided

from minifuser.ir.types import Array, DType, Shape, TensorType
from minifuser.parts import cached_unless_replaced, part


@part("broadcasting")
def broadcast_shape(*shapes: Shape) -> Shape:
    """The shape that arrays of these shapes broadcast to. Raises ValueError if there is none."""
    rank = max(map(len, shapes), default=0)
    result = [1] * rank
    for shape in shapes:
        for axis, size in enumerate(shape, rank - len(shape)):
            if result[axis] == 1:
                result[axis] = size
            elif size not in (1, result[axis]):
                listed = " and ".join(map(str, shapes))
                raise ValueError(f"the shapes {listed} do not broadcast together")
    return tuple(result)


@cached_unless_replaced
def elementwise_type(dtype: DType, operands: tuple[TensorType, ...]) -> TensorType:
    """A ufunc lays its result out like its operands, as far as they agree."""
    shape = broadcast_shape(*(operand.shape for operand in operands))
    if 0 in shape or all(operand.is_contiguous for operand in operands):
        return TensorType.make(dtype, shape)
    # Only the order of the strides matters, so two elements an axis are enough to ask with.
    probes = [_phantom([min(size, 2) for size in each.shape], each.strides) for each in operands]
    result = np.nditer([*probes, None]).operands[-1]
    return TensorType.dense(dtype, shape, TensorType.of(result).axis_order)


def concatenation_type(dtype: DType, shape: Shape, pieces: Sequence[TensorType]) -> TensorType:
    """`np.concatenate` follows its pieces if they agree on an order, and goes row by row if not."""
    if 0 in shape or all(piece.is_contiguous for piece in pieces):
        return TensorType.make(dtype, shape)
    # Each piece votes on which of two axes is the outer, unless one of them has size 1 in it.
    order: list[int] = []
    for axis in range(len(shape)):
        position = len(order)
        for index in reversed(range(len(order))):
            other = order[index]
            votes = [
                abs(piece.strides[axis]) > abs(piece.strides[other])
                for piece in pieces
                if piece.shape[axis] != 1 and piece.shape[other] != 1
            ]
            if not all(votes):
                break
            if votes:
                position = index
        order.insert(position, axis)
    return TensorType.dense(dtype, shape, order)


@lru_cache(maxsize=1024)
def reshaped_type(source: TensorType, shape: Shape) -> TensorType | None:
    """The type of a reshaped view, or None if no strides can express it."""
    if source.is_contiguous:
        return TensorType.make(source.dtype, shape)
    try:
        strides = _phantom(source.shape, source.strides).reshape(shape, copy=False).strides
    except ValueError:
        return None
    return TensorType.make(source.dtype, shape, strides)


def is_reversed_or_broadcast(type: TensorType) -> bool:
    """NumPy lays a result out after such an operand in ways that a small dense one cannot show."""
    return any(step <= 0 and size > 1 for size, step in zip(type.shape, type.strides, strict=True))


def _phantom(shape: Sequence[int], strides: Shape) -> Array:
    """An array of bytes with no memory behind it. Its layout may be read, but no element."""
    return as_strided(np.empty(1, np.uint8), shape, strides, writeable=False)
