"""Elementwise work on a CPU where some operands lie the other way round, as in `a + b.T`.

Going along a row of `a` takes one element from each row of `b`, and so one from each cache line.
By the time that the next element of a line is wanted, the line is gone. So a work item takes a
tile. It copies its part of `b` to local memory, along `b`'s own rows, and picks from there.
"""

from __future__ import annotations

from collections.abc import Sequence

from minifuser.codegen.loops import Loop, LoopNest
from minifuser.codegen.schedule import LANES, Scheduled, ceiling_divide
from minifuser.codegen.spelling import memory_type
from minifuser.codegen.template import CodeTemplate
from minifuser.codegen.tuned.blocks import divide, even_length
from minifuser.codegen.tuned.vectors import SHORT, FullVectors
from minifuser.ir import Value
from minifuser.loops.sections import Section

# The first side that fits in local memory. Memory is fastest in stretches of many lines.
SIDES = (128, 64, 32, 16)
ROWS_AHEAD = 4  # To copy this many rows of a tile takes about as long as memory needs to answer.

_COPY = CodeTemplate("""\
for (long $along = start_$along; $along < stop_$along; $along++) {
    for (long cursor = start_$across; cursor < stop_$across; cursor += $lanes) {
        const long $across = min(cursor, $size - $lanes);
        $copies
    }
}""")


def crosswise(section: Section, nest: LoopNest, along: Loop) -> tuple[Loop, list[Value]] | None:
    """Another loop, and the loads that have their neighbours along that one and not `along`."""
    far = [value for value in section.loads if abs(along.strides[value]) > SHORT]
    for loop in nest.kept:
        if loop.size >= LANES and (loads := [value for value in far if loop.strides[value] == 1]):
            return loop, loads
    return None


def tile_side(loads: Sequence[Value], local_bytes: int) -> int | None:
    """A tile has room for one more vector each way, as the last block may be that much longer."""
    element_bytes = sum(value.type.dtype.itemsize for value in loads)
    return next(
        (side for side in SIDES if (side + LANES) ** 2 * element_bytes <= local_bytes), None
    )


def schedule_tiles(body: FullVectors, across: Loop, loads: list[Value], side: int) -> Scheduled:
    section, along, pitch = body.section, body.along, side + LANES
    outer = [loop for loop in body.nest.kept if loop not in (across, along)]
    lengths = {
        each: even_length(body, each, ceiling_divide(each.size, side)) for each in (across, along)
    }
    blocks = divide(body, dict.fromkeys(outer, 1) | lengths)

    i, j = body.index[along], body.index[across]
    # A copy at the far edge may step back before the tile's start, so a row of it has a margin.
    place = f"({i} - start_{i}) * {pitch} + {j} - first_{j}"
    copies, local_memory = [], []
    for value in loads:
        tile = f"{body.label(value)}_tile_{side}"
        local_memory.append(f"__local {memory_type(value.type.dtype)} {tile}[{pitch * pitch}];")
        copies.append(
            f"vstore{LANES}(vload{LANES}(0, {body.address(value)}), 0, {tile} + {place});"
        )
        if body.target.has_cache_hints:  # The hardware cannot guess the jump to the next row.
            ahead = f"{ROWS_AHEAD} * {body.stride(value, along)}"
            copies.append(f"prefetch_{body.stored_type(value)}({body.address(value)}, {ahead});")
        body.staged[value] = f"gather_tile_{body.stored_type(value)}({tile} + {place}, {pitch})"
    copy = _COPY.format(along=i, across=j, size=body.size(across), lanes=str(LANES), copies=copies)
    first = f"const long first_{j} = min(start_{j}, {body.size(across)} - {LANES});"

    known: set[Value] = set()
    hoisted = body.hoist(body.values, known, out_of=[along])
    statements = body.define(body.values, known) + body.stores(section.stores)
    statements += body.prefetches([*section.loads, *section.stores], across, ROWS_AHEAD)
    rows = body.inside([across], hoisted + body.inside([along], statements))
    lines = [*blocks.lines, first, *body.inside(outer, [copy, *rows])]
    summary = (
        f"Each work item takes a tile of about {side} by {side}, and turns it in local memory."
    )
    return Scheduled(summary, lines, blocks.count, local_memory=tuple(local_memory))
