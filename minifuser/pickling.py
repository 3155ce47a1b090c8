"""Let a decorated function be pickled, by the standard library and by cloudpickle alike.

Both look a function up by its name. But that name now leads to the decorator's wrapper, so the
function itself is not found. The wrapper therefore keeps a twin of it, named `f._twin`. The
standard library sends that name. cloudpickle sends the code, if the other side cannot import it.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cached_property, reduce
from types import FunctionType
from typing import Any


class Decorator:
    """A wrapper that has taken the name of the function `__wrapped__`."""

    __wrapped__: Any

    @cached_property
    def _twin(self) -> FunctionType:
        own = self.__wrapped__
        twin = FunctionType(own.__code__, own.__globals__, None, own.__defaults__, own.__closure__)
        twin.__kwdefaults__, twin.__module__ = own.__kwdefaults__, own.__module__
        twin.__name__, twin.__qualname__ = own.__name__, f"{own.__qualname__}._twin"
        return twin

    def _reduced(self, make: Callable[..., Any], wrapped: Any, *settings: Any) -> Any:
        """For `__reduce__`, where `make(wrapped, *settings)` makes another such wrapper."""
        if isinstance(wrapped, FunctionType) and _named(wrapped, wrapped.__qualname__) is self:
            return _found_or_made, (make, self._twin, *settings)
        return make, (wrapped, *settings)


def _named(function: FunctionType, name: str) -> Any:
    module = sys.modules.get(function.__module__)
    return reduce(lambda owner, part: getattr(owner, part, None), name.split("."), module)


def _found_or_made(make: Callable[..., Any], twin: FunctionType, *settings: Any) -> Any:
    """One that is here already is better than a new one, since it has its plans."""
    wrapper = _named(twin, twin.__qualname__.removesuffix("._twin"))
    return wrapper if getattr(wrapper, "_twin", None) is twin else make(twin, *settings)
