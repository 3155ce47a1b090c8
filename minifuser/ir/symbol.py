"""Interned names, for the kinds of nodes and the keys of attributes."""

from __future__ import annotations

import threading

from minifuser.errors import MinifuserError

BUILT_IN_NAMES = ("Param", "Return", "Constant", "FusionGroup", "FusedConcat", "subgraph", "value")


class Symbol(str):
    """A name with a small number of its own. `Symbol("add")` is always the same object.

    It is also a string, so `node.kind == "add"` means what it says.
    """

    id: int

    def __new__(cls, name: str) -> Symbol:
        return _TABLE.intern(name)

    def __reduce__(self) -> tuple[type[Symbol], tuple[str]]:
        return Symbol, (str(self),)  # Ids belong to one process.

    @staticmethod
    def from_id(id: int) -> Symbol:
        return _TABLE.from_id(id)

    @property
    def namespace(self) -> str:
        """`aten` for `aten::add`, and empty for `add`."""
        return self.rpartition("::")[0]

    @property
    def unqualified(self) -> str:
        """`add` for `aten::add`."""
        return self.rpartition("::")[2]


class SymbolTable:
    """Hands out ids in order of first use, after the built-in names."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_name: dict[str, Symbol] = {}
        self._by_id: list[Symbol] = []
        for name in BUILT_IN_NAMES:
            self.intern(name)

    def intern(self, name: str) -> Symbol:
        if name not in self._by_name:
            with self._lock:
                if name not in self._by_name:  # Another thread may have won the lock.
                    symbol = str.__new__(Symbol, name)
                    symbol.id = len(self._by_id)
                    self._by_id.append(symbol)
                    self._by_name[name] = symbol
        return self._by_name[name]

    def from_id(self, id: int) -> Symbol:
        if not 0 <= id < len(self._by_id):
            raise MinifuserError(f"no symbol has the id {id}")
        return self._by_id[id]


_TABLE = SymbolTable()

CONSTANT = Symbol("Constant")
FUSION_GROUP = Symbol("FusionGroup")
FUSED_CONCAT = Symbol("FusedConcat")
GRADIENT = Symbol("Gradient")  # A request, which the pass `differentiate` writes out.
CALL_FUNCTION = Symbol("prim::CallFunction")  # A whole script, until a call gives it types.
