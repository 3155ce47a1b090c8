"""Functions that would see through a stand-in, and what the sandbox calls in their place."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from minifuser.frontend.library_calls import LibraryFunction, library_call
from minifuser.frontend.operands import is_python_number, pinned
from minifuser.frontend.python.objects import Super
from minifuser.frontend.python.proxies import Proxy
from minifuser.frontend.trace import refuse
from minifuser.frontend.tracer import StandIn

if TYPE_CHECKING:
    from minifuser.frontend.python.sandbox import Sandbox


class Substitutes:
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        table: dict[Any, Callable[..., Any]] = {
            isinstance: lambda item, kinds: self.is_subclass(item.__class__, kinds),
            issubclass: self.is_subclass,
            callable: self.is_callable,
            hasattr: _has_attribute,
            getattr: _get_attribute,
            vars: lambda item: item.__dict__,
            sum: _sum,
            super: self.super_of,
            __import__: self.import_module,
            dataclasses.replace: self.replace,
            np.errstate: _quiet_errstate,
            library_call: self.library_call,
        }
        self.by_id = {id(real): substitute for real, substitute in table.items()}

    def is_subclass(self, kind: Any, kinds: Any) -> bool:
        if isinstance(kinds, tuple):
            return any(self.is_subclass(kind, each) for each in kinds)
        return issubclass(self.sandbox.real(kind), self.sandbox.real(kinds))

    def is_callable(self, item: Any) -> bool:
        return any("__call__" in vars(base) for base in self.sandbox.real(item.__class__).__mro__)

    def super_of(self, *args: Any) -> Proxy:
        if not args:  # Python finds both in the calling method's frame.
            frame = sys._getframe(1)
            args = (frame.f_locals["__class__"], frame.f_locals[frame.f_code.co_varnames[0]])
        return Proxy(Super(args[1], self.sandbox.real(args[0])))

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
    return hasattr(item.__class__ if isinstance(item, StandIn) else item, name)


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
