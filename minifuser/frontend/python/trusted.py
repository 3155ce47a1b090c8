"""What a traced function may use with no guard, because it has no state and no side effects."""

from __future__ import annotations

import builtins
import cmath
import collections.abc
import contextlib
import copy
import functools
import itertools
import math
import numbers
import operator
import sys
import typing
from enum import Enum
from functools import cache, lru_cache
from types import BuiltinMethodType, FunctionType, SimpleNamespace
from typing import Any, TypeVar

import numpy as np

from minifuser.frontend.dispatch import library_kinds
from minifuser.frontend.rules.registry import RULES
from minifuser.ops.library import INDEX_TRICKS

_PURE_MODULES = (math, cmath, operator, itertools, numbers, typing, collections.abc)
_NUMPY_MODULES = (np, np.linalg, np.fft, np.emath, np.lib, np.lib.stride_tricks)

# fmt: off
_PURE_BUILTINS = (
    "abs", "all", "any", "bin", "bool", "bytes", "chr", "complex", "dict", "divmod", "enumerate",
    "filter", "float", "format", "frozenset", "hex", "int", "iter", "len", "list", "map", "max",
    "min", "next", "object", "ord", "pow", "range", "repr", "reversed", "round", "set", "setattr",
    "slice", "sorted", "str", "tuple", "type", "zip", "NotImplemented",
)
_NUMPY_AS_THEY_ARE = (
    "ndarray", "dtype", "finfo", "iinfo", "issubdtype", "isdtype", "promote_types",
    "broadcast_shapes", "ndindex", "s_", "index_exp",
)
_OTHERS_AS_THEY_ARE = (
    functools.reduce, functools.partial, SimpleNamespace, collections.OrderedDict,
    collections.defaultdict, collections.deque, copy.copy, copy.deepcopy, contextlib.nullcontext,
    sys.float_info,
)
# fmt: on
_OURS: list[Any] = []

Function = TypeVar("Function")


@cache
def as_they_are() -> dict[int, Any]:
    """What needs no stand-in. By id, because not everything that a function names can be hashed."""
    things = [*_OURS, *_OTHERS_AS_THEY_ARE, *(getattr(builtins, name) for name in _PURE_BUILTINS)]
    things += [getattr(np, name) for name in _NUMPY_AS_THEY_ARE]
    for module in _PURE_MODULES:
        things += [item for name, item in vars(module).items() if callable(item) and name[0] != "_"]
    things += [k for k in vars(np).values() if isinstance(k, type) and issubclass(k, np.generic)]
    return {id(thing): thing for thing in things}


def trusted(function: Function) -> Function:
    """Let a traced function call this one of ours as it is, on stand-ins."""
    _OURS.append(function)
    return function


@cache
def _fixed_things() -> dict[int, Any]:
    tricks = (getattr(np, name) for name in INDEX_TRICKS)
    modules = (*_PURE_MODULES, *_NUMPY_MODULES, sys.modules["minifuser"])
    return {id(thing): thing for thing in (*library_kinds(), *RULES, *tricks, *modules)}


def is_fixed(item: Any) -> bool:
    """Whether it is a module that is taken never to change, or a function that is recorded."""
    # A method such as `np.add.reduce` is a new object each time, so its id says nothing.
    return id(item) in _fixed_things() or (is_ufunc_method(item) and item in library_kinds())


def is_ufunc_method(item: Any) -> bool:
    return type(item) is BuiltinMethodType and type(item.__self__) is np.ufunc


@lru_cache(maxsize=256)
def is_plain_value_class(kind: type) -> bool:
    """A named tuple or an enum with no methods, which could read globals that no guard watches."""
    if not (issubclass(kind, Enum) or (issubclass(kind, tuple) and hasattr(kind, "_fields"))):
        return False
    members = (member for base in kind.__mro__ for member in vars(base).values())
    functions = (getattr(each, "fget", getattr(each, "__func__", each)) for each in members)
    return all(_is_generated(each) for each in functions if isinstance(each, FunctionType))


def _is_generated(function: FunctionType) -> bool:
    """Whether Python put it in the class. Since 3.14, annotations are a function too."""
    module = str(function.__module__)
    is_pythons = module in ("collections", "enum", "typing") or module.startswith("namedtuple_")
    return is_pythons or function.__name__ == "__annotate__"
