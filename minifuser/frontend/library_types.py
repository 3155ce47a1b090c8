"""Type a common library call without running the program that leads up to it.

`np.linalg.solve` of `f64[900,900]` and `f64[900,40]` is tried on `f64[7,7]` and `f64[7,5]`. That
gives `f64[7,5]`, which stands for `f64[900,40]`. So NumPy itself settles the dtype and the layout,
and no function needs a rule of its own.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minifuser.frontend.operands import map_leaves
from minifuser.frontend.tracer import StandIn, Tracer
from minifuser.ir import TensorType
from minifuser.ir.memory import allocate
from minifuser.ops.layouts import is_reversed_or_broadcast
from minifuser.ops.library import KEEP_THEIR_SIZES

# Sizes up to this stand for themselves, since `np.cross` wants a 3.
_SMALL = 4
# No one of these is a product of others, so a size that the function makes up is noticed.
_STAND_IN_SIZES = (5, 7, 11, 13, 17)


def rehearse(
    kind: str, arguments: str, operands: Sequence[StandIn], run: Callable[[list[Any]], Any]
) -> Any:
    """A result of the right types that holds no real data, or None if the call must really run."""
    layouts = [each.layout for each in operands if isinstance(each, Tracer)]
    large = sorted({size for layout in layouts for size in layout.shape if size > _SMALL})
    if len(large) > len(_STAND_IN_SIZES) or not _keeps_sizes(kind, arguments, operands):
        return None
    same = {size: size for size in range(_SMALL + 1)}
    smaller = same | dict(zip(large, _STAND_IN_SIZES, strict=False))
    larger = {small: size for size, small in smaller.items()}
    try:
        result = run([_example(operand, smaller) for operand in operands])
        return map_leaves(lambda leaf: _enlarged(leaf, larger), result)
    except Exception:  # The real call may not fail, and if it does, it has the real sizes to tell.
        return None


def _keeps_sizes(kind: str, arguments: str, operands: Sequence[StandIn]) -> bool:
    types = [each.layout if isinstance(each, Tracer) else each.value.type for each in operands]
    # A number may be a size, as in `np.fft.fft(x, 7)`, and so may the length of a list.
    numbers = [*map(int, re.findall(r"(?<![\w.])\d+(?![\w.])", arguments)), arguments.count(",")]
    if max(numbers) > _SMALL or any(each.dtype.kind in "iu" and not each.rank for each in types):
        return False
    return kind in KEEP_THEIR_SIZES and not any(map(is_reversed_or_broadcast, types))


def _example(operand: StandIn, sizes: dict[int, int]) -> Any:
    """Zero is an index into any array, and the identity is a matrix that nothing objects to."""
    if not isinstance(operand, Tracer):
        return operand.value.type.dtype.type(1).item()
    layout = operand.layout
    array = allocate(_resized(layout, sizes))
    array[...] = np.eye(*array.shape[-2:]) if layout.rank > 1 and layout.dtype.kind in "fc" else 0
    return array


def _enlarged(result: Any, sizes: dict[int, int]) -> Any:
    """Nothing is written to it, so the system gives it no memory."""
    is_array = isinstance(result, np.ndarray)
    return allocate(_resized(TensorType.of(result), sizes)) if is_array else result


def _resized(layout: TensorType, sizes: dict[int, int]) -> TensorType:
    shape = tuple(sizes[size] for size in layout.shape)
    return TensorType.dense(layout.dtype, shape, layout.axis_order)
