"""Hashable summaries of a call's arguments: the keys of caches. An array's contents never count."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from minifuser.errors import MinifuserError
from minifuser.frontend.arguments import ArgumentInfo, describe
from minifuser.frontend.arguments import RequiresGrad as RequiresGrad  # Old pickles name it here.
from minifuser.ir import Graph
from minifuser.parts import part


@dataclass(frozen=True, init=False)
class CompleteArgumentSpec:
    """Device, dtype, sizes and strides, with a slot for every argument. It keys plans."""

    infos: tuple[ArgumentInfo, ...]

    def __init__(self, arguments: Iterable[Any], *, with_grad: bool = False) -> None:
        object.__setattr__(self, "infos", tuple([describe(each, with_grad) for each in arguments]))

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
        infos = (info._without_sizes() for info in complete if info.is_tensor)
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
