"""Stand-ins for functions, and for the modules that never change: NumPy and `math`.

`np.zeros(3)` has no traced argument for NumPy to dispatch on. It is recorded all the same, because
the sandbox's `np` is one of these stand-ins. NumPy itself is never patched.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from types import MethodType
from typing import TYPE_CHECKING, Any

from minifuser.frontend.python.conversions import as_used
from minifuser.frontend.python.proxies import Proxy, behaviour_of, refuse_change
from minifuser.frontend.python.readers import ABSENT
from minifuser.frontend.trace import refuse
from minifuser.frontend.tracer import call
from minifuser.ops.callers import user_frame

if TYPE_CHECKING:
    from minifuser.frontend.python.sandbox import Sandbox


class _Named:
    """A function or a module has no value, but it can be told from another."""

    def __init__(self, sandbox: Sandbox, real: Any, name: str) -> None:
        self.sandbox, self.real, self.name = sandbox, real, name

    def special(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if name == "__bool__":
            return True
        # Two bound methods may be equal without being one object.
        if name not in ("__eq__", "__ne__", "__hash__") or isinstance(self.real, MethodType):
            refuse(f"this use of {self.name} cannot be traced", "Do it outside the jitted function")
        if name == "__hash__":
            return id(self)
        is_same = isinstance(args[0], Proxy) and behaviour_of(args[0]) is self
        return name == "__eq__" if is_same else NotImplemented

    def assign(self, name: str, item: Any) -> None:
        refuse_change(f"{self.name}.{name}")


class Fixed(_Named):
    """A module or a function that never changes, so that reading from it needs no guard."""

    def attribute(self, name: str) -> Any:
        if name == "__class__":
            return type(self.real)
        found = self.sandbox.fixed(getattr(self.real, name), f"{self.name}.{name}")
        return as_used(found, user_frame(), self.sandbox)

    def special(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if name == "__call__":
            return call(self.real, *args, **kwargs)
        # As in `np.r_[a, b]`.
        if name == "__getitem__":
            return call(self.real.__getitem__, *args)
        return super().special(name, *args, **kwargs)


class Substituted(Fixed):
    """One that would see through a stand-in, such as `isinstance`. Another runs in its place."""

    def special(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if name == "__call__":
            return self.sandbox.substitutes.by_id[id(self.real)](*args, **kwargs)
        return super().special(name, *args, **kwargs)


class WatchedFunction(_Named):
    """What a function can see is read, and guarded, only when it is first called."""

    def __init__(self, sandbox: Sandbox, slot: int, name: str, prepare: Callable[[], Any]) -> None:
        super().__init__(sandbox, sandbox.snapshot.objects[slot], name)
        self.slot, self.prepared = slot, cache(prepare)

    def attribute(self, name: str) -> Any:
        if name == "__class__":
            return type(self.real)
        label = f"{self.name}.{name}"
        (found,) = self.sandbox.read(
            self.slot, lambda real: (getattr(real, name, ABSENT),), [label]
        )
        if found is ABSENT:
            raise AttributeError(f"'function' object has no attribute '{name}'")
        return found

    def special(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if name == "__call__":
            return self.prepared()(*args, **kwargs)
        return super().special(name, *args, **kwargs)
