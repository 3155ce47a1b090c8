"""Stand-ins for everything that is not an array: objects, modules, containers and the unknown.

Reading through one adds a guard. Changing one, or using what cannot be watched, ends the trace.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn, Protocol

from minifuser.frontend.readers import ABSENT
from minifuser.frontend.trace import refuse
from minifuser.frontend.tracer import ARITHMETIC, COMPARISONS, UNARY
from minifuser.ir import Origin

_RETURN_IT = "Return the new value, and store it outside the jitted function"

_SPECIAL_METHODS = (
    *(f"{prefix}{name}" for name in ARITHMETIC for prefix in ("", "r", "i")),
    *(UNARY | COMPARISONS),
    *("call", "getitem", "setitem", "delitem", "iter", "next", "reversed", "len", "contains"),
    *("bool", "int", "float", "index", "hash", "str", "repr", "format", "enter", "exit", "array"),
)


class Behaviour(Protocol):
    """What a proxy asks, whenever it is used."""

    def attribute(self, name: str) -> Any: ...
    def special(self, name: str, *args: Any, **kwargs: Any) -> Any: ...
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


def _forward(name: str) -> Callable[..., Any]:
    return lambda self, /, *args, **kwargs: behaviour_of(self).special(name, *args, **kwargs)


for _name in _SPECIAL_METHODS:
    setattr(Proxy, f"__{_name}__", _forward(f"__{_name}__"))


class Unwatchable:
    """Something whose state no guard can see. Naming it is fine, and using it is not."""

    def __init__(self, cause: str, advice: str) -> None:
        self.cause, self.advice = cause, advice

    def refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        refuse(self.cause, self.advice)

    attribute = special = assign = refuse


def refuse_change(what: str, origin: Origin | None = None) -> NoReturn:
    refuse(f"this changes {what}, which outlives the call", _RETURN_IT, origin)


class _WatchedContainer:
    name: str

    def __setitem__(self, key: Any, item: Any) -> None:
        # `params["w"] -= step` changes the array in place, and then stores that same array.
        if isinstance(key, slice) or (isinstance(self, dict) and key not in self):
            refuse_change(self.name)
        if self[key] is not item:  # type: ignore[index]
            refuse_change(self.name)

    def _change(self, *args: Any, **kwargs: Any) -> Any:
        refuse_change(self.name)

    append = extend = insert = remove = reverse = sort = __iadd__ = __imul__ = _change
    pop = popitem = clear = update = setdefault = __ior__ = __delitem__ = _change


class WatchedList(_WatchedContainer, list[Any]):  # type: ignore[misc]
    __class__ = list  # type: ignore[assignment]


class WatchedDict(_WatchedContainer, dict[Any, Any]):  # type: ignore[misc]
    __class__ = dict  # type: ignore[assignment]
