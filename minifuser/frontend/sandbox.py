"""Run the user's function in a copy of its world, where it can have no side effect.

The copy has stand-ins for its arguments, its globals, its closure and its builtins, and so has
every helper that it calls. Three things follow:

- All that it reads is known, so guards can tell when to trace again.
- A captured array is an input like any other, so changing it needs no new trace.
- A trace can be abandoned at any point, and the real function run in its place, once.
"""

from __future__ import annotations

import builtins
import sys
from collections.abc import Callable, Sequence
from functools import partial
from types import CellType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from minifuser.frontend.library_calls import LibraryFunction
from minifuser.frontend.objects import Inlined, Super, WatchedObject
from minifuser.frontend.proxies import (
    Proxy,
    Unwatchable,
    WatchedDict,
    WatchedList,
    refuse_change,
)
from minifuser.frontend.readers import ABSENT, code_facts, read_environment
from minifuser.frontend.snapshot import (
    MAX_CONTAINER_ITEMS,
    Guards,
    Outline,
    Read,
    Snapshot,
    Sort,
    fixed_value,
)
from minifuser.frontend.trace import Trace, refuse
from minifuser.frontend.tracer import NumberTracer, Tracer
from minifuser.frontend.trusted import (
    as_they_are,
    is_fixed_module,
    is_installed,
    recorded_functions,
)
from minifuser.ir import Origin, Value


class Sandbox:
    def __init__(self, trace: Trace, snapshot: Snapshot, home: str) -> None:
        self.trace, self.snapshot, self.guards = trace, snapshot, Guards()
        self.home = home  # The package of the jitted function: the user's own, even if installed.
        self.input_slots: dict[Value, int] = {}
        self.arrays: dict[int, Tracer] = {}
        self._stand_ins: dict[int, Any] = {}
        self._slots: dict[int, int] = {}
        self._builtins = _Builtins(self)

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
            value = self.trace.add_input(
                name, np.asarray(real) if type(real) is np.memmap else real
            )
            self.input_slots[value] = slot
            made = (
                NumberTracer(value)
                if value.type.weak
                else Tracer.new(value, isinstance(real, np.generic))
            )
            if isinstance(real, np.ndarray):
                self.arrays[slot] = made
        self._stand_ins[slot] = made
        self._slots[id(made)] = slot
        return made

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
            return Proxy(_Callable(real, lambda: partial(self.trace.call, real)))
        if isinstance(real, LibraryFunction):
            return Proxy(_Callable(real, lambda: real._record))
        if isinstance(real, ModuleType) and is_fixed_module(real):
            return Proxy(_FixedModule(self, real))
        if isinstance(real, FunctionType) and self._is_users(
            real.__module__, real.__code__.co_filename
        ):
            return Proxy(_Callable(real, lambda: self._copy_of(slot, real)))
        if isinstance(real, Inlined | MethodType | partial):
            return Proxy(_Callable(real, lambda: self._unwrapped(slot, real, name)))
        if isinstance(real, ModuleType) or self._is_plain(
            real if isinstance(real, type) else type(real)
        ):
            return WatchedObject(self, slot, name).proxy
        return _unwatchable(real, name)

    def _is_users(self, module: str | None, file: str | None) -> bool:
        package = (module or "").partition(".")[0]
        return package != "minifuser" and (package == self.home or not is_installed(file))

    def _is_plain(self, kind: type) -> bool:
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
        if id(real) in recorded_functions() or (
            isinstance(real, ModuleType) and is_fixed_module(real)
        ):
            return self._object(-1, real, name)
        return _unwatchable(real, name)


_HARMLESS = ("abc", "typing")  # Base classes from these add no state.


def _is_trusted(real: Any) -> bool:
    return id(real) in as_they_are() or (isinstance(real, type) and issubclass(real, BaseException))


def _quiet_errstate(**settings: Any) -> Any:
    if not set(settings.values()) <= {"ignore", "warn", None}:
        refuse("kernels cannot raise floating-point errors", "Check the result with np.isfinite")
    return np.errstate(**settings)


def _unwatchable(real: Any, name: str) -> Proxy:
    kind, advice = type(real).__name__, "Use it outside the jitted function, and pass arrays in"
    cause = f"{name} is a {kind}, whose state cannot be watched"
    if type(real) in (np.ndarray, np.memmap):
        problem = (
            "is not aligned in memory"
            if real.dtype.isnative and real.dtype.kind in "iufc"
            else f"has the dtype {real.dtype}"
        )
        cause, advice = f"the array {name} {problem}", "Copy it to a plain array, with astype"
    elif isinstance(real, np.ndarray):
        cause, advice = f"{name} is a {kind}, which has its own arithmetic", "Pass a plain ndarray"
    elif "random" in f"{getattr(real, '__module__', '')} {type(real).__module__} {name}":
        cause, advice = (
            f"{name} draws new numbers on each call",
            "Draw them outside and pass them in",
        )
    elif type(real) in (list, tuple, dict) and len(real) > MAX_CONTAINER_ITEMS:
        cause, advice = f"{name} has over {MAX_CONTAINER_ITEMS:,} items", "Make it an array"
    elif callable(real):
        cause = f"{name} cannot be traced"
        advice = "If it has no side effects, wrap it in minifuser.library_call; if it has, call it outside"
    return Proxy(Unwatchable(cause, advice))


class _Callable(Unwatchable):
    """A function. What it can see is read only once it is called."""

    def __init__(self, real: Any, prepare: Callable[[], Callable[..., Any]]) -> None:
        super().__init__("this use of a function cannot be traced", "Only call it")
        self.real, self.prepare = real, prepare
        self.prepared: Callable[..., Any] | None = None

    def attribute(self, name: str) -> Any:
        return type(self.real) if name == "__class__" else self.refuse()

    def special(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if name != "__call__":
            return True if name == "__bool__" else self.refuse()
        if self.prepared is None:
            self.prepared = self.prepare()
        return self.prepared(*args, **kwargs)


class _FixedModule(Unwatchable):
    def __init__(self, sandbox: Sandbox, real: ModuleType) -> None:
        super().__init__(f"this use of {real.__name__} cannot be traced", "Only read from it")
        self.sandbox, self.real = sandbox, real

    def attribute(self, name: str) -> Any:
        if name == "__class__":
            return ModuleType
        return self.sandbox.fixed(getattr(self.real, name), f"{self.real.__name__}.{name}")


class _Builtins:
    """Python's builtins, changed where they would see through a stand-in or have a side effect."""

    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox

    def namespace(self, names: Sequence[str]) -> dict[str, Any]:
        own = {
            "type": self.type_of,
            "isinstance": self.is_instance,
            "callable": lambda item: callable(self.sandbox.real(item)),
            "super": self.super_of,
            "__import__": self.import_module,
        }
        wanted = (name for name in names if hasattr(builtins, name))
        return {name: self.sandbox.fixed(getattr(builtins, name), name) for name in wanted} | own

    def type_of(self, item: Any) -> Any:
        kind = item.__class__
        return self.sandbox.class_of(kind) if self.sandbox._is_plain(kind) else kind

    def is_instance(self, item: Any, kinds: Any) -> bool:
        if isinstance(kinds, tuple):
            return any(self.is_instance(item, kind) for kind in kinds)
        return issubclass(item.__class__, self.sandbox.real(kinds))

    def super_of(self, *args: Any) -> Proxy:
        if not args:  # Python finds both in the calling method's frame.
            frame = sys._getframe(1)
            args = (frame.f_locals["__class__"], frame.f_locals[frame.f_code.co_varnames[0]])
        return Proxy(Super(args[1], self.sandbox.real(args[0])))

    def import_module(
        self, name: str, _globals: Any = None, _locals: Any = None, names: Any = (), level: int = 0
    ) -> Any:
        if level:
            refuse("a relative import cannot be traced", "Import at the top of the file")
        module = __import__(name, fromlist=names or ())
        return self.sandbox.read(0, lambda _: (module,), [name])[0]
