"""Write out the checks of one plan as a Python function, for the calls that follow.

Taking a snapshot and looking it up takes longer than launching a small kernel. But most calls are
just like the last, and it is far quicker to confirm a structure than to work one out:

    def check(x0):                                     # the function and its arguments
        if not (type(x0) is k0 and len(x0) == 2): return None
        [x1, x2] = x0
        ...
        if not (type(x2) is k4 and x2.shape == k5 and x2.strides == k6 and ...): return None
        return [x0, x1, x2]                            # the snapshot's objects

It may turn down a call that fits, which then goes the long way. It never passes one that does not.
The user's objects and names enter it only as constants (`k4`), and never as text.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Sequence
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from minifuser.frontend.python.identity import identities
from minifuser.frontend.python.snapshot import (
    Guards,
    Snapshot,
    Sort,
    Structure,
    fixed_value,
    items_of,
)
from minifuser.frontend.python.trusted import is_fixed

Shortcut = Callable[[tuple[Any, ...]], list[Any] | None]


def write_shortcut(structure: Structure, guards: Guards, snapshot: Snapshot) -> Shortcut:
    """`snapshot` is that of a call with this structure, which has passed the guards."""
    writer = _Writer(snapshot.objects)
    writer.confirm(structure)
    for read in guards.reads:
        writer.lines.append(f"x{read.structure[0]} = {writer.constant(read.reader)}(x{read.slot})")
        writer.confirm(read.structure)
    for slot, value in guards.pinned.items():
        writer.require(f"fixed_value(x{slot}) == {writer.constant(value)}")
    # A plan for `f(x, y)` does not fit `f(x, x)`, so objects that were distinct must still be.
    ids = [f"id(x{slot})" for slot in snapshot.distinct_slots()]
    writer.require(f"len({{{', '.join(ids)}}}) == {len(ids)}")
    objects = f"[{', '.join(f'x{at}' for at in range(len(snapshot.objects)))}]"
    if guards.identities:
        writer.require(f"identities({objects}) == {writer.constant(guards.identities)}")
    writer.lines.append(f"return {objects}")

    namespace = {
        "fixed_value": fixed_value,
        "identities": identities,
        "items_of": items_of,
        "fits": _fits,
        **writer.constants,
    }
    exec("\n    ".join(["def check(x0):", *writer.lines]), namespace)
    shortcut: Shortcut = namespace.pop("check")
    return shortcut


def _fits(item: Any, sort: Sort, detail: Hashable) -> bool:
    return Snapshot().add(item)[1:3] == (sort, detail)


class _Writer:
    def __init__(self, objects: Sequence[Any]) -> None:
        self.objects = objects
        self.lines: list[str] = []
        self.constants: dict[str, Any] = {}

    def constant(self, item: Any) -> str:
        name = f"k{len(self.constants)}"
        self.constants[name] = item
        return name

    def require(self, condition: str) -> None:
        self.lines.append(f"if not ({condition}): return None")

    def confirm(self, structure: Structure) -> None:
        slot, sort, _, items = structure
        x, real, k = f"x{slot}", self.objects[slot], self.constant
        same_type = f"type({x}) is {k(type(real))}"
        if sort is Sort.CONTAINER:
            keys = f" and fixed_value(tuple({x})) == {k(fixed_value(tuple(real)))}"
            has_keys = isinstance(real, dict | set)
            self.require(f"{same_type} and len({x}) == {len(real)}{keys if has_keys else ''}")
            self._confirm_items(f"items_of({x})" if has_keys else x, items)
        elif sort is Sort.NUMBER:
            self.require(same_type + f" and -2**63 <= {x} < 2**63" * (type(real) is int))
        elif isinstance(real, np.generic) and sort is Sort.ARRAY:
            self.require(same_type)
        elif sort is Sort.ARRAY:
            layout = (
                f"{x}.{part} == {k(getattr(real, part))}" for part in ("shape", "strides", "dtype")
            )
            is_usual = isinstance(real, np.ndarray) and real.flags.aligned
            rest = f"{x}.flags.aligned" if is_usual else self._fits(x, structure)
            self.require(" and ".join([same_type, *layout, rest]))
        else:
            self.require(f"{self._is_unchanged(x, real, sort)} or {self._fits(x, structure)}")

    def _confirm_items(self, container: str, items: Sequence[Structure]) -> None:
        repeats = {at: item[0] for at, item in enumerate(items) if item[1] is Sort.REPEAT}
        place = len(self.lines)
        names = [
            f"again{place}_{at}" if at in repeats else f"x{i[0]}" for at, i in enumerate(items)
        ]
        self.lines.append(f"[{', '.join(names)}] = {container}")
        for at, item in enumerate(items):
            if at in repeats:
                self.require(f"{names[at]} is x{repeats[at]}")
            else:
                self.confirm(item)

    def _fits(self, x: str, structure: Structure) -> str:
        return f"fits({x}, {self.constant(structure[1])}, {self.constant(structure[2])})"

    def _is_unchanged(self, x: str, real: Any, sort: Sort) -> str:
        """A quick test that it is the very same object, without keeping a user's data alive."""
        if sort is Sort.FIXED or is_fixed(real) or isinstance(real, ModuleType | type):
            return f"{x} is {self.constant(real)}"
        if not type(real).__weakrefoffset__:
            return "False"
        k = self.constant
        same = f"{x} is {k(weakref.ref(real))}() and type({x}) is {k(type(real))}"
        if isinstance(real, FunctionType):
            same += f" and {x}.__code__ is {k(real.__code__)}"
        return same
