"""What a series of accesses costs in memory traffic, on a model of a CPU and one of a GPU."""

from __future__ import annotations

from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from minifuser.ir import TensorType
from minifuser.loops import Touch
from minifuser.loops.nest import Nest

LINE_BYTES = 64
# A real first-level cache has some hundreds. This one shrinks with the arrays: it holds a tile of
# 16 rows, but not a column of 32.
CACHED_LINES = 24
HELD_IN_REGISTERS = 16  # Loaded values. One step of a tile of 2 rows by 12 vectors has 14.
TRANSACTION_BYTES = 32  # The least that a GPU fetches at once.


class Model(NamedTuple):
    unit: str  # What it counts.
    bytes: int  # In one of those.
    description: str


def model_for(nest: Nest) -> Model:
    if nest.target.schedule == "gpu":
        warp = f"A warp of {nest.target.tuning.warp} workers"
        text = f"{warp} needs one transaction for each {TRANSACTION_BYTES} bytes that it touches."
        return Model("transaction", TRANSACTION_BYTES, text)
    text = f"The tasks take turns on a core that caches {CACHED_LINES} lines of {LINE_BYTES} bytes."
    return Model("cache line", LINE_BYTES, text)


def fetches(nest: Nest, touches: Iterable[Touch]) -> Iterator[bool]:
    """For each touch, whether it has to go to memory. Local memory is near, and costs nothing."""
    is_gpu, size = nest.target.schedule == "gpu", model_for(nest).bytes
    recent: OrderedDict[object, None] = OrderedDict()
    for touch in touches:
        if touch.array not in nest.types:
            yield False
            continue
        line: object = touch.array, _address(touch, nest.types[touch.array]) // size
        if is_gpu:  # Only the workers of one warp, at one moment, share what is fetched.
            line = line, touch.moment, touch.worker // nest.target.tuning.warp
        yield line not in recent
        recent[line] = None
        recent.move_to_end(line)
        if not is_gpu and len(recent) > CACHED_LINES:
            recent.popitem(last=False)  # The line that has gone unused for longest.


def count_accesses(nest: Nest, touches: Iterable[Touch]) -> int:
    """The loads and stores, of which a whole vector or warp makes one."""
    groups: dict[object, list[Touch]] = {}
    for touch in touches:
        if touch.array in nest.types:
            key = touch.moment, touch.array, touch.worker // nest.target.tuning.warp
            groups.setdefault(key, []).append(touch)
    # Each unrolled step of a register tile names the same load again, and the driver does it once.
    held: dict[object, deque[object]] = defaultdict(lambda: deque(maxlen=HELD_IN_REGISTERS))
    count = 0
    for group in groups.values():
        first, elements = group[0], [each.element for each in group]
        registers = held[first.task, first.worker]
        if first.is_write or not nest.bound_to("unrolled"):
            count += 1
        elif (first.array, elements) not in registers:
            registers.append((first.array, elements))
            count += 1
    return count


def _address(touch: Touch, type: TensorType) -> int:
    return sum(map(int.__mul__, touch.element, type.strides)) * type.dtype.itemsize
