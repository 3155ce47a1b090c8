"""The graph IR: what a program is made of, and its text form. It knows no particular op."""

from minifuser.ir.attributes import (
    AttributeKind,
    Attributes,
    MissingAttributeError,
    WrongAttributeKindError,
)
from minifuser.ir.graph import Graph, Node, Value
from minifuser.ir.origin import Origin
from minifuser.ir.symbol import Symbol, SymbolTable
from minifuser.ir.types import TensorType

__all__ = [
    "AttributeKind",
    "Attributes",
    "Graph",
    "MissingAttributeError",
    "Node",
    "Origin",
    "Symbol",
    "SymbolTable",
    "TensorType",
    "Value",
    "WrongAttributeKindError",
]
