"""How a user's object, class or module behaves in the sandbox.

This is Python's attribute lookup over again, with every step read through a guard, and every
method run in the sandbox too.
"""

from __future__ import annotations

from functools import cached_property, partial
from inspect import ismethoddescriptor
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Any

from minifuser.frontend.python.containers import METHODS_THAT_CHANGE
from minifuser.frontend.python.conversions import as_used
from minifuser.frontend.python.proxies import (
    BINARY_OPERATORS,
    Proxy,
    behaviour_of,
    new_proxy,
    refuse_change,
    stored_on,
)
from minifuser.frontend.python.readers import (
    ABSENT,
    CONTAINER_BASES,
    read_attribute,
    read_class_attribute,
)
from minifuser.frontend.trace import refuse
from minifuser.ops.callers import user_frame

if TYPE_CHECKING:
    from minifuser.frontend.python.sandbox import Sandbox


class Inlined:
    """A wrapper, such as a jitted function, that a trace may replace by what it wraps."""

    __wrapped__: Any

    def __get__(self: Any, instance: Any, owner: type | None = None) -> Any:
        """In a class, it becomes a method just if what it wraps would."""
        binds = instance is not None and hasattr(type(self.__wrapped__), "__get__")
        return MethodType(self, instance) if binds else self


class WatchedObject:
    def __init__(self, sandbox: Sandbox, slot: int, name: str, items: Any = None) -> None:
        """If its class extends tuple, list or dict, `items` is the stand-in for that part."""
        self.sandbox, self.slot, self.name, self._items = sandbox, slot, name, items
        self.real = sandbox.snapshot.objects[slot]
        self.kind: type = type(self.real)
        self._holds_items = not isinstance(items, Proxy)  # There may be too many to watch.
        self.proxy: Any = new_proxy(self, self.kind, items if self._holds_items else None)
        self._found: dict[str, tuple[Any, Any]] = {}

    def look_up(self, name: str) -> tuple[Any, Any]:
        """Stand-ins for the object's own attribute and for its class's."""
        if name not in self._found:
            labels = [f"{self.name}.{name}"] * 2
            self._found[name] = self.sandbox.read(self.slot, partial(read_attribute, name), labels)
        return self._found[name]

    def attribute(self, name: str) -> Any:
        if name == "__class__":
            return self.sandbox.class_of(self.kind)
        if name in ("__name__", "__qualname__") and isinstance(self.real, type):
            return getattr(self.real, name)
        own, inherited = self.look_up(name)
        if own is not ABSENT and not self._has_setter(inherited):
            return as_used(own, user_frame(), self.sandbox)
        if inherited is not ABSENT:
            return self.bound(inherited)
        if isinstance(self.real, ModuleType) and hasattr(self.real, name):
            return self.sandbox.read(self.slot, lambda module: (getattr(module, name),), [name])[0]
        if isinstance(self.real, type):
            if self._metaclass_has(name) or self._metaclass_has("__getattr__"):
                refuse(f"{self.name}.{name} cannot be traced", "Read it before the call")
        elif not name.startswith("__") and (hook := self.look_up("__getattr__")[1]) is not ABSENT:
            return self.bound(hook)(name)
        raise AttributeError(f"'{self.kind.__name__}' object has no attribute '{name}'")

    def bound(self, member: Any) -> Any:
        """What a class's member gives when it is reached through this object."""
        is_class = isinstance(self.real, type)
        if self._is(member, FunctionType | Inlined):
            binds = not is_class and type(self.sandbox.real(member).__get__(self)) is MethodType
            return MethodType(member, self.proxy) if binds else member
        if self._is(member, property) and not is_class:
            return self._part(member, "fget")(self.proxy)
        if self._is(member, staticmethod):
            return self._part(member, "__func__")
        if self._is(member, classmethod):
            owner = self.proxy if is_class else self.sandbox.class_of(self.kind)
            return MethodType(self._part(member, "__func__"), owner)
        if not is_class and (method := self._container_method(member)):
            return method
        if self._is(member, cached_property):
            refuse_change(self.name)
        if isinstance(member, Proxy) and hasattr(type(self.sandbox.real(member)), "__get__"):
            refuse(
                f"an attribute of {self.name} is computed out of sight", "Read it before the call"
            )
        return member

    def special(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(self.real, type) and name == "__call__":
            return self._construct(args, kwargs)
        if name == "__exit__" and args[1] is not None:  # It may swallow the error.
            self.sandbox.caught.note(args[1])
        is_instance = not isinstance(self.real, type | ModuleType)
        member: Any = self.look_up(name)[1] if is_instance else ABSENT
        if self._is(member, FunctionType | Inlined):
            return self.bound(member)(*args, **kwargs)
        if method := self._container_method(member):
            return method(*args, **kwargs)
        if name == "__ne__" and not self._has_default("__eq__"):
            is_equal = self.special("__eq__", *args)
            return is_equal if is_equal is NotImplemented else not is_equal
        if name == "__bool__" and member is ABSENT and not self._metaclass_has(name):
            has_length = self._metaclass_has("__len__") or (
                is_instance and self.look_up("__len__")[1] is not ABSENT
            )
            return not has_length or len(self.proxy) > 0
        if name in ("__eq__", "__ne__", "__hash__") and self._has_default("__eq__"):
            return getattr(object, name)(self.proxy, *args)  # Each object has one proxy.
        if name in ("__or__", "__ror__") and isinstance(self.real, type):
            return self.proxy, args[0]  # A union of classes, which `isinstance` takes as a tuple.
        is_lacking = read_class_attribute(name, self.kind.__mro__[:-1]) is ABSENT  # But `object`.
        if is_lacking and name in BINARY_OPERATORS:
            return NotImplemented  # Python then tries the other operand.
        refuse(f"{name} of {self.name} cannot be traced", "Use it outside the jitted function")

    def assign(self, name: str, item: Any) -> None:
        # `self.w -= step` changes the array in place, and then stores that same array.
        if not self._is_plain_assignment(name, item) or self.look_up(name)[0] is not item:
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

    def _is_plain_assignment(self, name: str, item: Any) -> bool:
        """Whether it would only store the item, and run none of the user's code."""
        if (
            item is ABSENT
            or issubclass(self.kind, tuple)
            or self._has_setter(self.look_up(name)[1])
        ):
            return False
        return self.kind in (SimpleNamespace, ModuleType) or self._has_default("__setattr__")

    def _has_setter(self, member: Any) -> bool:
        """Such a member of the class, as a property is, hides the object's own attribute."""
        return hasattr(type(self.sandbox.real(member)), "__set__")

    def _container_method(self, member: Any) -> Any:
        """If `member` is a method of a tuple, list or dict: the same one, of the stand-in."""
        method = self.sandbox.real(member)
        base = getattr(method, "__objclass__", None) if ismethoddescriptor(method) else None
        if base not in CONTAINER_BASES:
            return None
        if method.__name__ in METHODS_THAT_CHANGE or not self._holds_items:
            return getattr(self._items, method.__name__)  # It refuses.
        return partial(method, self.proxy)

    def _metaclass_has(self, name: str) -> bool:
        """For a class: `Layer.mro` and `Layer + 1` come from the class of the class."""
        classes = self.kind.__mro__ if isinstance(self.real, type) else ()
        return read_class_attribute(name, classes) is not ABSENT

    def _has_default(self, method: str) -> bool:
        return getattr(self.kind, method) is getattr(object, method)

    def _is(self, stand_in: Any, kind: Any) -> bool:
        return isinstance(stand_in, Proxy) and isinstance(self.sandbox.real(stand_in), kind)

    def _part(self, member: Any, name: str) -> Any:
        slot = self.sandbox.slot_of(member)
        assert slot is not None
        return self.sandbox.read(slot, lambda real: (getattr(real, name),), [self.name])[0]


class LocalObject(WatchedObject):
    """An object that the function made itself. It may change, since nothing outside has seen it."""

    def __init__(self, of_class: WatchedObject) -> None:
        super().__init__(of_class.sandbox, of_class.slot, of_class.real.__name__)
        self.of_class, self.kind, self.real = of_class, of_class.real, object()
        self.proxy = new_proxy(self, self.kind)

    def look_up(self, name: str) -> tuple[Any, Any]:
        inherited = self.of_class.look_up(name)[1]
        is_slot = self._is(inherited, MemberDescriptorType)
        return stored_on(self.proxy).get(name, ABSENT), ABSENT if is_slot else inherited

    def assign(self, name: str, item: Any) -> None:
        if not self._is_plain_assignment(name, item):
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
