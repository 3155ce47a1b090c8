"""Write a graph by hand.

builder = GraphBuilder()
a, b = builder.add_input("a"), builder.add_input("b")
builder.add_output((a * b).tanh().named("y"))
graph = builder.build()
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from minifuser.errors import LintError
from minifuser.ir import Attributes, Graph, TensorType, Value
from minifuser.ir.types import DType, Shape
from minifuser.ops.callers import origin_of, user_frame
from minifuser.ops.emitter import Emitter, renamed
from minifuser.ops.library import write_arguments
from minifuser.ops.lint import check_signature, lint
from minifuser.ops.promotion import Operand
from minifuser.ops.specialize import as_value, emit_typed
from minifuser.ops.table import OPS, lookup


class GraphBuilder:
    """Builds a graph by hand: `add_input`, ops on the `Var`s, `add_output`, and then `build`."""

    def __init__(self) -> None:
        self._emitter = Emitter()
        self._inputs: list[Value] = []
        self._outputs: list[Value] = []
        self._debug_names: dict[Value, str] = {}

    def add_input(self, name: str = "input", type: TensorType | None = None) -> Var:
        """An input without a type takes that of its argument, each time the graph is called."""
        self._inputs.append(self._emitter.value(name, type))
        return Var(self, self._inputs[-1])

    def append(self, kind: str, *operands: Any, **attributes: Any) -> Var:
        """Append a node. An operand is a `Var`, a number or an array."""
        self._emitter.origin = origin_of(user_frame())
        try:
            check_signature(lookup(kind), len(operands), Attributes(attributes))
            inputs = [self._operand(operand) for operand in operands]
            if all(not isinstance(each, Value) or each.known_type for each in inputs):
                return Var(self, emit_typed(self._emitter, kind, inputs, attributes))
            values = [as_value(self._emitter, each) for each in inputs]
            return Var(self, self._emitter.emit(kind, *values, **attributes))
        except (LintError, ValueError, TypeError, OverflowError) as problem:
            raise LintError(f"{self._emitter.origin}: {kind}: {problem}") from None

    def add_output(self, *results: Var) -> None:
        self._outputs += [result.value for result in results]

    def build(self) -> Graph:
        """The graph so far, checked by lint."""
        graph = renamed(self._emitter.graph(self._inputs, self._outputs), self._debug_names)
        lint(graph)
        return graph

    def _operand(self, operand: Any) -> Operand:
        if isinstance(operand, Var):
            return operand.value
        if isinstance(operand, np.ndarray | np.generic | bool):
            return self._emitter.constant(operand)
        if isinstance(operand, int | float):
            return operand
        raise TypeError(f"an operand is a Var, a number or an array, not {type(operand).__name__}")


def _operator(kind: str, reflected: bool = False) -> Callable[..., Var]:
    def method(self: Var, *others: Any) -> Var:
        return self.builder.append(kind, *((*others, self) if reflected else (self, *others)))

    return method


@dataclass(frozen=True, eq=False)
class Var:
    """A value in a builder. It has Python's operators, and every op as a method."""

    builder: GraphBuilder
    value: Value

    @property
    def shape(self) -> Shape:
        return self.value.type.shape

    @property
    def ndim(self) -> int:
        return self.value.type.rank

    @property
    def size(self) -> int:
        return self.value.type.size

    @property
    def dtype(self) -> DType:
        return self.value.type.dtype

    def named(self, name: str) -> Var:
        """Set the name that the value prints with."""
        self.builder._debug_names[self.value] = name
        return self

    def __getattr__(self, kind: str) -> Callable[..., Var]:
        if kind not in OPS:
            raise AttributeError(f"there is no op '{kind}'")
        return partial(self.builder.append, kind, self)

    __array_ufunc__ = None  # Makes `array * var` come to `__rmul__`.
    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", True)
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", True)
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", True)
    __and__, __rand__ = _operator("bitwise_and"), _operator("bitwise_and", True)
    __or__, __ror__ = _operator("bitwise_or"), _operator("bitwise_or", True)
    __xor__, __rxor__ = _operator("bitwise_xor"), _operator("bitwise_xor", True)
    __lshift__, __rshift__ = _operator("left_shift"), _operator("right_shift")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __neg__, __abs__, __invert__ = _operator("neg"), _operator("abs"), _operator("invert")


def call_library(kind: str, args: Sequence[Any], kwargs: dict[str, Any], type: TensorType) -> Var:
    """Append a library call whose result has this type. At least one argument is a `Var`."""
    operands: list[Var] = []

    def number_of(operand: Var) -> int:
        operands.append(operand)
        return len(operands) - 1

    attributes = Attributes({"arguments": write_arguments(args, kwargs, number_of)})
    builder = operands[0].builder
    result = builder._emitter.value(kind.rpartition(":")[2], type)
    builder._emitter.emit_node(kind, [each.value for each in operands], [result], attributes)
    return Var(builder, result)
