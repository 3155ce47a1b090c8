"""The static runtime's guard: are these arrays like the samples, in all but their sizes?"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from minifuser.ir import TensorType
from minifuser.ir.types import DTYPE_NAMES, Shape
from minifuser.runtime.specs import ArgumentInfo, ArgumentSpec


@dataclass(frozen=True)
class StrideClass:
    """How an array lies in memory. An axis of size 0 or 1 fits any class, so it is left out."""

    is_dense: bool
    axis_order: Shape

    @staticmethod
    def of(array: Any) -> StrideClass:
        type = TensorType.of(array)
        order = (axis for axis in type.axis_order if type.shape[axis] > 1 and type.size)
        return StrideClass(type.is_dense, tuple(order))

    def misfit(self, other: StrideClass) -> str | None:
        if self.is_dense and not other.is_dense:
            return "is strided, and the sample had no gaps"
        shared = set(self.axis_order) & set(other.axis_order)
        ours, theirs = ([a for a in each.axis_order if a in shared] for each in (self, other))
        return None if ours == theirs else "has its axes in another order in memory than the sample"


@dataclass(frozen=True)
class Guard:
    names: tuple[str, ...]
    spec: ArgumentSpec
    classes: tuple[StrideClass | None, ...]  # None for an argument that is None.

    @staticmethod
    def of(arguments: Mapping[str, Any]) -> Guard:
        tensors = dict(sorted(_tensors(arguments), key=lambda pair: pair[0]))
        classes = (None if each is None else StrideClass.of(each) for each in tensors.values())
        return Guard(tuple(tensors), ArgumentSpec(tensors.values()), tuple(classes))

    def why_it_fails(self, call: Guard) -> str | None:
        if call.names != self.names:
            return f"the arrays are {list(call.names)}, and the samples were {list(self.names)}"
        for at, name in enumerate(self.names):
            sample, given = self.spec.tensor_at(at), call.spec.tensor_at(at)
            if given != sample:
                return f"{name} is {_described(given)}, and the sample was {_described(sample)}"
            wanted, found = self.classes[at], call.classes[at]
            if wanted and found and (misfit := wanted.misfit(found)):
                return f"{name} {misfit}"
        return None


def _tensors(items: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each array and each None, with the way to it."""
    for key, item in items.items() if isinstance(items, Mapping) else enumerate(items):
        name = f"{path}[{key!r}]" if path else str(key)
        if isinstance(item, tuple | list | dict):
            yield from _tensors(item, name)
        elif len(ArgumentSpec([item])):
            yield name, item


def _described(info: ArgumentInfo) -> str:
    if info.dtype is None:
        return "None"
    place = "" if info.device == "host" else " on a device"
    return f"{DTYPE_NAMES.get(info.dtype, info.dtype)} of rank {info.rank}{place}"
