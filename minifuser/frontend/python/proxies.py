"""Stand-ins for everything that is not an array: objects, modules, functions and the unknown.

Reading through one adds a guard. Changing one, or using what cannot be watched, ends the trace.

Python asks some questions of an object's class alone, and the object never hears of them: can it
be iterated, is it a dict, does `case (low, high)` apply? So a proxy's class is made to measure.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NoReturn, Protocol

from minifuser.frontend.fallbacks import Why
from minifuser.frontend.python.readers import ABSENT, read_class_attribute
from minifuser.frontend.trace import refuse
from minifuser.frontend.tracer import ARITHMETIC, COMPARISONS, UNARY
from minifuser.ir import Origin

_RETURN_IT = "Return the new value, and store it outside the jitted function"


def _special(*names: str) -> frozenset[str]:
    return frozenset(f"__{name}__" for name in names)


BINARY_OPERATORS = _special(
    *(prefix + name for name in ARITHMETIC for prefix in ("", "r", "i")),
    *(*COMPARISONS, "divmod", "rdivmod"),
)
CHANGING_OPERATORS = _special(*(f"i{name}" for name in ARITHMETIC), "setitem", "delitem")
# Python does without these if a class lacks them. A guard should see if one is added later.
_OPTIONAL_METHODS = BINARY_OPERATORS | _special("bool")
_SPECIAL_METHODS = _OPTIONAL_METHODS | _special(
    *("getitem", "setitem", "delitem", "missing", "contains", "len", "length_hint"),
    *("iter", "next", "reversed", "call", "enter", "exit", "copy", "deepcopy", "array", "hash"),
    *("int", "float", "complex", "index", "round", "floor", "ceil", "trunc", *UNARY),
    *("str", "repr", "format", "bytes"),
)


class Behaviour(Protocol):
    """What a proxy asks, whenever it is used."""

    def attribute(self, name: str) -> Any: ...
    def special(self, name: str, /, *args: Any, **kwargs: Any) -> Any: ...
    def assign(self, name: str, item: Any) -> None: ...


class Proxy:
    """Has no attribute of its own, so that none can hide one of the real object's."""

    def __getattribute__(self, name: str) -> Any:
        return behaviour_of(self).attribute(name)

    def __setattr__(self, name: str, item: Any) -> None:
        behaviour_of(self).assign(name, item)

    def __delattr__(self, name: str) -> None:
        behaviour_of(self).assign(name, ABSENT)


def new_proxy(behaviour: Behaviour, kind: type, items: Any = None) -> Any:
    """For an instance of `kind`. Given a tuple, list or dict of `items`, it is one of those too."""
    base: Any = object if items is None else items.__class__
    forwarded = set() if items is not None else set(_OPTIONAL_METHODS)
    for name in _SPECIAL_METHODS:
        method = read_class_attribute(name, kind.__mro__)
        # The container's own methods can read the proxy as it is.
        is_inherited = items is not None and method is vars(base).get(name)
        if method is not ABSENT and (name in CHANGING_OPERATORS or not is_inherited):
            forwarded.add(name)
    if issubclass(kind, type):  # As in `Layer[float]`.
        forwarded |= {"__getitem__", "__iter__"}
    pattern = next((each for each in (Mapping, Sequence) if issubclass(kind, each)), None)
    made = _proxy_class(kind.__name__, base, frozenset(forwarded), pattern)
    proxy = made() if items is None else made(items)
    object.__setattr__(proxy, "behaviour of the proxy", behaviour)
    return proxy


@lru_cache(maxsize=256)
def _proxy_class(name: str, base: type, forwarded: frozenset[str], pattern: Any) -> Any:
    made = type(name, (Proxy, base), {method: _forward(method) for method in forwarded})
    return pattern.register(made) if pattern else made  # This is how `match` knows its kind.


def behaviour_of(proxy: Proxy) -> Any:
    return object.__getattribute__(proxy, "behaviour of the proxy")


def stored_on(proxy: Proxy) -> dict[str, Any]:
    """What `object.__setattr__` has put there, as a frozen dataclass does, unseen by `assign`."""
    stored = object.__getattribute__(proxy, "__dict__")
    return {name: item for name, item in stored.items() if item is not behaviour_of(proxy)}


def _forward(name: str) -> Callable[..., Any]:
    return lambda self, /, *args, **kwargs: behaviour_of(self).special(name, *args, **kwargs)


def refuse_change(what: str, origin: Origin | None = None) -> NoReturn:
    refuse(f"this changes {what}, which outlives the call", _RETURN_IT, origin, Why.CHANGE)
