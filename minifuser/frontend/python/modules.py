"""NumPy, `math` and Python's builtins, as a function in the sandbox sees them.

`np.zeros(3)` has no traced argument for NumPy to dispatch on. It is recorded all the same, because
the sandbox's `np` is one of these stand-ins. NumPy itself is never patched.
"""

from __future__ import annotations

import builtins
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

from minifuser.frontend.python.objects import Super
from minifuser.frontend.python.proxies import Proxy
from minifuser.frontend.python.unwatchable import Unwatchable
from minifuser.frontend.trace import refuse

if TYPE_CHECKING:
    from minifuser.frontend.python.sandbox import Sandbox


class FixedModule(Unwatchable):
    def __init__(self, sandbox: Sandbox, real: ModuleType) -> None:
        super().__init__(f"this use of {real.__name__} cannot be traced", "Only read from it")
        self.sandbox, self.real = sandbox, real

    def attribute(self, name: str) -> Any:
        if name == "__class__":
            return ModuleType
        return self.sandbox.fixed(getattr(self.real, name), f"{self.real.__name__}.{name}")


class Builtins:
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
        return self.sandbox.class_of(kind) if self.sandbox.is_plain(kind) else kind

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
