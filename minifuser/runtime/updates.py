"""Check that in-place updates can be put off until the end of a call."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import combinations, product, starmap
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from minifuser.errors import MinifuserError
from minifuser.ir import TensorType
from minifuser.ir.memory import OVERLAP_EFFORT, has_device_arrays, is_device_array, raw_bytes
from minifuser.runtime.mapped_files import map_under, may_map_one_file
from minifuser.runtime.opencl.device_arrays import place_of

_FEW_ARRAYS = 12  # To find an array's addresses takes as long as to try several pairs.


class UnsafeUpdate(MinifuserError):
    """Writing an argument last would not give what writing it at once does."""

    def __init__(self, target: str, numpy_allows_it: bool = True) -> None:
        super().__init__(f"the function writes to {target}")
        self.numpy_allows_it = numpy_allows_it


def check_updates(objects: Sequence[Any], written: Collection[int]) -> None:
    """The trace took every array that it saw to have memory of its own."""
    if has_device_arrays(objects):
        buffers: dict[Any, int] = {}
        objects = [_footprint(x, buffers) if is_device_array(x) else x for x in objects]
    targets = [objects[slot] for slot in written]
    for array in targets:
        if not array.flags.writeable:
            raise UnsafeUpdate("a read-only array", numpy_allows_it=False)
        if not array.flags.forc and _overlaps_itself(TensorType.of(array)):
            raise UnsafeUpdate("an array whose elements overlap")
    arrays = [each for each in objects if isinstance(each, np.ndarray)]
    if not all(each.flags.owndata for each in arrays):
        is_target = {*map(id, targets)}.__contains__
        for one, other in _near_one_another(arrays):
            if (is_target(id(one)) or is_target(id(other))) and _overlap(one, other):
                raise UnsafeUpdate("an array that overlaps another")
        maps = {id(each): found for each in arrays if (found := map_under(each)) is not None}
        written_maps = {maps[id(each)] for each in targets if id(each) in maps}
        if any(starmap(may_map_one_file, product(written_maps, {*maps.values()}))):
            raise UnsafeUpdate("a memory map of a file that another array may map too")


def _near_one_another(arrays: list[Any]) -> Iterator[tuple[Any, Any]]:
    """At least the pairs whose ranges of addresses meet. 1,000 arrays make too many to try all."""
    if len(arrays) <= _FEW_ARRAYS:
        yield from combinations(arrays, 2)
        return
    earlier: list[tuple[int, Any]] = []  # Each with the address at which it ends.
    for (start, end), array in sorted(
        zip(map(byte_bounds, arrays), arrays, strict=True), key=itemgetter(0)
    ):
        earlier = [each for each in earlier if each[0] > start]
        yield from ((other, array) for _, other in earlier)
        earlier.append((end, array))


def _footprint(array: Any, buffers: dict[Any, int]) -> Any:
    """A NumPy array at a made-up address, that overlaps what this device array does."""
    buffer, offset = place_of(array)
    first = (1 << 62) + (buffers.setdefault(buffer, len(buffers)) << 44) + offset
    element = raw_bytes(first, first + array.dtype.itemsize).view(array.dtype)
    return as_strided(element, array.shape, array.strides)


def _overlap(one: Any, other: Any) -> bool:
    return bool(np.may_share_memory(one, other, OVERLAP_EFFORT))


def _overlaps_itself(layout: TensorType) -> bool:
    """It cannot if each axis steps past all that the axes inside it reach."""
    reach = 0
    for axis in reversed(layout.axis_order):
        size, step = layout.shape[axis], abs(layout.strides[axis])
        if size > 1 and step <= reach:
            return True
        reach += (size - 1) * step
    return False
