"""The type of a value: its dtype, its shape, and where its elements lie in memory."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
DType = np.dtype[Any]
Shape = tuple[int, ...]

DTYPES: dict[str, DType] = {
    "bool": np.dtype(bool),
    **{f"i{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"u{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"f{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    **{f"c{bits}": np.dtype(f"complex{bits}") for bits in (64, 128)},
}
DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}
PLAIN_ARRAYS = (np.ndarray, np.memmap)  # Other subclasses have their own arithmetic.
PYTHON_SCALARS: dict[str, type] = {"b": bool, "i": int, "f": float, "c": complex}


@dataclass(frozen=True)
class TensorType:
    """Prints as `f32[2,3]`, or as `f32[2,3, strides=[1,2]]` if it is not laid out row by row.

    Strides count elements, not bytes. A Python number is `weak`: it takes on the dtype of the
    array that it meets, so `x * 0.5` stays float32. It prints as `float` or `int`.
    """

    dtype: DType
    shape: Shape
    strides: Shape
    weak: bool = False

    @staticmethod
    def make(
        dtype: DTypeLike, shape: Iterable[int], strides: Iterable[int] | None = None
    ) -> TensorType:
        """Strides that are never followed are normalised, so that equal layouts compare equal."""
        return _interned(np.dtype(dtype), tuple(shape), None if strides is None else tuple(strides))

    @staticmethod
    def dense(dtype: DTypeLike, shape: Shape, axis_order: Sequence[int]) -> TensorType:
        """A new array, whose axes lie in this order in memory, outermost first."""
        return TensorType.make(dtype, shape, _dense_strides(shape, axis_order))

    @staticmethod
    def of(data: Any) -> TensorType:
        """The type of an array, a NumPy scalar or a Python number."""
        if type(data) in PYTHON_SCALARS.values():
            return TensorType(np.dtype(type(data)), (), (), weak=True)
        itemsize = data.dtype.itemsize
        return TensorType.make(data.dtype, data.shape, [step // itemsize for step in data.strides])

    @property
    def rank(self) -> int:
        return len(self.shape)

    @cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def nbytes(self) -> int:
        """The bytes of its distinct elements: a broadcast or a window adds none."""
        sizes = [size for size, step in zip(self.shape, self.strides, strict=True) if step]
        steps = [abs(step) for step in self.strides if step]
        span = 1 + sum(max(size - 1, 0) * step for size, step in zip(sizes, steps, strict=True))
        return min(math.prod(sizes), span) * self.dtype.itemsize

    @cached_property
    def axis_order(self) -> Shape:
        """Its axes, from the outermost in memory to the innermost."""
        return tuple(sorted(range(self.rank), key=lambda axis: -abs(self.strides[axis])))

    @cached_property
    def is_contiguous(self) -> bool:
        """Whether it is laid out row by row, with no gaps (NumPy's order "C")."""
        return self.strides == TensorType.make(self.dtype, self.shape).strides

    @cached_property
    def is_dense(self) -> bool:
        """Whether it fills its memory, with its axes in any order, as a new array does."""
        return self.strides == self.packed().strides

    @cached_property
    def byte_strides(self) -> Shape:
        return tuple(step * self.dtype.itemsize for step in self.strides)

    def describes(self, array: Array) -> bool:
        """The first test is quick, and settles it unless an axis has size 1."""
        is_alike = (array.strides, array.shape) == (self.byte_strides, self.shape)
        return (is_alike and array.dtype == self.dtype) or TensorType.of(array) == self

    def packed(self, dtype: DTypeLike | None = None) -> TensorType:
        """The type of a copy that keeps the order of the axes in memory (NumPy's order "K")."""
        return TensorType.dense(self.dtype if dtype is None else dtype, self.shape, self.axis_order)

    def brief(self) -> str:
        """The dtype and the shape, without the strides."""
        if self.weak:
            return PYTHON_SCALARS[self.dtype.kind].__name__
        return f"{DTYPE_NAMES.get(self.dtype, self.dtype)}[{','.join(map(str, self.shape))}]"

    def __str__(self) -> str:
        if self.is_contiguous:
            return self.brief()
        return f"{self.brief()[:-1]}, strides=[{','.join(map(str, self.strides))}]]"


@lru_cache(maxsize=256, typed=True)
def _interned(dtype: DType, shape: Shape, strides: Shape | None) -> TensorType:
    """Most values of a graph have the same few types, which then work out their sizes only once."""
    if strides is None or 0 in shape:
        strides = _dense_strides(shape, range(len(shape)))
    strides = tuple(0 if size == 1 else step for size, step in zip(shape, strides, strict=True))
    return TensorType(dtype, shape, strides)


def _dense_strides(shape: Shape, axis_order: Sequence[int]) -> Shape:
    strides = [0] * len(shape)
    step = 1
    for axis in reversed(axis_order):
        strides[axis] = step
        step *= max(shape[axis], 1)
    return tuple(strides)


def padded(sizes: Shape, rank: int, fill: int = 1) -> Shape:
    """Add leading axes up to `rank`, as broadcasting does."""
    return (fill,) * (rank - len(sizes)) + sizes
