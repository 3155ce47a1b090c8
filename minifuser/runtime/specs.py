"""Hashable summaries of a call's arguments: the keys of caches. An array's contents never count."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from minifuser.autodiff.pullbacks import RequiresGrad
from minifuser.errors import MinifuserError
from minifuser.ir import Graph
from minifuser.ir.memory import is_device_array
from minifuser.ir.types import DType, Shape
from minifuser.parts import part

HOST = "host"


class ArgumentInfo(NamedTuple):
    """One slot of a spec. What a spec does not record is None."""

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


def _describe(argument: Any, with_grad: bool) -> ArgumentInfo:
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


@dataclass(frozen=True, init=False)
class CompleteArgumentSpec:
    """Device, dtype, sizes and strides, with a slot for every argument. It keys plans."""

    infos: tuple[ArgumentInfo, ...]

    def __init__(self, arguments: Iterable[Any], *, with_grad: bool = False) -> None:
        object.__setattr__(self, "infos", tuple([_describe(each, with_grad) for each in arguments]))

    def at(self, index: int) -> ArgumentInfo:
        return self.infos[index]

    def __len__(self) -> int:
        return len(self.infos)


@dataclass(frozen=True, init=False)
class ArgumentSpec:
    """Device, dtype and rank, with a slot for each array or `None`. Any size fits it."""

    infos: tuple[ArgumentInfo, ...]

    def __init__(self, arguments: Iterable[Any], *, with_grad: bool = False) -> None:
        complete = CompleteArgumentSpec(arguments, with_grad=with_grad).infos
        infos = (
            info._replace(sizes=None, byte_strides=None) for info in complete if info.is_tensor
        )
        object.__setattr__(self, "infos", tuple(infos))

    def tensor_at(self, index: int) -> ArgumentInfo:
        return self.infos[index]

    def __len__(self) -> int:
        return len(self.infos)


@part("cache_key")
def cache_key(arrays: list[Any]) -> Hashable:
    """Two calls share a plan if the keys of their arrays are equal."""
    return CompleteArgumentSpec(arrays, with_grad=True)


class ArgumentSpecCreator:
    """Makes the specs for calls of one graph. Inputs declared as Python numbers take no slot."""

    def __init__(self, graph: Graph) -> None:
        self._is_tensor = [not (value.known_type and value.type.weak) for value in graph.inputs]

    def create(self, arguments: Sequence[Any], *, with_grad: bool = False) -> ArgumentSpec:
        if len(arguments) != len(self._is_tensor):
            expected = len(self._is_tensor)
            raise MinifuserError(f"the graph takes {expected} arguments, but got {len(arguments)}")
        tensors = (each for each, keep in zip(arguments, self._is_tensor, strict=True) if keep)
        return ArgumentSpec(tensors, with_grad=with_grad)
