"""All that a plan may assume about an array argument. Its contents are never part of that."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from minifuser.ir.memory import is_device_array
from minifuser.ir.types import DType, Shape

HOST = "host"


class RequiresGrad(NamedTuple):
    """Marks an array as one whose gradient is wanted. `grad` builds none for those beside it."""

    array: Any


class ArgumentInfo(NamedTuple):
    """One argument. What it does not have, or a spec does not record, is None."""

    is_tensor: bool  # True for an array, and for `None`, which is an array left undefined.
    defined: bool = False
    device: Any = None  # "host", or a `pyopencl.Device`.
    dtype: DType | None = None
    requires_grad: bool = False
    rank: int | None = None
    sizes: Shape | None = None
    byte_strides: Shape | None = None

    @property
    def strides(self) -> Shape | None:
        """In elements, as everywhere in the IR."""
        if self.byte_strides is None or self.dtype is None:
            return None
        return tuple(stride // self.dtype.itemsize for stride in self.byte_strides)

    def _without_sizes(self) -> ArgumentInfo:
        return self._replace(sizes=None, byte_strides=None)


def describe(argument: Any, with_grad: bool = False) -> ArgumentInfo:
    requires_grad = False
    if isinstance(argument, RequiresGrad):
        argument, requires_grad = argument.array, with_grad
    device: Any = HOST
    if not isinstance(argument, np.ndarray):
        if not is_device_array(argument):
            return ArgumentInfo(is_tensor=argument is None, requires_grad=requires_grad)
        device = argument.queue.device if argument.queue else argument.context.devices[0]
    shape = argument.shape
    return ArgumentInfo(
        True, True, device, argument.dtype, requires_grad, len(shape), shape, argument.strides
    )
