"""Write any product as a `matmul` node: choose its letters, and give its operands one dtype."""

from __future__ import annotations

from collections.abc import Sequence
from string import ascii_letters

import numpy as np

from minifuser.ir import TensorType, Value
from minifuser.ir.types import DType
from minifuser.ops.emitter import Emitter
from minifuser.ops.products import Letters, read_letters


def tensordot_letters(
    left_rank: int, right_rank: int, left_axes: Sequence[int], right_axes: Sequence[int]
) -> Letters:
    """Sum over these pairs of axes, and keep all others: `(3, 2, [1], [0])` is `abc,be->ace`."""
    left, right = ascii_letters[:left_rank], [*ascii_letters[left_rank : left_rank + right_rank]]
    for ours, theirs in zip(left_axes, right_axes, strict=True):
        right[theirs] = left[ours]
    kept = [x for x in (*left, *right) if (x in left) != (x in right)]
    return Letters(left, "".join(right), "".join(kept))


def dot_letters(left_rank: int, right_rank: int) -> Letters:
    """`np.dot` sums over the last axis on the left, and the last but one on the right."""
    axes = ([-1], [max(right_rank - 2, 0)]) if left_rank and right_rank else ([], [])
    return tensordot_letters(left_rank, right_rank, *axes)


def accumulator_dtype(dtype: DType) -> DType:
    """Like NumPy, add up float16 in float32 and round once. In float16, 2048 + 1 is 2048."""
    return np.dtype(np.float32) if dtype == np.float16 else dtype


def emit_product(
    emitter: Emitter, a: Value, b: Value, letters: Letters, layout: TensorType | None = None
) -> Value:
    """`layout` is the result's type. Without one, it has the common dtype and lies row by row."""
    if layout is None:
        sizes = letters.sizes(a.type.shape, b.type.shape)
        dtype = np.result_type(a.type.dtype, b.type.dtype)
        layout = TensorType.make(dtype, [sizes[x] for x in letters.result])
    working = accumulator_dtype(layout.dtype)
    operands = [emitter.cast(emitter.cast(each, layout.dtype), working) for each in (a, b)]
    attributes = {} if _is_plain(letters, a.type, b.type) else {"subscripts": str(letters)}
    product = emitter.emit("matmul", *operands, type=layout.packed(working), **attributes)
    return emitter.cast(product, layout.dtype)


def _is_plain(letters: Letters, a: TensorType, b: TensorType) -> bool:
    """Whether it is `a @ b` under other names, as `ab,bc->ac` is."""
    if not a.rank or not b.rank or a.shape[-1] != b.shape[max(b.rank - 2, 0)]:
        return False
    return _pattern(letters) == _pattern(read_letters(a.rank, b.rank))


def _pattern(letters: Letters) -> list[int]:
    """Each letter as the place where it first appears."""
    return [*map(str(letters).index, str(letters))]
