"""Typed values on a node: what is known when compiling, such as an axis or a constant."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from enum import Enum
from typing import Any

import numpy as np

from minifuser.errors import MinifuserError
from minifuser.ir.symbol import Symbol


class AttributeKind(Enum):
    """The kinds of value that an attribute can hold."""

    FLOAT = "float"
    INT = "int"
    STRING = "string"
    ARRAY = "array"
    GRAPH = "graph"
    FLOATS = "list of floats"
    INTS = "list of ints"
    STRINGS = "list of strings"
    ARRAYS = "list of arrays"
    GRAPHS = "list of graphs"
    FUNCTION = "Python function"  # Only from `library_call`. It prints, but does not parse.


class MissingAttributeError(MinifuserError, LookupError):
    """No attribute has this key."""


class WrongAttributeKindError(MinifuserError, TypeError):
    """The attribute holds another kind of value."""


class Attributes:
    """A map from symbols to values. The values are immutable, so copies may share them."""

    def __init__(self, entries: Mapping[str, Any] | None = None) -> None:
        self._entries: dict[Symbol, Any] = {}
        self._frozen = False
        for key, value in (entries or {}).items():
            self.set(key, value)

    def set(self, key: str, value: Any) -> Attributes:
        """Set or replace a value, of any kind. Returns `self`, so that calls chain."""
        if self._frozen:
            raise MinifuserError(f"cannot set '{key}' on a node, which is immutable: change a copy")
        value = _immutable(value)
        _kind_of(value)
        self._entries[Symbol(key)] = value
        return self

    def read(self, key: str, kind: AttributeKind) -> Any:
        """The value of `key`, which must be of this kind. An empty list is a list of any kind."""
        value, found = self[key], self.kind_of(key)
        is_empty_list = isinstance(value, tuple) and not value
        if found is not kind and not (is_empty_list and kind.value.startswith("list")):
            raise WrongAttributeKindError(
                f"the attribute '{key}' is of kind {found.value}, not {kind.value}"
            )
        return value

    def kind_of(self, key: str) -> AttributeKind:
        return _kind_of(self[key])

    def copy(self) -> Attributes:
        duplicate = Attributes()
        duplicate._entries = dict(self._entries)
        return duplicate

    def frozen(self) -> Attributes:
        """A copy that cannot be changed, for a node to keep."""
        if self._frozen:
            return self
        duplicate = self.copy()
        duplicate._frozen = True
        return duplicate

    def as_dict(self) -> dict[str, Any]:
        return {str(key): value for key, value in self._entries.items()}

    def __getitem__(self, key: str) -> Any:
        if key not in self._entries:
            raise MissingAttributeError(f"there is no attribute '{key}'")
        return self._entries[Symbol(key)]

    def __contains__(self, key: str) -> bool:
        return key in self._entries

    def __iter__(self) -> Iterator[Symbol]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return f"Attributes({self.as_dict()})"


def _immutable(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(_immutable(item) for item in value)
    if isinstance(value, np.ndarray):
        value = value.copy()
        value.flags.writeable = False
    elif isinstance(value, int | np.integer):
        return int(value)
    elif isinstance(value, np.floating):
        return float(value)
    return value


def _kind_of(value: Any) -> AttributeKind:
    if isinstance(value, tuple):
        if all(type(item) is int for item in value):  # Axes and shapes, which most lists are.
            return AttributeKind.INTS
        names = {_kind_of(item).name + "S" for item in value}
        if len(names) > 1 or not names <= AttributeKind.__members__.keys():
            raise WrongAttributeKindError(f"a list attribute holds one plain kind, not {value!r}")
        return AttributeKind[names.pop()]
    for python_type, kind in _PLAIN_KINDS:
        if isinstance(value, python_type):
            return kind
    if callable(value):
        return AttributeKind.FUNCTION
    from minifuser.ir.graph import Graph  # Graphs hold attributes, which hold graphs.

    if isinstance(value, Graph):
        return AttributeKind.GRAPH
    raise WrongAttributeKindError(f"an attribute cannot hold a {type(value).__name__}")


_PLAIN_KINDS = (
    (int, AttributeKind.INT),
    (float, AttributeKind.FLOAT),
    (str, AttributeKind.STRING),
    (np.ndarray, AttributeKind.ARRAY),
)
