"""Functions that would see through a stand-in, and what the sandbox calls in their place."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Callable, Iterator
from types import FunctionType, UnionType
from typing import TYPE_CHECKING, Any, Union, get_args, get_origin

import numpy as np
from typing_extensions import get_protocol_members, is_protocol

from minifuser.frontend.library_calls import LibraryFunction, library_call
from minifuser.frontend.operands import example_of, is_python_number, pinned
from minifuser.frontend.python.objects import Super
from minifuser.frontend.python.ownership import is_users
from minifuser.frontend.python.proxies import Proxy, new_proxy
from minifuser.frontend.python.readers import read_class_attribute
from minifuser.frontend.trace import refuse
from minifuser.frontend.tracer import StandIn
from minifuser.ops.callers import user_frame

if TYPE_CHECKING:
    from minifuser.frontend.python.sandbox import Sandbox

_MATCH_THE_WHOLE = (bytearray, bytes, dict, float, frozenset, int, list, set, str, tuple)


class Substitutes:
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        table: dict[Any, Callable[..., Any]] = {
            isinstance: self.is_instance,
            issubclass: self.is_subclass,
            callable: self.is_callable,
            hasattr: _has_attribute,
            getattr: _get_attribute,
            vars: _variables,
            sum: _sum,
            super: self.super_of,
            __import__: self.import_module,
            dataclasses.replace: self.replace,
            np.errstate: _quiet_errstate,
            library_call: self.library_call,
        }
        self.by_id = {id(real): substitute for real, substitute in table.items()}

    def is_instance(self, item: Any, kinds: Any) -> bool:
        return any(self._is_instance(item, kind) for kind in self._classes_in(kinds))

    def _is_instance(self, item: Any, kind: Any) -> bool:
        if not isinstance(item, Proxy):
            return isinstance(example_of(item), kind)
        of_item = self.sandbox.real(item.__class__)
        if not is_protocol(kind) or kind in of_item.__mro__:
            return kind in of_item.__mro__ or issubclass(of_item, kind)
        # A protocol asks for attributes, which the object itself may hold. A guard can ask the
        # real object, unless that would run the user's code.
        members = [read_class_attribute(n, of_item.__mro__) for n in get_protocol_members(kind)]
        if all(isinstance(each, FunctionType) for each in members):
            return True
        slot = self.sandbox.slot_of(item)
        if slot is None or hasattr(of_item, "__getattr__") or property in map(type, members):
            refuse(f"isinstance with {kind.__name__} cannot be traced here", "Use hasattr")
        return bool(self.sandbox.read(slot, lambda real: (isinstance(real, kind),), [""])[0])

    def is_subclass(self, kind: Any, kinds: Any) -> bool:
        return issubclass(self.sandbox.real(kind), tuple(self._classes_in(kinds)))

    def _classes_in(self, kinds: Any) -> Iterator[Any]:
        real = self.sandbox.real(kinds)
        if isinstance(real, tuple) or get_origin(real) in (Union, UnionType):
            for each in kinds if isinstance(real, tuple) else get_args(real):
                yield from self._classes_in(each)
            return
        for name in ("__instancecheck__", "__subclasscheck__"):
            check = read_class_attribute(name, type(real).__mro__)
            if isinstance(check, FunctionType) and is_users(check.__globals__, self.sandbox.home):
                refuse(f"{name} of a metaclass cannot be traced", "Ask outside the function")
        yield real

    def pattern_for(self, kind: Any) -> Any:
        """A class for `case kind(...):`, which calls C's `isinstance` and not the sandbox's."""
        real = self.sandbox.real(kind)
        if not isinstance(real, type):
            return kind
        check = {"__instancecheck__": lambda _, item: self.is_instance(item, kind)}
        names = {"__match_args__": kind.__match_args__} if hasattr(real, "__match_args__") else {}
        # In `case int(n):` and the like, `n` is the whole subject. Any such base class says so.
        bases = (int,) if issubclass(real, _MATCH_THE_WHOLE) else ()
        return type("Pattern", (type,), check)(real.__name__, bases, names)

    def is_callable(self, item: Any) -> bool:
        return any("__call__" in vars(base) for base in self.sandbox.real(item.__class__).__mro__)

    def super_of(self, *args: Any) -> Any:
        if not args:  # Python finds both in the calling method's frame.
            frame = user_frame()
            args = (frame.f_locals["__class__"], frame.f_locals[frame.f_code.co_varnames[0]])
        return new_proxy(Super(args[1], self.sandbox.real(args[0])), super)

    def import_module(
        self, name: str, scope: Any = None, _locals: Any = None, names: Any = (), level: int = 0
    ) -> Any:
        return self.sandbox.fixed(__import__(name, scope, None, names or (), level), name)

    def replace(self, instance: Any, /, **changes: Any) -> Any:
        fields = dataclasses.fields(self.sandbox.real(instance.__class__))
        kept = {field.name: getattr(instance, field.name) for field in fields if field.init}
        return instance.__class__(**kept | changes)

    def library_call(self, fn: Any) -> Any:
        slot = self.sandbox.slot_of(fn)
        if slot is None:  # Its closure may hold stand-ins, which must not outlive the trace.
            refuse("library_call is given a function made in this call", "Wrap it outside")
        return self.sandbox.read(slot, lambda real: (LibraryFunction(real),), ["function"])[0]


def _has_attribute(item: Any, name: str) -> bool:
    return name in dir(item.__class__) if isinstance(item, StandIn) else hasattr(item, name)


def _variables(item: Any) -> Any:
    return item.__dict__ if _has_attribute(item, "__dict__") else vars(example_of(item))


def _get_attribute(item: Any, name: str, *default: Any) -> Any:
    return default[0] if default and not _has_attribute(item, name) else getattr(item, name)


def _sum(items: Any, /, start: Any = 0) -> Any:
    """Since Python 3.12, `sum` is more exact than `+`, but only on real floats."""
    items = [start, *items]
    if sys.version_info >= (3, 12) and all(map(is_python_number, items)):
        items = pinned(items, "sum()")
    return sum(items[1:], items[0])


def _quiet_errstate(**settings: Any) -> Any:
    if not set(settings.values()) <= {"ignore", "warn", None}:
        refuse("kernels cannot raise floating-point errors", "Check the result with np.isfinite")
    return np.errstate(**settings)
