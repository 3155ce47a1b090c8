"""The body that both schedules share: one C statement for each load, op and store.

    const float16 load_0 = load_float16(in_0 + i0, 1, lanes);
    const float16 tanh_1 = tanh(load_0);
    store_float16(tanh_1, out_0 + i0, 1, lanes);

A schedule decides which loops go round these, and how many lanes wide they are.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from minifuser.codegen.helpers import replaces_op
from minifuser.codegen.loops import Loop, LoopNest, Operand, dtype_of
from minifuser.codegen.spelling import literal, memory_type, scalar_type, type_names, vector_type
from minifuser.codegen.template import CodeTemplate
from minifuser.ir import Graph, Node, Value
from minifuser.ir.symbol import CONSTANT
from minifuser.ir.types import DType
from minifuser.loops.sections import Section, Store
from minifuser.ops.table import lookup, working_dtype
from minifuser.parts import cached_unless_replaced, part
from minifuser.passes.options import Target

LOOP = CodeTemplate("""\
for (long $index = $start; $index < $stop; $index$step) {
    $body
}""")


@dataclass
class Symbols:
    """What a whole kernel calls things, and the table in which its sizes and strides arrive."""

    parameters: dict[Value, str]
    variables: dict[Value, str]
    is_tuned: bool
    table: list[int] = field(default_factory=list)
    numbers: dict[str, str] = field(default_factory=dict)  # This section's names for entries.
    scratch_bytes: int = 0  # For what one phase of the kernel leaves to the next.

    @staticmethod
    def of(group: Graph, target: Target) -> Symbols:
        """Values are named after their ops, since the user's own names must stay out."""
        parameters = {value: f"in_{number}" for number, value in enumerate(group.inputs)}
        parameters |= {value: f"out_{number}" for number, value in enumerate(group.outputs)}
        stems = dict.fromkeys(group.inputs, "load") | {
            n.output: n.kind.lower() for n in group.nodes
        }
        variables = {value: f"{stem}_{n}" for n, (value, stem) in enumerate(stems.items())}
        return Symbols(parameters, variables, target.is_tuned)

    def entry(self, number: int) -> str:
        self.table.append(number)
        return f"layout[{len(self.table) - 1}]"

    def end_section(self) -> list[str]:
        """Declare the numbers that a section has named. The next may use the names again."""
        numbers, self.numbers = self.numbers, {}
        return [f"const long {name} = {entry};" for name, entry in numbers.items()]


@cached_unless_replaced
def op_expression(
    kind: str, dtype: DType, lanes: int, is_tuned: bool, operands: tuple[str, ...]
) -> str:
    is_replaced = replaces_op(kind, scalar_type(dtype), lanes, is_tuned)
    helper = f"{kind}_$T({', '.join(['$a', '$b'][: len(operands)])})"
    expression = helper if is_replaced else lookup(kind).expression(dtype)
    holes = dict(zip("abc", operands, strict=False))
    return CodeTemplate(expression or "").format(type_names(scalar_type(dtype), lanes), **holes)


@part("strided_indexing")
def position_of(steps: list[tuple[str, str]]) -> str:
    """C for the position of an element, from each loop's index and the array's stride along it."""
    terms = [
        index if stride == "1" else f"{index} * {stride}"
        for index, stride in steps
        if stride != "0"
    ]
    return " + ".join(terms) or "0"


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
        self.varying_loads = [value for value in section.loads if along.moves(value)]
        # The tuned schedules fill these: the stretch of a loop that is this work item's, and
        # values that need not be computed, because they were put by.
        self.bounds: dict[Loop, tuple[str, str]] = {}
        self.recalled: dict[Value, str] = {}

    # Sizes and strides.

    def number(self, name: str, number: int) -> str:
        """Name a number that is an argument, and not in the source, so that other sizes fit too."""
        if name not in self.symbols.numbers:
            self.symbols.numbers[name] = self.symbols.entry(number)
        return name

    def size(self, loop: Loop) -> str:
        return self.number(f"size_{self.index[loop]}", loop.size)

    def unpack(self, counter: str, loops: Sequence[Loop]) -> list[str]:
        """Split one counter into an index for each of these loops."""
        lines = []
        for loop in reversed(loops):
            wrapped = "" if loop is loops[0] else f" % {self.size(loop)}"
            lines.append(f"const long {self.index[loop]} = {counter}{wrapped};")
            if loop is not loops[0]:
                counter += f" / {self.size(loop)}"
        return lines[::-1]

    # Loops.

    def bounds_of(self, loop: Loop) -> tuple[str, str]:
        return self.bounds.get(loop) or ("0", self.size(loop))

    def inside(self, loops: Sequence[Loop], statements: list[str]) -> list[str]:
        """Put these loops round some statements."""
        for loop in reversed(loops):
            statements = [self.walk(loop, *self.bounds_of(loop), statements)]
        return statements

    def walk(self, loop: Loop, start: str, stop: str, statements: list[str]) -> str:
        """One loop. Along the lanes, its last vector may not be full."""
        index, step = self.index[loop], "++"
        if loop is self.along and self.lanes > 1:
            step = f" += {self.lanes}"
            statements = [f"const int lanes = min({stop} - {index}, {self.lanes}L);", *statements]
        return LOOP.format(index=index, start=start, stop=stop, step=step, body=statements)

    def counted(self, reduction: Node, identity: str) -> str:
        """What a reduction takes in at each step. The spare lanes of a row must not count."""
        term = self.name(reduction.inputs[0])
        if self.lanes > 1 and self.along in self.nest.reduced:
            return f"first_lanes_{self.type(reduction.output)}({term}, lanes, {identity})"
        return term

    # Which values to compute where.

    def hoist(
        self, wanted: Iterable[Value], known: set[Value], out_of: Sequence[Loop]
    ) -> list[str]:
        """Like `define`, but only for the values that stay the same inside these loops."""
        return self.define(self.needed(wanted, known) - self.varying(out_of), known)

    def varying(self, loops: Sequence[Loop]) -> set[Value]:
        varying = {
            operand
            for loop in loops
            for operand in loop.strides
            if loop.moves(operand) and isinstance(operand, Value)
        }
        for node in self.section.nodes:
            if node not in self.section.reductions and not varying.isdisjoint(node.inputs):
                varying.add(node.output)
        return varying

    def define(self, wanted: Iterable[Value], known: set[Value]) -> list[str]:
        """Statements for `wanted` and whatever else that needs. They are added to `known`."""
        needed = self.needed(wanted, known)
        known |= needed
        return [
            f"const {self.type(value)} {self.name(value)} = {self._expression(value)};"
            for value in self.values
            if value in needed
        ]

    def needed(self, wanted: Iterable[Value], known: set[Value]) -> set[Value]:
        needed = set(wanted) - known
        for node in reversed(self.section.nodes):
            if node.output in needed and node.output not in self.recalled:
                needed.update(value for value in node.inputs if value not in known)
        return needed

    # One statement.

    def name(self, value: Value) -> str:
        return self.symbols.variables[value]

    def type(self, value: Value) -> str:
        return vector_type(scalar_type(value.type.dtype), self.lanes)

    def apply(self, kind: str, dtype: DType, *operands: str) -> str:
        """An elementwise op's expression, from the op table."""
        return op_expression(kind, dtype, self.lanes, self.symbols.is_tuned, operands)

    def _expression(self, value: Value) -> str:
        if value in self.recalled:
            return self.recalled[value]
        node = self.producers.get(value)
        if node is None:
            return self._load(value)
        if node.kind is CONSTANT:
            return f"({self.type(value)})({literal(node.attributes['value'], value.type.dtype)})"
        if node.kind == "iota":
            spread = f" + lane_numbers_{self.type(value)}() * {self.stride(value, self.along)}"
            return self.position(value) + (spread if self.lanes > 1 else "")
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
        products = {2: "$a * $a", 3: "$a * $a * $a", 4: "($a * $a) * ($a * $a)"}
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

    # Loads and stores.

    def stores(self, stores: Iterable[Store]) -> list[str]:
        return [self._store(store) for store in stores]

    def _store(self, store: Store) -> str:
        value = self.name(store.value)
        if store.value.type.dtype == np.float16:
            value = f"half_from_{self.type(store.value)}({value})"
        if self.lanes > 1 and self.along.moves(store):
            return self.write_vector(store, value)
        one = f"{value}.s0" if self.lanes > 1 else value  # A row's result is in every lane.
        return f"{self.array(store)}[{self.position(store)}] = {one};"

    def _load(self, value: Value) -> str:
        dtype, stored = value.type.dtype, self.stored_type(value)
        if self.lanes > 1 and value in self.varying_loads:
            loaded = self.read_vector(value)
        else:
            loaded = self.read_element(value)
            loaded = f"({stored})({loaded})" if self.lanes > 1 else loaded
        if dtype.kind == "b":  # Any byte but 0 is True.
            return f"min({loaded}, ({stored})1)"
        return f"half_to_{self.type(value)}({loaded})" if dtype == np.float16 else loaded

    def read_element(self, value: Value) -> str:
        return f"{self.array(value)}[{self.position(value)}]"

    def read_vector(self, value: Value) -> str:
        stride = self.stride(value, self.along)
        return f"load_{self.stored_type(value)}({self.address(value)}, {stride}, lanes)"

    def write_vector(self, store: Store, vector: str) -> str:
        stride = self.stride(store, self.along)
        return f"store_{self.stored_type(store)}({vector}, {self.address(store)}, {stride}, lanes);"

    def stored_type(self, operand: Operand) -> str:
        return vector_type(memory_type(dtype_of(operand)), self.lanes)

    def array(self, operand: Operand) -> str:
        return self.symbols.parameters[operand.output if isinstance(operand, Store) else operand]

    def address(self, operand: Operand) -> str:
        return f"{self.array(operand)} + {self.position(operand)}"

    def position(self, operand: Operand, without: Container[Loop] = ()) -> str:
        steps = []
        if isinstance(operand, Store) and operand.value is not operand.output:
            steps.append((self.number(f"{self.label(operand)}_start", operand.offset), "1"))
        loops = (loop for loop in self.index if loop not in without)
        return position_of(
            steps + [(self.index[loop], self.stride(operand, loop)) for loop in loops]
        )

    def stride(self, operand: Operand, loop: Loop) -> str:
        """Only a broadcast, and neighbours along the lanes, are written into the source."""
        stride = loop.strides[operand]
        if operand not in loop.open and (stride == 0 or (stride == 1 and loop is self.along)):
            return str(stride)
        return self.number(f"{self.label(operand)}_stride_{self.index[loop]}", stride)

    def label(self, operand: Operand) -> str:
        if isinstance(operand, Store) and operand.value is not operand.output:
            return f"piece_{self.section.stores.index(operand)}"
        if isinstance(operand, Value) and operand in self.producers:  # An `iota` has no array.
            return self.name(operand)
        return self.array(operand)
