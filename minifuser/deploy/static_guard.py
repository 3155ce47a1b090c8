"""The static runtime's guard: are these arrays like the samples, in all but their sizes?"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from minifuser.frontend.arguments import ArgumentInfo, describe
from minifuser.ir import TensorType
from minifuser.ir.types import DTYPE_NAMES


@dataclass(frozen=True)
class Guard:
    arrays: dict[str, ArgumentInfo]  # By names such as `weights[0]`. None counts as an array.

    @staticmethod
    def of(arguments: Mapping[str, Any]) -> Guard:
        return Guard(dict(sorted(_arrays(arguments), key=lambda pair: pair[0])))

    def why_it_fails(self, call: Guard) -> str | None:
        if call.arrays.keys() != self.arrays.keys():
            return f"the arrays are {list(call.arrays)}, and the samples were {list(self.arrays)}"
        for name, sample in self.arrays.items():
            given = call.arrays[name]
            if given._without_sizes() != sample._without_sizes():
                return f"{name} is {_described(given)}, and the sample was {_described(sample)}"
            if sample.defined and (misfit := _layout_misfit(_type(sample), _type(given))):
                return f"{name} {misfit}"
        return None


def _arrays(items: Any, path: str = "") -> Iterator[tuple[str, ArgumentInfo]]:
    for key, item in items.items() if isinstance(items, Mapping) else enumerate(items):
        name = f"{path}[{key!r}]" if path else str(key)
        if isinstance(item, tuple | list | dict):
            yield from _arrays(item, name)
        elif (info := describe(item)).is_tensor:
            yield name, info


def _type(info: ArgumentInfo) -> TensorType:
    return TensorType.make(np.dtype(info.dtype), info.sizes or (), info.strides)


def _layout_misfit(sample: TensorType, given: TensorType) -> str | None:
    if sample.is_dense and not given.is_dense:
        return "is strided, and the sample had no gaps"
    # An axis of size 1 has no place in the order, and nor has any axis of an empty array.
    axes = {axis for axis in range(sample.rank) if min(sample.shape[axis], given.shape[axis]) > 1}
    wanted, found = ([a for a in each.axis_order if a in axes] for each in (sample, given))
    if wanted != found and sample.size and given.size:
        return "has its axes in another order in memory than the sample"
    return None


def _described(info: ArgumentInfo) -> str:
    if info.dtype is None:
        return "None"
    place = "" if info.device == "host" else " on a device"
    return f"{DTYPE_NAMES.get(info.dtype, info.dtype)} of rank {info.rank}{place}"
