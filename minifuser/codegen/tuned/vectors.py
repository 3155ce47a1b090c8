"""A body whose vectors are always full, for the tuned CPU schedules.

The plain schedule asks at every load whether the vector is full. Here the last vector of a loop
steps back until it is, and so computes some elements twice:

    37 elements:  [0 .. 15] [16 .. 31] [21 .. 36]     in the last, 11 lanes are `done` already
"""

from __future__ import annotations

from collections.abc import Iterable

from minifuser.codegen.loops import Loop, LoopNest, Operand, dtype_of
from minifuser.codegen.schedule import LANES
from minifuser.codegen.statements import Body, Symbols
from minifuser.codegen.template import CodeTemplate
from minifuser.ir import Node, Value
from minifuser.loops.sections import Section, Store
from minifuser.passes.options import Target

# A stride or a size up to this is written into the source, where the compiler can make use of it.
SHORT = 24
# Far enough ahead to cover the wait for memory, near enough to be in the first cache when needed.
PREFETCH_BYTES = 1024

_VECTORS = CodeTemplate("""\
for (long cursor = $start; cursor < $stop; cursor += $lanes) {
    const long $index = min(cursor, $end - $lanes);
    $statements
}""")


class FullVectors(Body):
    def __init__(
        self,
        symbols: Symbols,
        section: Section,
        nest: LoopNest,
        along: Loop,
        target: Target,
        in_place: bool,
    ) -> None:
        super().__init__(symbols, section, nest, along, LANES)
        self.target, self.in_place = target, in_place
        self.width = min(along.size, LANES)  # Only a band may be narrower than a vector.
        self.done = "done"
        self.short_loops: set[Loop] = set()
        self.staged: dict[Value, str] = {}  # Loads that come from a copy in a better order.
        self.streamed: list[Store] = []

    def size(self, loop: Loop) -> str:
        return f"{loop.size}" if loop in self.short_loops else super().size(loop)

    def stride(self, operand: Operand, loop: Loop) -> str:
        stride = loop.strides[operand]
        is_written = abs(stride) <= SHORT and (loop is self.along or loop in self.short_loops)
        return str(stride) if is_written else super().stride(operand, loop)

    def walk(self, loop: Loop, start: str, stop: str, statements: list[str]) -> str:
        if loop is not self.along:
            return super().walk(loop, start, stop, statements)
        index = self.index[loop]
        if self.in_place or loop in self.nest.reduced:
            statements = [f"const int done = cursor - {index};", *statements]
        return _VECTORS.format(
            start=start,
            stop=stop,
            end=self.bounds_of(loop)[1],
            lanes=str(self.width),
            index=index,
            statements=statements,
        )

    def counted(self, reduction: Node, identity: str) -> str:
        """To see an element twice does `max` no harm, unless it has been overwritten meanwhile."""
        term = self.name(reduction.inputs[0])
        if self.along in self.nest.kept or (reduction.kind in ("max", "min") and not self.in_place):
            return term
        return f"fresh_lanes_{self.type(reduction.output)}({term}, done, {identity})"

    def read_vector(self, value: Value) -> str:
        if value in self.staged:
            return self.staged[value]
        if self.is_contiguous(value):
            return f"vload{LANES}(0, {self.address(value)})"
        stride = self.stride(value, self.along)
        return f"gather_{self.stored_type(value)}({self.address(value)}, {stride}, {self.width})"

    def write_vector(self, store: Store, vector: str) -> str:
        type, address, name = self.stored_type(store), self.address(store), self.label(store)
        stride = "1" if self.is_contiguous(store) else self.stride(store, self.along)
        if store in self.streamed:
            held = f"&{name}_held, &{name}_held_for, {name}_may_stream"
            return f"stream_{type}({vector}, {address}, {held});"
        if self.is_contiguous(store):
            whole = f"vstore{LANES}({vector}, 0, {address});"
        else:
            whole = f"scatter_{type}({vector}, {address}, {stride}, {self.width});"
        if not self.in_place:
            return whole
        rest = f"store_fresh_{type}({vector}, {address}, {stride}, {self.done});"
        return f"if ({self.done} <= 0) {whole}\nelse {rest}"

    def is_contiguous(self, operand: Operand) -> bool:
        return self.along.strides[operand] == 1 and self.width == LANES

    def prefetches(
        self, operands: Iterable[Operand], next_of: Loop | None = None, steps: int = 1
    ) -> list[str]:
        """Ask for what lies a little further on, or at this place in the next step of a loop."""
        lines = []
        for operand in operands if self.target.has_cache_hints else ():
            is_read_once = all(loop.strides[operand] for loop in self.index if loop.size > 1)
            if is_read_once and self.is_contiguous(operand) and operand not in self.streamed:
                near = str(PREFETCH_BYTES // dtype_of(operand).itemsize)
                ahead = (
                    f"{steps} * {self.stride(operand, next_of)}".removeprefix("1 * ")
                    if next_of
                    else near
                )
                type = self.stored_type(operand)
                lines.append(f"prefetch_{type}({self.address(operand)}, {ahead});")
        return lines
