"""Elementwise work on a CPU where the inner axis is short, as in `(image - mean) / deviation`.

Three colours would fill 3 lanes of 16. But 16 pixels are exactly 3 vectors, so the lanes run
straight on through the rows. An operand that is broadcast is first spread out to match:

    image     r g b r g b r g b r g b r g b r | g b r g ...     as it lies in memory
    mean      0 1 2 0 1 2 0 1 2 0 1 2 0 1 2 0 | 1 2 0 1 ...     the same for all rows: made once
    weight    0 0 0 1 1 1 2 2 2 3 3 3 4 4 4 5 | 5 5 6 6 ...     one a row: a load and 3 shuffles
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from minifuser.codegen.loops import Loop, LoopNest, Operand
from minifuser.codegen.schedule import LANES, Scheduled
from minifuser.codegen.spelling import memory_type
from minifuser.codegen.statements import LOOP
from minifuser.codegen.tuned.blocks import block_lengths, divide
from minifuser.codegen.tuned.streams import look_for_traps, stores_to_stream, with_streams
from minifuser.codegen.tuned.vectors import FullVectors
from minifuser.ir import Value
from minifuser.loops.sections import Section

LONGEST_ROW = 64  # A spread operand takes this many vectors.


def short_loops(nest: LoopNest, along: Loop) -> tuple[Loop, ...]:
    return nest.kept[nest.kept.index(along) + 1 :]


def row_length(nest: LoopNest, along: Loop) -> int:
    return math.prod(loop.size for loop in short_loops(nest, along))


def can_flatten(section: Section, nest: LoopNest, along: Loop) -> bool:
    loops = (along, *short_loops(nest, along))
    return (
        row_length(nest, along) <= LONGEST_ROW
        and all(_lies_flat(store, loops) for store in section.stores)
        and all(node.kind != "iota" for node in section.nodes)
    )


def _lies_flat(operand: Operand, loops: Sequence[Loop]) -> bool:
    sizes = [loop.size for loop in loops]
    return all(loop.strides[operand] == math.prod(sizes[at + 1 :]) for at, loop in enumerate(loops))


class FlatVectors(FullVectors):
    """Each step along the long loop takes 16 rows, and `v` counts the vectors that they make."""

    def is_contiguous(self, operand: Operand) -> bool:
        return _lies_flat(operand, (self.along, *short_loops(self.nest, self.along)))

    def address(self, operand: Operand) -> str:
        return f"{self.first_of_rows(operand)} + v * {LANES}"

    def first_of_rows(self, operand: Operand) -> str:
        return f"{self.array(operand)} + {self.position(operand, without=self.short_loops)}"


def schedule_flat(body: FlatVectors) -> Scheduled:
    section, nest, along = body.section, body.nest, body.along
    short, length = short_loops(nest, along), row_length(nest, along)
    outer = nest.kept[: nest.kept.index(along)]
    body.short_loops.update(short)
    body.streamed = stores_to_stream(body)
    body.done = f"done * {length} - v * {LANES}"
    body.varying_loads = [
        value for value in section.loads if value in body.varying([along, *short])
    ]
    blocks = divide(body, block_lengths(body, [*outer, along], length))

    known: set[Value] = set()
    once = body.hoist(body.values, known, out_of=[along, *short]) + look_for_traps(body)
    each_step: list[str] = []
    for value in body.varying_loads:
        if not body.is_contiguous(value):
            (each_step if along.strides[value] else once).extend(_spread(body, value, short))
    statements = body.define(body.values, known) + body.stores(section.stores)
    statements += body.prefetches([*section.loads, *section.stores])
    vectors = LOOP.format(index="v", start="0", stop=str(length), step="++", body=statements)
    loops = body.inside(outer, once + body.inside([along], [*each_step, vectors]))
    summary = f"Each work item takes a block of short rows. {LANES} rows make {length} vectors."
    return Scheduled(summary, blocks.lines + with_streams(body, loops), blocks.count)


def _spread(body: FlatVectors, value: Value, short: Sequence[Loop]) -> list[str]:
    """Lay out 16 rows of an operand as the flat ones lie."""
    name, along, length = (
        f"{body.label(value)}_spread",
        body.along,
        row_length(body.nest, body.along),
    )
    type, stride = body.stored_type(value), body.stride(value, along)
    if not any(loop.strides[value] for loop in short):
        rows = "".join(f"{row:x}" * length for row in range(LANES))
        shuffles = [f"{name}_rows.s{rows[at : at + LANES]}," for at in range(0, len(rows), LANES)]
        body.staged[value] = f"{name}[v]"
        first = body.first_of_rows(value)
        return [
            f"const {type} {name}_rows = gather_{type}({first}, {stride}, {LANES});",
            "\n    ".join([f"const {type} {name}[] = {{", *shuffles]) + "\n};",
        ]
    body.staged[value] = f"vload{LANES}(v, {name})"
    element = body.position(value) + f" + row * {stride}" * (stride != "0")
    copy = body.inside(short, [f"{name}[{name}_count++] = {body.array(value)}[{element}];"])
    return [
        f"{memory_type(value.type.dtype)} {name}[{LANES * length}];",
        f"int {name}_count = 0;",
        LOOP.format(index="row", start="0", stop=str(LANES), step="++", body=copy),
    ]
