"""Stand-ins for the lists, dicts and sets that outlive the call. They may be read, not changed."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from minifuser.frontend.python.proxies import CHANGING_OPERATORS, refuse_change
from minifuser.frontend.trace import refuse

# fmt: off
METHODS_THAT_CHANGE = (
    "add", "append", "clear", "difference_update", "discard", "extend", "insert",
    "intersection_update", "move_to_end", "pop", "popitem", "remove", "reverse", "setdefault",
    "sort", "symmetric_difference_update", "update", *CHANGING_OPERATORS,
)
# fmt: on


def watched_container(kind: Any, contents: Any, name: str) -> Any:
    """A subclass's instance, so that it is read exactly as the real one is, by C code too."""

    def change(*args: Any, **kwargs: Any) -> Any:
        refuse_change(f"the {kind.__name__} {name}")

    def store(self: Any, key: Any, item: Any) -> None:
        # `params["w"] -= step` changes the array in place, and then stores that same array.
        if (kind is not list and key not in self) or self[key] is not item:
            change()

    def look_at_factory(self: Any) -> Any:
        refuse(f"the default factory of {name} cannot be traced", "Use it outside the function")

    disguise = {"__class__": kind, "__doc__": kind.__doc__, "__module__": kind.__module__}
    subclass = type(kind.__name__, (kind,), {"__slots__": (), **disguise})
    container = subclass(change, contents) if kind is defaultdict else subclass(contents)
    overrides: dict[str, Any] = dict.fromkeys(METHODS_THAT_CHANGE, change) | {"__setitem__": store}
    if kind is set:  # A copy of a set may have another order.
        overrides |= {"__iter__": lambda _: iter(contents), "__repr__": lambda _: repr(contents)}
    if kind is defaultdict:
        overrides |= {"default_factory": property(look_at_factory), "__repr__": look_at_factory}
    for method, override in overrides.items():
        if hasattr(kind, method):
            setattr(subclass, method, override)
    # `copy()` and `|` make another of the same class. That one is the function's own to change.
    subclass.__new__ = lambda _, *args: kind(*args)  # type: ignore[assignment, method-assign]
    return container
