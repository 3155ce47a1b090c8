"""Things whose state no guard can see. Naming one is fine, and using it ends the trace."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from minifuser.frontend.python.proxies import Proxy
from minifuser.frontend.python.snapshot import MAX_CONTAINER_ITEMS
from minifuser.frontend.trace import refuse
from minifuser.ir.types import DTYPE_NAMES, PLAIN_ARRAYS


class Unwatchable:
    def __init__(self, cause: str, advice: str) -> None:
        self.cause, self.advice = cause, advice

    def refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        refuse(self.cause, self.advice)

    def attribute(self, name: str) -> Any:
        self.refuse()

    def special(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        self.refuse()

    def assign(self, name: str, item: Any) -> None:
        self.refuse()


class DeferredFunction(Unwatchable):
    """A function, which may only be called. What it can see is read, and guarded, only then."""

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


def unwatchable(real: Any, name: str) -> Proxy:
    return Proxy(Unwatchable(*_cause_and_advice(real, name)))


def _cause_and_advice(real: Any, name: str) -> tuple[str, str]:
    kind = type(real)
    if kind in PLAIN_ARRAYS:
        is_numeric = real.dtype in DTYPE_NAMES
        problem = "is not aligned in memory" if is_numeric else f"has the dtype {real.dtype}"
        return f"the array {name} {problem}", "Copy it to a plain array, with astype"
    if isinstance(real, np.ndarray):
        return f"{name} is a {kind.__name__}, which has its own arithmetic", "Pass a plain ndarray"
    if "random" in f"{getattr(real, '__module__', '')} {kind.__module__} {name}":
        return f"{name} draws new numbers on each call", "Draw them outside and pass them in"
    if kind in (list, tuple, dict) and len(real) > MAX_CONTAINER_ITEMS:
        return f"{name} has over {MAX_CONTAINER_ITEMS:,} items", "Make it an array"
    if callable(real):
        return (
            f"{name} cannot be traced",
            "If it has no side effects, wrap it in minifuser.library_call; "
            "if it has, call it outside",
        )
    return (
        f"{name} is a {kind.__name__}, whose state cannot be watched",
        "Use it outside the jitted function, and pass arrays in",
    )
