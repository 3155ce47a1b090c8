"""The attributes of an array that show how it lies in memory: `strides`, `flags` and `flat`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from minifuser.frontend.trace import refuse
from minifuser.ir import TensorType
from minifuser.ir.types import Shape


def byte_strides(layout: TensorType) -> Shape:
    if min(layout.shape, default=2) < 2:  # A type forgets the strides that are never followed.
        refuse("the stride of an axis of size 0 or 1 is not known", "Use the shape instead")
    return layout.byte_strides


class Flags:
    def __init__(self, layout: TensorType) -> None:
        reverse = TensorType.make(layout.dtype, layout.shape[::-1], layout.strides[::-1])
        rows, columns = layout.is_contiguous, reverse.is_contiguous or not layout.size
        vars(self).update(c_contiguous=rows, contiguous=rows, f_contiguous=columns)

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name.lower())

    def __getattr__(self, name: str, *item: Any) -> Any:
        refuse(f"an array's .flags.{name} cannot be traced", "Use it outside the jitted function")

    __setattr__ = __getattr__


class Flat:
    """`x.flat`, which indexes the elements row by row. Reading from it gives a copy."""

    def __init__(self, array: Any) -> None:
        self.base = array

    def __len__(self) -> int:
        return int(self.base.size)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        return self.base.ravel()[key].copy()

    def __setitem__(self, key: Any, items: Any) -> None:
        elements = self.base.flatten()
        if np.size(items) > 1 and np.shape(items) != elements[key].shape:
            refuse("assigning to .flat repeats these values", "Give one value for each place")
        elements[key] = items
        self.base[...] = elements.reshape(self.base.shape)

    def __eq__(self, other: object) -> Any:
        return self.base.ravel() == other

    def __ne__(self, other: object) -> Any:
        return self.base.ravel() != other
