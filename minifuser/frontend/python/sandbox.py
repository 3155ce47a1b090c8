"""Run the user's function in a copy of its world, where it can have no side effect.

The copy has stand-ins for its arguments, its globals, its closure and its builtins, and so has
every helper that it calls. Three things follow:

- All that it reads is known, so guards can tell when to trace again.
- A captured array is an input like any other, so changing it needs no new trace.
- A trace can be abandoned at any point, and the real function run in its place, once.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import partial
from types import CellType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from minifuser.frontend.library_calls import LibraryFunction
from minifuser.frontend.python.modules import Builtins, FixedModule
from minifuser.frontend.python.objects import Inlined, WatchedObject
from minifuser.frontend.python.proxies import (
    Proxy,
    WatchedDict,
    WatchedList,
    refuse_change,
)
from minifuser.frontend.python.readers import ABSENT, code_facts, read_environment
from minifuser.frontend.python.snapshot import (
    Guards,
    Outline,
    Read,
    Snapshot,
    Sort,
    fixed_value,
)
from minifuser.frontend.python.trusted import (
    as_they_are,
    is_fixed_module,
    is_installed,
    recorded_functions,
)
from minifuser.frontend.python.unwatchable import DeferredFunction, unwatchable
from minifuser.frontend.trace import Trace, refuse
from minifuser.frontend.tracer import NumberTracer, Tracer
from minifuser.ir import Origin, Value


class Sandbox:
    def __init__(self, trace: Trace, snapshot: Snapshot, home: str) -> None:
        self.trace, self.snapshot, self.guards = trace, snapshot, Guards()
        self.home = home  # The package of the jitted function: the user's own, even if installed.
        self.input_slots: dict[Value, int] = {}
        self.arrays: dict[int, Tracer] = {}
        self._stand_ins: dict[int, Any] = {}
        self._slots: dict[int, int] = {}
        self._builtins = Builtins(self)

    def read(
        self, slot: int, reader: Callable[[Any], tuple[Any, ...]], names: Sequence[str]
    ) -> Any:
        """Stand-ins for what `reader` finds in an object, with a guard that it finds that again."""
        first = len(self.snapshot.objects)
        outline = self.snapshot.add(reader(self.snapshot.objects[slot]))
        self.guards.reads.append(Read(slot, reader, outline, self.snapshot.layouts_from(first)))
        return tuple(self.stand_in(*pair) for pair in zip(outline[3], names, strict=True))

    def class_of(self, kind: type) -> Any:
        return self.read(0, lambda _: (kind,), [kind.__name__])[0]

    def slot_of(self, stand_in: Any) -> int | None:
        return self._slots.get(id(stand_in))

    def real(self, stand_in: Any) -> Any:
        slot = self.slot_of(stand_in)
        return stand_in if slot is None else self.snapshot.objects[slot]

    def stand_in(self, outline: Outline, name: str) -> Any:
        slot, sort, _, items = outline
        real = self.snapshot.objects[slot]
        if sort is Sort.FIXED or (sort is Sort.OBJECT and _is_trusted(real)):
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
        self._stand_ins[slot] = made
        self._slots[id(made)] = slot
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

    def _container(self, real: Any, outlines: Sequence[Outline], name: str) -> Any:
        keys = list(real) if type(real) is dict else getattr(real, "_fields", range(len(real)))
        items = [
            self.stand_in(each, f"{name}_{key}") for key, each in zip(keys, outlines, strict=True)
        ]
        if isinstance(real, tuple):
            return getattr(real, "_make", tuple)(items)
        watched = (
            WatchedList(items) if type(real) is list else WatchedDict(zip(keys, items, strict=True))
        )
        watched.name = f"the {type(real).__name__} {name}"
        return watched

    def _object(self, slot: int, real: Any, name: str) -> Any:
        if id(real) in recorded_functions():
            return Proxy(DeferredFunction(real, lambda: partial(self.trace.call, real)))
        if isinstance(real, LibraryFunction):
            return Proxy(DeferredFunction(real, lambda: real._record))
        if is_fixed_module(real):
            return Proxy(FixedModule(self, real))
        if isinstance(real, FunctionType) and self._is_users(real.__module__, _file_of(real)):
            return Proxy(DeferredFunction(real, lambda: self._copy_of(slot, real)))
        if isinstance(real, Inlined | MethodType | partial):
            return Proxy(DeferredFunction(real, lambda: self._unwrapped(slot, real, name)))
        kind = real if isinstance(real, type) else type(real)
        if isinstance(real, ModuleType) or self.is_plain(kind):
            return WatchedObject(self, slot, name).proxy
        return unwatchable(real, name)

    def _is_users(self, module: str | None, file: str | None) -> bool:
        package = (module or "").partition(".")[0]
        return package != "minifuser" and (package == self.home or not is_installed(file))

    def is_plain(self, kind: type) -> bool:
        """Whether its instances keep all their state in attributes, and its code is the user's."""
        for base in kind.__mro__:
            if base not in (object, SimpleNamespace, tuple) and base.__module__ not in _HARMLESS:
                file = getattr(sys.modules.get(base.__module__), "__file__", "<unknown>")
                is_built_in = base.__module__ == "builtins" or "__getattribute__" in vars(base)
                if is_built_in or not self._is_users(base.__module__, file):
                    return False
        return kind not in (object, tuple)

    def _copy_of(self, slot: int, function: FunctionType) -> FunctionType:
        code = function.__code__
        facts = code_facts(code)
        if facts.outer_write:
            variable, line = facts.outer_write
            refuse_change(f"the variable {variable}", Origin(code.co_filename, line))
        names = (*facts.global_names, *code.co_freevars, "default", "default")
        *found, defaults, keyword_defaults = self.read(
            slot, partial(read_environment, facts.global_names), names
        )
        pairs = zip(facts.global_names, found, strict=False)
        namespace = {name: item for name, item in pairs if item is not ABSENT}
        namespace.setdefault("__name__", function.__module__)
        namespace["__builtins__"] = self._builtins.namespace(facts.global_names)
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

    def fixed(self, real: Any, name: str) -> Any:
        """The stand-in for something that needs no guard, such as `np.sum` or `math.pi`."""
        if _is_trusted(real) or fixed_value(real) is not None:
            return real
        if real is np.errstate:
            return _quiet_errstate
        if id(real) in recorded_functions() or is_fixed_module(real):
            return self._object(-1, real, name)
        return unwatchable(real, name)


_HARMLESS = ("abc", "typing")  # Base classes from these add no state.


def _file_of(function: FunctionType) -> str:
    return function.__code__.co_filename


def _is_trusted(real: Any) -> bool:
    return id(real) in as_they_are() or (isinstance(real, type) and issubclass(real, BaseException))


def _quiet_errstate(**settings: Any) -> Any:
    if not set(settings.values()) <= {"ignore", "warn", None}:
        refuse("kernels cannot raise floating-point errors", "Check the result with np.isfinite")
    return np.errstate(**settings)
