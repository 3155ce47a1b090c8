"""Stand-ins for everything that is not an array: objects, modules, functions and the unknown.

Reading through one adds a guard. Changing one, or using what cannot be watched, ends the trace.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn, Protocol

from minifuser.frontend.fallbacks import Why
from minifuser.frontend.python.readers import ABSENT
from minifuser.frontend.trace import refuse
from minifuser.frontend.tracer import ARITHMETIC, COMPARISONS, UNARY
from minifuser.ir import Origin

_RETURN_IT = "Return the new value, and store it outside the jitted function"

BINARY_OPERATORS = {
    *(f"__{prefix}{name}__" for name in ARITHMETIC for prefix in ("", "r", "i")),
    *(f"__{name}__" for name in COMPARISONS),
}
_OTHER_SPECIAL_METHODS = (
    *UNARY,
    *("call", "getitem", "setitem", "delitem", "iter", "next", "reversed", "len", "contains"),
    *("bool", "int", "float", "index", "hash", "str", "repr", "format", "enter", "exit", "array"),
)


class Behaviour(Protocol):
    """What a proxy asks, whenever it is used."""

    def attribute(self, name: str) -> Any: ...
    def special(self, name: str, /, *args: Any, **kwargs: Any) -> Any: ...
    def assign(self, name: str, item: Any) -> None: ...


class Proxy:
    """Has no attribute of its own, so that none can hide one of the real object's."""

    def __init__(self, behaviour: Behaviour) -> None:
        object.__setattr__(self, "behaviour of the proxy", behaviour)

    def __getattribute__(self, name: str) -> Any:
        return behaviour_of(self).attribute(name)

    def __setattr__(self, name: str, item: Any) -> None:
        behaviour_of(self).assign(name, item)

    def __delattr__(self, name: str) -> None:
        behaviour_of(self).assign(name, ABSENT)


def behaviour_of(proxy: Proxy) -> Any:
    return object.__getattribute__(proxy, "behaviour of the proxy")


def stored_on(proxy: Proxy) -> dict[str, Any]:
    """What `object.__setattr__` has put there, as a frozen dataclass does, unseen by `assign`."""
    stored = object.__getattribute__(proxy, "__dict__")
    return {name: item for name, item in stored.items() if item is not behaviour_of(proxy)}


def _forward(name: str) -> Callable[..., Any]:
    return lambda self, /, *args, **kwargs: behaviour_of(self).special(name, *args, **kwargs)


for _name in (*BINARY_OPERATORS, *(f"__{name}__" for name in _OTHER_SPECIAL_METHODS)):
    setattr(Proxy, _name, _forward(_name))


def refuse_change(what: str, origin: Origin | None = None) -> NoReturn:
    refuse(f"this changes {what}, which outlives the call", _RETURN_IT, origin, Why.CHANGE)
