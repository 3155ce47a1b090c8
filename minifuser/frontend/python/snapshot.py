"""Take stock of the Python objects that a call can see, to tell whether a plan still fits.

A snapshot gives each object a numbered slot, and describes it by its *structure*: all that a trace
could have relied on. That is the nesting of containers, the value of a string or a bool, and the
mere type of a number or an array. The arguments are described first. Anything else that the
function went on to read, such as a global or `self.w`, is a *guard*: read it again and compare.
"""

from __future__ import annotations

import struct
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import lru_cache
from types import BuiltinFunctionType, FunctionType, GenericAlias, ModuleType, UnionType
from typing import Any, NamedTuple

import numpy as np

from minifuser.frontend.arguments import ArgumentInfo, describe
from minifuser.frontend.library_calls import LibraryFunction
from minifuser.frontend.python.identity import identities
from minifuser.frontend.python.interpreted import Interpreted
from minifuser.frontend.python.readers import Absent
from minifuser.frontend.python.trusted import as_they_are, is_fixed, is_plain_value_class
from minifuser.ir.memory import is_array, is_device_array
from minifuser.ir.types import DTYPE_NAMES, PLAIN_ARRAYS

# Every call walks what it can see. Past this, plain NumPy is surely faster.
MAX_CONTAINER_ITEMS = 10_000


class Sort(Enum):
    FIXED = auto()  # Part of the key by value: None, a bool, a string, a dtype, `len`.
    NUMBER = auto()  # A Python int or float, which is an input of the graph.
    ARRAY = auto()  # An array or a NumPy scalar, likewise.
    CONTAINER = auto()
    OBJECT = auto()  # Anything else. What the function reads from it is guarded.
    REPEAT = auto()  # The same object as in an earlier slot.

    __hash__ = object.__hash__  # An enum's own is slow, and every call hashes these.


# The slot, the sort, what distinguishes it within its sort, and the structures of its items. For
# `(0.5,)` it is `(0, CONTAINER, tuple, ((1, NUMBER, float, ()),))`. A named tuple would be slower.
Structure = tuple[int, Sort, Hashable, tuple[Any, ...]]

_FIXED_TYPES = {type(None), bool, int, str, bytes, type(...), range, Absent}
_CONTAINERS = (list, dict, OrderedDict, defaultdict, set)
_NEVER_FIXED = {*PLAIN_ARRAYS, *_CONTAINERS, ModuleType}  # Only to save asking, on every call.
_NUMPY_SCALARS = {
    np.dtype(code).type for code in np.typecodes["All"] if np.dtype(code) in DTYPE_NAMES
}


class Snapshot:
    def __init__(self) -> None:
        self.objects: list[Any] = []
        self._slots: dict[int, int] = {}

    def add(self, item: Any) -> Structure:
        kind: Any = type(item)
        slot = len(self.objects)
        if id(item) in self._slots:
            return self._slots[id(item)], Sort.REPEAT, None, ()
        self.objects.append(item)
        if kind is float or (kind is int and -(2**63) <= item < 2**63):
            return slot, Sort.NUMBER, kind, ()
        if kind in _NUMPY_SCALARS:
            return slot, Sort.ARRAY, kind, ()
        if kind is tuple and len(item) <= MAX_CONTAINER_ITEMS:
            return slot, Sort.CONTAINER, kind, tuple(map(self.add, item))
        if kind not in _NEVER_FIXED and (fixed := fixed_value(item)) is not None:
            return slot, Sort.FIXED, fixed, ()

        # What is left has an identity: `f(x, x)` and `f(x, x.copy())` need different plans.
        self._slots[id(item)] = slot
        if kind in PLAIN_ARRAYS and item.dtype in DTYPE_NAMES and _has_whole_strides(item):
            return slot, Sort.ARRAY, (kind, item.flags.aligned), ()
        if is_device_array(item) and item.dtype in DTYPE_NAMES and _is_aligned_on_device(item):
            return slot, Sort.ARRAY, (kind, item.context), ()
        is_container = kind in _CONTAINERS or (
            issubclass(kind, tuple) and is_plain_value_class(kind)
        )
        if is_container and len(item) <= MAX_CONTAINER_ITEMS:
            keys = fixed_value(tuple(item)) if issubclass(kind, dict | set) else ()
            if keys is not None:
                return slot, Sort.CONTAINER, (kind, keys), tuple(map(self.add, items_of(item)))
        return slot, Sort.OBJECT, _identity(item), ()

    def distinct_slots(self) -> list[int]:
        """Those that hold objects with an identity, no two of which are the same."""
        return list(self._slots.values())

    def arrays_from(self, slot: int) -> list[Any]:
        return [item for item in self.objects[slot:] if is_array(item)]

    def layouts_from(self, slot: int) -> list[ArgumentInfo]:
        return [describe(array) for array in self.arrays_from(slot)]


def fixed_value(item: Any) -> Hashable | None:
    """A key for an immutable value, or None. It tells 1 from True, and 0.0 from -0.0."""
    kind: Any = type(item)
    if kind in _FIXED_TYPES or issubclass(kind, np.dtype):
        return kind, item
    if id(item) in as_they_are() or kind in (UnionType, GenericAlias):
        return _Same(item)
    if isinstance(item, type | Enum) and _is_fixed_class(item if isinstance(item, type) else kind):
        return _Same(item)
    if kind in (float, complex):
        return kind, struct.pack("dd", item.real, item.imag)
    if kind in _NUMPY_SCALARS:
        return kind, item.tobytes()
    if kind in (tuple, frozenset, slice):
        items = (item.start, item.stop, item.step) if kind is slice else item
        parts = tuple(map(fixed_value, items))
        return None if None in parts else (kind, parts)
    return None


@lru_cache(maxsize=256)
def _is_fixed_class(kind: Any) -> bool:
    """Whether it is a plain enum or named tuple, with no value or default that could change."""
    if not is_plain_value_class(kind):
        return False
    values = getattr(kind, "_field_defaults", {}).values()
    if issubclass(kind, Enum):
        values = (member.value for member in kind)
    return fixed_value(tuple(values)) is not None


def items_of(container: Any) -> Any:
    """A set's members count as keys, which are compared by value."""
    if isinstance(container, dict):
        return container.values()
    return () if isinstance(container, set) else container


def _has_whole_strides(array: Any) -> bool:
    """A float32 field of 5-byte records has a stride of 1.25 elements, which no type can hold."""
    return not any(step % array.itemsize for step in array.strides)


def _is_aligned_on_device(array: Any) -> bool:
    return not any(bytes % array.dtype.itemsize for bytes in (array.offset, *array.strides))


def _identity(item: Any) -> Any:
    if is_fixed(item):
        return item
    if isinstance(item, FunctionType):
        return item.__code__  # So a closure that is made anew for each call still finds its plan.
    if isinstance(item, LibraryFunction):
        return LibraryFunction, _Same(item._function)
    if isinstance(item, type | ModuleType | Interpreted):
        return _Same(item)
    return (type(item), item.__name__) if isinstance(item, BuiltinFunctionType) else type(item)


@dataclass(frozen=True, eq=False)
class _Same:
    """Compares by identity, and keeps its object alive so that the id stays its own."""

    item: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.item is self.item

    def __hash__(self) -> int:
        return id(self.item)


class Read(NamedTuple):
    """The trace called `reader` on the object in `slot`, and got something like this."""

    slot: int
    reader: Callable[[Any], Any]
    structure: Structure
    layouts: list[ArgumentInfo]


@dataclass
class Guards:
    reads: list[Read] = field(default_factory=list)
    pinned: dict[int, Hashable] = field(default_factory=dict)  # Slots whose values Python used.
    names: dict[int, str] = field(default_factory=dict)  # Of the slots, for messages.
    identities: tuple[int, ...] = ()  # Of all the slots, if the function has an `is`.

    @property
    def shared_slots(self) -> list[int]:
        """Those that hold the same number as another. The graph reads only one of them."""
        counts = Counter(self.identities)
        return [slot for slot, first in enumerate(self.identities) if counts[first] > 1]

    def check(self, arguments: Snapshot) -> Snapshot | None:
        """All that the call can see, if it is as when it was traced."""
        snapshot = self._read_again(arguments)
        return None if snapshot is None or self._changed(snapshot) else snapshot

    def changed_numbers(self, arguments: Snapshot) -> list[str]:
        """The names of the pinned numbers that differ, if nothing else does."""
        snapshot = self._read_again(arguments)
        return [self.names[slot] for slot in self._changed(snapshot)] if snapshot else []

    def _read_again(self, arguments: Snapshot) -> Snapshot | None:
        snapshot = Snapshot()
        snapshot.objects, snapshot._slots = arguments.objects.copy(), arguments._slots.copy()
        for slot, reader, structure, layouts in self.reads:
            first = len(snapshot.objects)
            if snapshot.add(reader(snapshot.objects[slot])) != structure:
                return None
            if layouts and snapshot.layouts_from(first) != layouts:
                return None
        if self.identities and identities(snapshot.objects) != self.identities:
            return None
        return snapshot

    def _changed(self, snapshot: Snapshot) -> list[int]:
        return [at for at, was in self.pinned.items() if fixed_value(snapshot.objects[at]) != was]
