"""Tell the user's code, which the sandbox follows into, from a library's, which it does not.

`home` is the package of the jitted function. That is the user's own, even if it is installed.
"""

from __future__ import annotations

import site
import sys
import sysconfig
from functools import cache, lru_cache, partial
from pathlib import Path
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any

from minifuser.frontend.python.readers import CONTAINER_BASES, read_class_attribute

_HARMLESS = ("abc", "typing")  # Base classes from these add no state.


def is_users(module_globals: dict[str, Any], home: str) -> bool:
    package = str(module_globals.get("__name__", "")).partition(".")[0]
    if package == "minifuser":
        return False
    file = module_globals.get("__file__")
    is_installed = file is None or _is_in_library(file)
    return package in (home, "__main__", "") or not is_installed


def users_function(callee: Any, home: str) -> partial[Any] | None:
    """The user's own function that a call goes to, with the arguments that it is bound to."""
    kind = type(callee)
    if kind is FunctionType:
        return partial(callee) if is_users(callee.__globals__, home) else None
    if kind is MethodType:
        inner, args, keywords = callee.__func__, (callee.__self__,), {}
    elif kind is partial:
        inner, args, keywords = callee.func, callee.args, callee.keywords
    else:
        inner, args, keywords = read_class_attribute("__call__", kind.__mro__), (callee,), {}
        if type(inner) is not FunctionType:
            return None
    found = users_function(inner, home)
    return found and partial(found.func, *found.args, *args, **found.keywords | keywords)


def is_watchable(kind: type, home: str) -> bool:
    """Whether its instances keep all their state in attributes or items, and run no other code."""
    own = [base for base in kind.__mro__ if base not in (object, *CONTAINER_BASES)]
    return bool(own) and all(
        base is SimpleNamespace
        or base.__module__ in _HARMLESS
        or ("__getattribute__" not in vars(base) and is_users(_globals_of(base), home))
        for base in own
    )


def _globals_of(kind: type) -> dict[str, Any]:
    return getattr(sys.modules.get(kind.__module__), "__dict__", {"__name__": kind.__module__})


@lru_cache(maxsize=4096)
def _is_in_library(file: str) -> bool:
    """Compare whole folder names: `site-packages-old` is not in `site-packages`."""
    # An installer may fill a folder with links to its own cache, so the file is not resolved.
    folder = Path(file).parent.resolve()
    return not _library_folders().isdisjoint([folder, *folder.parents])


@cache
def _library_folders() -> frozenset[Path]:
    paths = sysconfig.get_paths()
    # On Windows the environment itself is listed too, and a project may be kept right in it.
    sites = {*site.getsitepackages(), site.getusersitepackages()} - {sys.prefix, sys.base_prefix}
    return frozenset(Path(each).resolve() for each in (paths["stdlib"], paths["purelib"], *sites))
