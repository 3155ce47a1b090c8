"""What a traced function may use as it is, because it has no state and no side effects."""

from __future__ import annotations

import builtins
import cmath
import collections.abc
import functools
import itertools
import math
import numbers
import operator
import site
import sysconfig
import typing
from functools import cache
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from minifuser.frontend.dispatch import library_kinds
from minifuser.frontend.rules.registry import RULES

_PURE_MODULES = (math, cmath, operator, itertools, numbers, typing, collections.abc)
_NUMPY_MODULES = (np, np.linalg, np.fft, np.emath, np.lib, np.lib.stride_tricks)

# fmt: off
_PURE_BUILTINS = (
    "abs", "all", "any", "bin", "bool", "bytes", "chr", "complex", "dict", "divmod", "enumerate",
    "filter", "float", "format", "frozenset", "getattr", "hasattr", "hex", "int", "issubclass",
    "iter", "len", "list", "map", "max", "min", "next", "object", "ord", "pow", "range", "repr",
    "reversed", "round", "set", "setattr", "slice", "sorted", "str", "sum", "tuple", "zip",
    "NotImplemented",
)
_NUMPY_AS_THEY_ARE = (
    "ndarray", "dtype", "finfo", "iinfo", "issubdtype", "isdtype", "promote_types",
    "broadcast_shapes", "ndindex", "s_", "index_exp", "r_", "c_", "mgrid", "ogrid",
)
# fmt: on


@cache
def as_they_are() -> dict[int, Any]:
    """By id, because not everything that a function names can be hashed."""
    things = [getattr(builtins, name) for name in _PURE_BUILTINS]
    things += [getattr(np, name) for name in _NUMPY_AS_THEY_ARE]
    things += [functools.reduce, functools.partial, SimpleNamespace]
    for module in _PURE_MODULES:
        things += [item for name, item in vars(module).items() if callable(item) and name[0] != "_"]
    for item in vars(np).values():
        if isinstance(item, np.ufunc) or (isinstance(item, type) and issubclass(item, np.generic)):
            things.append(item)
    return {id(thing): thing for thing in things}


@cache
def recorded_functions() -> dict[int, Any]:
    """NumPy's pure functions, and ours. Their calls are recorded even with no traced argument."""
    return {id(function): function for function in (*library_kinds(), *RULES)}


def is_fixed_module(item: Any) -> bool:
    """Whether it is a module whose attributes can be taken never to change, so need no guards."""
    return isinstance(item, ModuleType) and (
        item in _PURE_MODULES or item in _NUMPY_MODULES or item.__name__ == "minifuser"
    )


@cache
def _library_folders() -> tuple[str, ...]:
    paths = sysconfig.get_paths()
    return (paths["stdlib"], paths["purelib"], site.getusersitepackages(), *site.getsitepackages())


def is_installed(file: str | None) -> bool:
    """Whether a file is part of Python or of an installed package."""
    return file is None or file.startswith(("<frozen", *_library_folders()))
