"""The body that both schedules share: one C statement for each load, op and store.

    const float16 load_0 = load_float16(in_0 + i0, 1, lanes);
    const float16 tanh_1 = tanh(load_0);
    store_float16(tanh_1, out_0 + i0, 1, lanes);

A schedule decides which loops go round these, and how many lanes wide they are.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from minifuser.codegen.helpers import replaces_op
from minifuser.codegen.loops import Loop, LoopNest, Operand
from minifuser.codegen.sections import Section, Store
from minifuser.codegen.spelling import literal, memory_type, scalar_type, type_names, vector_type
from minifuser.codegen.template import CodeTemplate
from minifuser.ir import Graph, Node, Value
from minifuser.ir.symbol import CONSTANT
from minifuser.ir.types import DType
from minifuser.ops.table import lookup, working_dtype

_PLAIN_LOOP = CodeTemplate("""\
for (long $index = 0; $index < $size; $index++) {
    $body
}""")


@dataclass
class Symbols:
    """What a whole kernel calls things, and the table in which its sizes and strides arrive."""

    parameters: dict[Value, str]
    variables: dict[Value, str]
    table: list[int] = field(default_factory=list)

    @staticmethod
    def of(group: Graph) -> Symbols:
        """Values are named after their ops, since the user's own names must stay out."""
        parameters = {value: f"in_{number}" for number, value in enumerate(group.inputs)}
        parameters |= {value: f"out_{number}" for number, value in enumerate(group.outputs)}
        stems = dict.fromkeys(group.inputs, "load") | {
            n.output: n.kind.lower() for n in group.nodes
        }
        variables = {value: f"{stem}_{n}" for n, (value, stem) in enumerate(stems.items())}
        return Symbols(parameters, variables)

    def entry(self, number: int) -> str:
        self.table.append(number)
        return f"layout[{len(self.table) - 1}]"


class Body:
    """Writes one section's statements, `lanes` elements at a time along the loop `along`."""

    def __init__(
        self, symbols: Symbols, section: Section, nest: LoopNest, along: Loop, lanes: int
    ) -> None:
        self.symbols, self.section, self.nest = symbols, section, nest
        self.along, self.lanes = along, lanes
        self.index = {loop: f"i{depth}" for depth, loop in enumerate(nest.kept)}
        self.index |= {loop: f"r{depth}" for depth, loop in enumerate(nest.reduced)}
        self.producers = {node.output: node for node in section.nodes}
        self.values = [*section.loads, *self.producers]
        self._layout: dict[str, str] = {}

    # Sizes and strides.

    def number(self, name: str, number: int) -> str:
        """Name a number that is an argument, and not in the source, so that other sizes fit too."""
        if name not in self._layout:
            self._layout[name] = self.symbols.entry(number)
        return name

    def size(self, loop: Loop) -> str:
        return self.number(f"size_{self.index[loop]}", loop.size)

    def layout_lines(self) -> list[str]:
        return [f"const long {name} = {entry};" for name, entry in self._layout.items()]

    def unpack(self, counter: str, loops: Sequence[Loop]) -> list[str]:
        """Split one counter into an index for each of these loops."""
        lines = []
        for loop in reversed(loops):
            wrapped = "" if loop is loops[0] else f" % {self.size(loop)}"
            lines.append(f"const long {self.index[loop]} = {counter}{wrapped};")
            if loop is not loops[0]:
                counter += f" / {self.size(loop)}"
        return lines[::-1]

    def inside(self, loops: Sequence[Loop], text: str) -> str:
        """Put plain loops round some statements."""
        for loop in reversed(loops):
            text = _PLAIN_LOOP.format(index=self.index[loop], size=self.size(loop), body=text)
        return text

    # Which values to compute where.

    def hoist(
        self, wanted: Iterable[Value], known: set[Value], out_of: Sequence[Loop]
    ) -> list[str]:
        """Like `define`, but only for the values that stay the same inside these loops."""
        varying = {
            operand
            for loop in out_of
            for operand, stride in loop.strides.items()
            if stride and isinstance(operand, Value)
        }
        for node in self.section.nodes:
            if node not in self.section.reductions and not varying.isdisjoint(node.inputs):
                varying.add(node.output)
        return self.define(self._needed(wanted, known) - varying, known)

    def define(self, wanted: Iterable[Value], known: set[Value]) -> list[str]:
        """Statements for `wanted` and whatever else that needs. They are added to `known`."""
        needed = self._needed(wanted, known)
        known |= needed
        return [
            f"const {self.type(value)} {self.name(value)} = {self._expression(value)};"
            for value in self.values
            if value in needed
        ]

    def _needed(self, wanted: Iterable[Value], known: set[Value]) -> set[Value]:
        needed = set(wanted) - known
        for node in reversed(self.section.nodes):
            if node.output in needed:
                needed.update(value for value in node.inputs if value not in known)
        return needed

    # One statement.

    def name(self, value: Value) -> str:
        return self.symbols.variables[value]

    def type(self, value: Value) -> str:
        return vector_type(scalar_type(value.type.dtype), self.lanes)

    def apply(self, kind: str, dtype: DType, *operands: str) -> str:
        """An elementwise op's expression, from the op table."""
        is_replaced = replaces_op(kind, scalar_type(dtype), self.lanes)
        expression = f"{kind}_$T($a)" if is_replaced else lookup(kind).expression(dtype)
        template = CodeTemplate(expression or "")
        holes = dict(zip("abc", operands, strict=False))
        return template.format(type_names(scalar_type(dtype), self.lanes), **holes)

    def stores(self, stores: Iterable[Store], lanes: str = "lanes") -> list[str]:
        return [self._store(store, lanes) for store in stores]

    def _store(self, store: Store, lanes: str) -> str:
        dtype, value = store.value.type.dtype, self.name(store.value)
        if dtype == np.float16:
            value = f"half_from_{self.type(store.value)}({value})"
        array, position = self.symbols.parameters[store.output], self._position(store)
        if self.lanes == 1:
            return f"{array}[{position}] = {value};"
        stored = vector_type(memory_type(dtype), self.lanes)
        stride = self._stride(store, self.along)
        return f"store_{stored}({value}, {array} + {position}, {stride}, {lanes});"

    def _expression(self, value: Value) -> str:
        node = self.producers.get(value)
        if node is None:
            return self._load(value)
        if node.kind is CONSTANT:
            return f"({self.type(value)})({literal(node.attributes['value'], value.type.dtype)})"
        if node.kind == "iota":
            spread = f" + lane_numbers_{self.type(value)}() * {self._stride(value, self.along)}"
            return self._position(value) + (spread if self.lanes > 1 else "")
        operands = [self.name(operand) for operand in node.inputs]
        expression = self._small_power(node) or self.apply(
            node.kind, working_dtype(node), *operands
        )
        return self._as_result(node, expression)

    def _small_power(self, node: Node) -> str | None:
        """`x ** 3` as a product rounds twice, which is within the error of the far slower `pow`."""
        exponent = self.producers.get(node.inputs[1]) if node.kind == "pow" else None
        if exponent is None or exponent.kind is not CONSTANT or node.output.type.dtype.kind != "f":
            return None
        products = {3: "$a * $a * $a", 4: "($a * $a) * ($a * $a)"}
        product = products.get(exponent.attributes["value"].item())
        return product and CodeTemplate(product).format(a=self.name(node.inputs[0]))

    def _as_result(self, node: Node, expression: str) -> str:
        """Convert from the type that an op computes in to the dtype of its result."""
        working, dtype = working_dtype(node), node.output.type.dtype
        result, is_cast = self.type(node.output), node.kind == "cast"
        if dtype.kind == "b" and is_cast:
            expression += f" != ({self.type(node.inputs[0])})0"
        if dtype.kind == "b" and node.kind not in ("copy", "where"):
            # A test gives -1 for true in a vector, and 1 in a scalar.
            return f"convert_{result}({expression}) & ({result})1"
        if dtype == np.float16 and working.kind == "f":
            unrounded = self.type(node.inputs[0]) if is_cast else result  # Round a double once.
            return f"round_to_half_{unrounded}({expression})"
        if scalar_type(working) != scalar_type(dtype):
            expression = f"convert_{result}({expression})"
        return f"round_to_half_{result}({expression})" if dtype == np.float16 else expression

    def _load(self, value: Value) -> str:
        dtype, array = value.type.dtype, self.symbols.parameters[value]
        stored = vector_type(memory_type(dtype), self.lanes)
        if self.lanes > 1 and value.type.rank and self.along.strides[value]:
            stride = self._stride(value, self.along)
            loaded = f"load_{stored}({array} + {self._position(value)}, {stride}, lanes)"
        else:
            loaded = f"{array}[{self._position(value)}]" if value.type.rank else array
            loaded = f"({stored})({loaded})" if self.lanes > 1 else loaded
        if dtype.kind == "b":  # Any byte but 0 is True.
            return f"min({loaded}, ({stored})1)"
        return f"half_to_{self.type(value)}({loaded})" if dtype == np.float16 else loaded

    def _position(self, operand: Operand) -> str:
        terms = []
        if isinstance(operand, Store) and operand.value is not operand.output:
            terms.append(self.number(f"{self._label(operand)}_start", operand.offset))
        for loop, index in self.index.items():
            stride = self._stride(operand, loop)
            if stride != "0":
                terms.append(index if stride == "1" else f"{index} * {stride}")
        return " + ".join(terms) or "0"

    def _stride(self, operand: Operand, loop: Loop) -> str:
        """Only a broadcast, and neighbours along the lanes, are written into the source."""
        stride = loop.strides[operand]
        if stride == 0 or (stride == 1 and loop is self.along):
            return str(stride)
        return self.number(f"{self._label(operand)}_stride_{self.index[loop]}", stride)

    def _label(self, operand: Operand) -> str:
        if isinstance(operand, Value):
            return (
                self.name(operand)
                if operand in self.producers
                else self.symbols.parameters[operand]
            )
        if operand.value is operand.output:
            return self.symbols.parameters[operand.output]
        return f"piece_{self.section.stores.index(operand)}"
