"""Elementwise work on a GPU where some operands lie the other way round, as in `a + b.T`.

Neighbouring work items cannot be neighbours in both `a` and `b`. So a work group reads a square
tile of `b` along `b`'s own rows into local memory, waits, and reads it back down the columns.
"""

from __future__ import annotations

import math

from minifuser.codegen.loops import Loop
from minifuser.codegen.schedule import Scheduled, ceiling_divide
from minifuser.codegen.spelling import memory_type
from minifuser.codegen.statements import Body
from minifuser.codegen.template import CodeTemplate
from minifuser.ir import Value

SIDE = 32  # One warp reads one row of a tile.
PITCH = SIDE + 1  # So that a column of the tile is spread over all the banks of local memory.

_OVER_TILE = CodeTemplate("""\
for (int place = get_local_id(0); place < $side * $side; place += $group_size) {
    const int ${fast}_in_tile = place % $side, ${slow}_in_tile = place / $side;
    const long $fast = ${fast}_tile + ${fast}_in_tile, $slow = ${slow}_tile + ${slow}_in_tile;
    if ($fast < size_$fast && $slow < size_$slow) {
        $statements
    }
}""")


class TiledBody(Body):
    tiles: dict[Value, str]

    def read_element(self, value: Value) -> str:
        return self.tiles.get(value) or super().read_element(value)


def tile_bytes(loads: list[Value]) -> int:
    return SIDE * PITCH * sum(value.type.dtype.itemsize for value in loads)


def schedule_gpu_tiles(body: TiledBody, across: Loop, loads: list[Value], size: int) -> Scheduled:
    i, j = body.index[body.along], body.index[across]
    lines, counter, tasks = [], "task", 1
    for loop in (body.along, across):
        index, count = body.index[loop], ceiling_divide(loop.size, SIDE)
        tiles = body.number(f"tiles_{index}", count)
        lines.append(f"const long {index}_tile = {counter} % {tiles} * {SIDE};")
        body.size(loop)
        counter, tasks = f"{counter} / {tiles}", tasks * count
    outer = [loop for loop in body.nest.kept if loop not in (across, body.along)]
    lines += body.unpack(counter, outer)

    names = {value: f"{body.label(value)}_tile" for value in loads}
    body.tiles = {value: f"{name}[{i}_in_tile][{j}_in_tile]" for value, name in names.items()}
    copies = [f"{body.tiles[value]} = {Body.read_element(body, value)};" for value in loads]
    statements = body.define(body.values, set()) + body.stores(body.section.stores)
    sizes = {"side": str(SIDE), "group_size": str(size)}
    lines += [
        _OVER_TILE.format(fast=j, slow=i, statements=copies, **sizes),
        "barrier(CLK_LOCAL_MEM_FENCE);",
        _OVER_TILE.format(fast=i, slow=j, statements=statements, **sizes),
    ]
    local_memory = tuple(
        f"__local {memory_type(value.type.dtype)} {name}[{SIDE}][{PITCH}];"
        for value, name in names.items()
    )
    summary = f"Each work group takes a tile of {SIDE} by {SIDE}, and turns it in local memory."
    tasks *= math.prod(loop.size for loop in outer)
    return Scheduled(summary, lines, tasks, size, local_memory)
