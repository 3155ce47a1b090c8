"""Notice a function that keeps being compiled again, and find the argument to blame."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from minifuser.frontend.arguments import describe
from minifuser.frontend.python.snapshot import fixed_value
from minifuser.ir.memory import is_array
from minifuser.runtime.plan_cache import MAX_KEYS, Entry

MANY_BUILDS = 16  # Compilations that needed a new kernel, at about a tenth of a second each.
MANY_PLANS = 2 * MAX_KEYS  # These take only milliseconds, but are now pushing one another out.

Trait = tuple[str, str]  # Such as ("shape", "x").


class RecompileWatch:
    def __init__(self) -> None:
        self._plans = self._builds = self._declined = 0
        self._sources: set[int] = set()
        self._last: dict[Trait, int] = {}
        self._changes: Counter[Trait] = Counter()
        self._has_complained = False

    def complaint(self, entry: Entry, objects: Sequence[Any]) -> str | None:
        """Note a new plan. Just once, when there have been too many, say why."""
        if self._has_complained or entry.program is None:
            return None
        sources = {hash(kernel.source) for kernel in entry.compilation.kernels}
        self._plans, self._builds = self._plans + 1, self._builds + (not sources <= self._sources)
        self._sources |= sources
        last, traits = self._last, _traits(entry, objects)
        self._last = traits
        self._changes.update(key for key, mark in traits.items() if last.get(key, mark) != mark)
        return self._complaint()

    def declined(self) -> str | None:
        """Note a new kind of call that ran as NumPy, since one more trace would not have paid."""
        self._declined += 1
        return None if self._has_complained or not self._plans else self._complaint()

    def _complaint(self) -> str | None:
        if self._builds <= MANY_BUILDS and self._plans + self._declined <= MANY_PLANS:
            return None
        self._has_complained = True
        changes = self._changes.copy()  # Another thread may be adding to it.
        what, name = max(changes, key=changes.__getitem__, default=("data", "a call"))
        return (
            f"has been compiled {self._plans} times, mostly because the {what} of {name} keeps "
            f"changing. {_ADVICE[what]}."
        )


_ADVICE = {
    "value": "Python uses that value, in a branch or a size, say. Pass it as an array if you can",
    "shape": "Pad it to one of a few sizes",
    "length": "Pass one array in its place",
    "layout": "Give it one dtype and one order in memory",
    "data": "If the shape of a result depends on the data, use np.where in place of a mask",
}


def _traits(entry: Entry, objects: Sequence[Any]) -> dict[Trait, int]:
    """A hash of each thing about the call that the plan depends on."""
    traits: dict[Trait, Any] = {}
    for slot, name in entry.guards.names.items():
        item = objects[slot]
        if is_array(item):
            info = describe(item)
            traits["shape", name] = info.sizes
            traits["layout", name] = info.dtype, info.byte_strides
        elif isinstance(item, tuple | list | dict):
            traits["length", name] = len(item)
        if slot in entry.guards.pinned or isinstance(item, str | bool | slice | range):
            traits["value", name] = fixed_value(item)
    return {key: hash(trait) for key, trait in traits.items()}
