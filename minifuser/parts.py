"""The small functions of the compiler that `Options.replace` can swap for someone else's.

A replacement holds for one compilation, on the thread that does it. The course's exercises use it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache, wraps
from types import MappingProxyType
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])
Replacements = Mapping[str, Callable[..., Any]]

PARTS: dict[str, Callable[..., Any]] = {}  # The compiler's own, by name.
_replacements: ContextVar[Replacements] = ContextVar("replacements", default=MappingProxyType({}))


@contextmanager
def replaced(replacements: Replacements) -> Iterator[None]:
    token = _replacements.set(replacements)
    try:
        yield
    finally:
        _replacements.reset(token)


def current_replacements() -> Replacements:
    return _replacements.get()


def replacement_for(name: str) -> Callable[..., Any] | None:
    return _replacements.get().get(name)


def part(name: str) -> Callable[[Function], Function]:
    def declare(own: Function) -> Function:
        PARTS[name] = own

        @wraps(own)
        def call(*args: Any) -> Any:
            given = _replacements.get()
            if name not in given:
                return own(*args)
            # A replacement may build on the part, and must then not be handed itself.
            with replaced({key: each for key, each in given.items() if key != name}):
                return given[name](*args)

        return cast(Function, call)

    return declare


def cached_unless_replaced(function: Function) -> Function:
    """A cache for what calls a part. One student's answers must not reach other compilations."""
    cached = lru_cache(maxsize=1024)(function)

    @wraps(function)
    def call(*args: Any) -> Any:
        return function(*args) if _replacements.get() else cached(*args)

    return cast(Function, call)
