"""How a user's object, class or module behaves in the sandbox.

This is Python's attribute lookup over again, with every step read through a guard, and every
method run in the sandbox too.
"""

from __future__ import annotations

from functools import cached_property, partial
from types import FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any

from minifuser.frontend.python.proxies import BINARY_OPERATORS, Proxy, behaviour_of, refuse_change
from minifuser.frontend.python.readers import ABSENT, read_attribute, read_class_attribute
from minifuser.frontend.python.snapshot import is_plain_named_tuple
from minifuser.frontend.trace import refuse

if TYPE_CHECKING:
    from minifuser.frontend.python.sandbox import Sandbox


class Inlined:
    """A wrapper, such as a jitted function, that a trace may replace by what it wraps."""

    __wrapped__: Any


class WatchedObject:
    def __init__(self, sandbox: Sandbox, slot: int, name: str) -> None:
        self.sandbox, self.slot, self.name = sandbox, slot, name
        self.real = sandbox.snapshot.objects[slot]
        self.kind: type = type(self.real)
        self.proxy: Any = Proxy(self)
        self._found: dict[str, tuple[Any, Any]] = {}

    def look_up(self, name: str) -> tuple[Any, Any]:
        """Stand-ins for the object's own attribute and for its class's."""
        if name not in self._found:
            label = name if isinstance(self.real, ModuleType) else f"{self.name}.{name}"
            self._found[name] = self.sandbox.read(
                self.slot, partial(read_attribute, name), [label] * 2
            )
        return self._found[name]

    def attribute(self, name: str) -> Any:
        if name == "__class__":
            return self.kind
        if name in ("__name__", "__qualname__") and isinstance(self.real, type):
            return getattr(self.real, name)
        own, inherited = self.look_up(name)
        if own is not ABSENT and not self._is(inherited, property):
            return own
        if inherited is not ABSENT:
            return self.bound(inherited)
        if isinstance(self.real, ModuleType) and hasattr(self.real, name):
            return self.sandbox.read(self.slot, lambda module: (getattr(module, name),), [name])[0]
        if not name.startswith("__") and (fallback := self.look_up("__getattr__")[1]) is not ABSENT:
            return self.bound(fallback)(name)
        raise AttributeError(f"'{self.kind.__name__}' object has no attribute '{name}'")

    def bound(self, member: Any) -> Any:
        """What a class's member gives when it is reached through this object."""
        is_class = isinstance(self.real, type)
        if self._is(member, FunctionType | Inlined):
            return member if is_class else MethodType(member, self.proxy)
        if self._is(member, property) and not is_class:
            return self._part(member, "fget")(self.proxy)
        if self._is(member, staticmethod):
            return self._part(member, "__func__")
        if self._is(member, classmethod):
            owner = self.proxy if is_class else self.sandbox.class_of(self.kind)
            return MethodType(self._part(member, "__func__"), owner)
        if self._is(member, cached_property):
            refuse_change(self.name)
        if type(member) is Proxy and hasattr(type(self.sandbox.real(member)), "__get__"):
            refuse(
                f"an attribute of {self.name} is computed out of sight", "Read it before the call"
            )
        return member

    def special(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(self.real, type) and name == "__call__":
            return self._construct(args, kwargs)
        is_plain = isinstance(self.real, type | ModuleType)
        member: Any = ABSENT if is_plain else self.look_up(name)[1]
        if self._is(member, FunctionType | Inlined):
            return member(self.proxy, *args, **kwargs)
        if name == "__bool__":
            return is_plain or self.look_up("__len__")[1] is ABSENT or len(self.proxy) > 0
        if name in ("__eq__", "__ne__") and (is_plain or self._has_default("__eq__")):
            return (self.sandbox.real(args[0]) is self.real) == (name == "__eq__")
        if member is ABSENT and name in BINARY_OPERATORS:
            return NotImplemented  # Python then tries the other operand.
        refuse(f"{name} of {self.name} cannot be traced", "Use it outside the jitted function")

    def assign(self, name: str, item: Any) -> None:
        if self.look_up(name)[0] is not item:  # `self.w -= step` stores the array that was there.
            refuse_change(f"{self.name}.{name}")

    def inherited(self, name: str, after: type) -> Any:
        """What `super().name` gives, in a method of the class `after`."""
        classes = self.real.__mro__ if isinstance(self.real, type) else self.kind.__mro__
        rest = classes[classes.index(after) + 1 :]
        (member,) = self.sandbox.read(
            self.slot, lambda _: (read_class_attribute(name, rest),), [name]
        )
        if self.sandbox.real(member) is object.__init__:
            return lambda: None
        if member is ABSENT:
            raise AttributeError(f"'super' object has no attribute '{name}'")
        return self.bound(member)

    def _construct(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if is_plain_named_tuple(self.real):
            return self.real(*args, **kwargs)
        if (
            self.real.__new__ is not object.__new__
            or self.real.__class__.__call__ is not type.__call__
        ):
            refuse(
                f"making a {self.real.__name__} cannot be traced", "Make it outside the function"
            )
        instance = LocalObject(self)
        if self.real.__init__ is not object.__init__:
            instance.special("__init__", *args, **kwargs)
        elif args or kwargs:
            raise TypeError(f"{self.real.__name__}() takes no arguments")
        return instance.proxy

    def _has_default(self, method: str) -> bool:
        return getattr(self.kind, method) is getattr(object, method)

    def _is(self, stand_in: Any, kind: Any) -> bool:
        return type(stand_in) is Proxy and isinstance(self.sandbox.real(stand_in), kind)

    def _part(self, member: Any, name: str) -> Any:
        slot = self.sandbox.slot_of(member)
        assert slot is not None
        return self.sandbox.read(slot, lambda real: (getattr(real, name),), [self.name])[0]


class LocalObject(WatchedObject):
    """An object that the function made itself. It may change, since nothing outside has seen it."""

    def __init__(self, of_class: WatchedObject) -> None:
        super().__init__(of_class.sandbox, of_class.slot, of_class.real.__name__)
        self.of_class, self.kind, self.real = of_class, of_class.real, object()

    @property
    def fields(self) -> dict[str, Any]:
        """They are kept on the proxy, which is where a frozen dataclass puts them."""
        stored = object.__getattribute__(self.proxy, "__dict__")
        return {name: item for name, item in stored.items() if item is not self}

    def look_up(self, name: str) -> tuple[Any, Any]:
        inherited = self.of_class.look_up(name)[1]
        is_slot = name in getattr(self.kind, "__slots__", ())
        return self.fields.get(name, ABSENT), ABSENT if is_slot else inherited

    def assign(self, name: str, item: Any) -> None:
        is_plain = self._has_default("__setattr__")
        if not is_plain or item is ABSENT or self._is(self.look_up(name)[1], property):
            refuse(f"setting {self.name}.{name} cannot be traced", "Set it outside the function")
        object.__setattr__(self.proxy, name, item)


class Super:
    def __init__(self, instance: Any, after: type) -> None:
        self.instance, self.after = instance, after

    def attribute(self, name: str) -> Any:
        return behaviour_of(self.instance).inherited(name, self.after)

    def special(self, *args: Any, **kwargs: Any) -> Any:
        refuse("this use of super() cannot be traced", "Call a method on it")

    assign = special
