"""Run the user's function in a copy of its world, where it can have no side effect.

The copy has stand-ins for its arguments, its globals, its closure and its builtins, and so has
every helper that it calls. Three things follow:

- All that it reads is known, so guards can tell when to trace again.
- A captured array is an input like any other, so changing it needs no new trace.
- A trace can be abandoned at any point, and the real function run in its place, once.
"""

from __future__ import annotations

import builtins
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from minifuser.frontend.library_calls import LibraryFunction
from minifuser.frontend.python.caught_errors import CaughtErrors
from minifuser.frontend.python.containers import watched_container
from minifuser.frontend.python.conversions import Globals
from minifuser.frontend.python.functions import Fixed, Substituted, WatchedFunction
from minifuser.frontend.python.identity import check_no_bool_is_traced, identities
from minifuser.frontend.python.interpreted import Interpreted
from minifuser.frontend.python.objects import Inlined, WatchedObject
from minifuser.frontend.python.ownership import is_users, is_watchable
from minifuser.frontend.python.proxies import Proxy, new_proxy, refuse_change, stored_on
from minifuser.frontend.python.readers import (
    ABSENT,
    CONTAINER_BASES,
    code_facts,
    read_environment,
    read_items,
)
from minifuser.frontend.python.snapshot import (
    Guards,
    Read,
    Snapshot,
    Sort,
    Structure,
    fixed_value,
)
from minifuser.frontend.python.substitutes import Substitutes
from minifuser.frontend.python.trusted import is_fixed
from minifuser.frontend.python.unwatchable import Unwatchable
from minifuser.frontend.trace import Trace, Untraceable, refuse
from minifuser.frontend.tracer import NumberTracer, Tracer
from minifuser.ir import Origin, Value


class Sandbox:
    def __init__(self, trace: Trace, snapshot: Snapshot, home: str, keeps_identity: bool) -> None:
        self.trace, self.snapshot, self.guards = trace, snapshot, Guards()
        self.home, self.caught, self.substitutes = home, CaughtErrors(trace), Substitutes(self)
        self.keeps_identity, self.needs_identity = keeps_identity, False  # See identity.py.
        self.input_slots: dict[Value, int] = {}
        self.arrays: dict[int, Tracer] = {}  # By slot.
        self._stand_ins: dict[int, Any] = {}  # By slot.
        self._slots: dict[int, int] = {}  # By the id of a stand-in.
        self._fixed: dict[Any, Proxy] = {}  # One for each thing, so that `f is np.sum` holds.
        self._classes: dict[type, Any] = {}
        self._watched: list[tuple[str, Any, list[Any]]] = []  # With what each held at first.
        self._first: dict[int, Any] = {}  # By the id of a real object, its first stand-in.

    def read(
        self, slot: int, reader: Callable[[Any], tuple[Any, ...]], names: Sequence[str]
    ) -> Any:
        """Stand-ins for what `reader` finds in an object, with a guard that it finds that again."""
        first = len(self.snapshot.objects)
        structure = self.snapshot.add(reader(self.snapshot.objects[slot]))
        self.guards.reads.append(Read(slot, reader, structure, self.snapshot.layouts_from(first)))
        return tuple(self.stand_in(*pair) for pair in zip(structure[3], names, strict=True))

    def fixed(self, real: Any, name: str) -> Any:
        """The stand-in for something that is the same in every call, such as `np.sum`."""
        if self.keeps_identity and isinstance(real, float | np.bool):  # Such as `np.nan`.
            if isinstance(real, np.bool):
                refuse(f"`is` may look at {name}, of which there is only one", "Use `==`")
            self._first.setdefault(id(real), real)
        elif fixed_value(real) is not None:
            return real
        elif is_fixed(real) or id(real) in self.substitutes.by_id:
            behaviour = Substituted if id(real) in self.substitutes.by_id else Fixed
            if real not in self._fixed:
                self._fixed[real] = new_proxy(behaviour(self, real, name), type(real))
            return self._fixed[real]
        return self.read(0, lambda _: (real,), [name])[0]

    def class_of(self, kind: type) -> Any:
        if kind not in self._classes:
            needs_proxy = is_watchable(kind, self.home)
            self._classes[kind] = self.fixed(kind, kind.__name__) if needs_proxy else kind
        return self._classes[kind]

    def check(self) -> None:
        """Once the function has returned, look for what no stand-in could notice at the time."""
        if self.keeps_identity:
            check_no_bool_is_traced(self.trace)
            self.guards.identities = identities(self.snapshot.objects)
        self.trace.fallback = self.trace.fallback or self.caught.first_doubtful
        # `list.append(log, y)` and `object.__setattr__` get past a stand-in's own methods.
        for name, stand_in, before in self._watched:
            if [*map(id, _contents(stand_in))] != [*map(id, before)]:
                refuse_change(name)

    def slot_of(self, stand_in: Any) -> int | None:
        return self._slots.get(id(stand_in))

    def real(self, stand_in: Any) -> Any:
        slot = self.slot_of(stand_in)
        return stand_in if slot is None else self.snapshot.objects[slot]

    def stand_in(self, structure: Structure, name: str) -> Any:
        slot, sort, _, items = structure
        real = self.snapshot.objects[slot]
        self.guards.names.setdefault(slot, name)
        if sort is Sort.FIXED or (isinstance(real, type) and issubclass(real, BaseException)):
            return self._stand_ins.setdefault(slot, real)
        if sort is Sort.REPEAT:
            if slot not in self._stand_ins:
                refuse(f"{name} contains itself", "Pass only the arrays that are needed")
            return self._stand_ins[slot]
        if sort is Sort.CONTAINER:
            made = self._container(real, items, name)
        elif sort is Sort.OBJECT:
            made = self._object(slot, real, name)
        else:
            made = self._input(slot, real, name)
        if self.keeps_identity and self._first.setdefault(id(real), made) is not made:
            return self._first[id(real)]
        self._stand_ins[slot] = made
        self._slots[id(made)] = slot
        if sort in (Sort.CONTAINER, Sort.OBJECT):
            self._watched.append((name, made, _contents(made)))
        return made

    def _input(self, slot: int, real: Any, name: str) -> Any:
        value = self.trace.add_input(name, np.asarray(real) if type(real) is np.memmap else real)
        self.input_slots[value] = slot
        if value.type.weak:
            return NumberTracer(value)
        tracer = Tracer.new(value, is_scalar=isinstance(real, np.generic))
        if not tracer.is_scalar:
            self.arrays[slot] = tracer
        return tracer

    def _container(self, real: Any, structures: Sequence[Structure], name: str) -> Any:
        kind = type(real)
        keys = real if isinstance(real, dict) else getattr(real, "_fields", range(len(structures)))
        items = {
            key: self.stand_in(structure, f"{name}_{key}")
            for key, structure in zip(keys, structures, strict=True)
        }
        if isinstance(real, tuple):
            return getattr(real, "_make", tuple)(items.values())
        contents = real if kind is set else items.values() if kind is list else items
        return watched_container(kind, contents, name)

    def _object(self, slot: int, real: Any, name: str) -> Any:
        if is_fixed(real) or id(real) in self.substitutes.by_id:
            return self.fixed(real, name)
        if prepare := self._preparation(slot, real, name):
            return new_proxy(WatchedFunction(self, slot, name, prepare), type(real))
        kind = real if isinstance(real, type) else type(real)
        if isinstance(real, ModuleType) or is_watchable(kind, self.home):
            is_container = isinstance(real, CONTAINER_BASES)
            items = self.read(slot, read_items, [name])[0] if is_container else None
            return WatchedObject(self, slot, name, items).proxy
        return new_proxy(Unwatchable(real, name), type(real))

    def _preparation(self, slot: int, real: Any, name: str) -> Callable[[], Any] | None:
        """For a function that may be called, how to get what is called in its place."""
        if isinstance(real, LibraryFunction):
            return lambda: real._record
        if isinstance(real, Interpreted):
            return lambda: partial(real.run, *self.read(slot, lambda p: (p.parameters,), ["self"]))
        if isinstance(real, FunctionType) and is_users(real.__globals__, self.home):
            return lambda: self._copy_of(slot, real)
        if isinstance(real, Inlined | MethodType | partial):
            return lambda: self._unwrapped(slot, real, name)
        return None

    def _copy_of(self, slot: int, function: FunctionType) -> FunctionType:
        code = function.__code__
        facts = code_facts(code)
        if facts.outer_write:
            variable, line = facts.outer_write
            refuse_change(f"the variable {variable}", Origin(code.co_filename, line))
        if facts.compares_identities and not self.keeps_identity:
            self.needs_identity = True
            raise Untraceable
        if facts.catches:
            self.caught.watch()
        names = (*facts.global_names, *code.co_freevars, "default", "default")
        *found, defaults, keyword_defaults = self.read(
            slot, partial(read_environment, facts.global_names), names
        )
        namespace = Globals(
            __name__=function.__module__,
            __package__=function.__globals__.get("__package__"),
            __builtins__={"__import__": self.fixed(__import__, "import")},
        )
        namespace.sandbox = self
        for name, item in zip(facts.global_names, found, strict=False):
            if item is not ABSENT:
                namespace[name] = item
            elif hasattr(builtins, name):
                namespace[name] = self.fixed(getattr(builtins, name), name)
        cells = [
            CellType() if item is ABSENT else CellType(item)
            for item in found[len(facts.global_names) :]
        ]
        copy = FunctionType(code, namespace, function.__name__, defaults, tuple(cells))
        copy.__kwdefaults__ = keyword_defaults and dict(keyword_defaults)
        return copy

    def _unwrapped(self, slot: int, real: Any, name: str) -> Any:
        if isinstance(real, Inlined):
            return self.read(slot, lambda each: (each.__wrapped__,), [name])[0]
        if isinstance(real, MethodType):
            return MethodType(*self.read(slot, lambda m: (m.__func__, m.__self__), [name, "self"]))
        function, args, keywords = self.read(
            slot, lambda p: (p.func, p.args, p.keywords), [name] * 3
        )
        return lambda *more, **extra: function(*args, *more, **{**keywords, **extra})


def _contents(stand_in: Any) -> list[Any]:
    contents = [*chain(*stored_on(stand_in).items())] if isinstance(stand_in, Proxy) else []
    if issubclass(type(stand_in), dict):
        contents += chain(*dict.items(stand_in))
    for base in (list, set):
        contents += base.__iter__(stand_in) if issubclass(type(stand_in), base) else ()
    return contents
