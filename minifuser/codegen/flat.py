"""OpenCL for lanes that span several short rows, as in `(image - mean) * weight`.

Three colours would fill 3 lanes of 16. But 16 pixels are exactly 3 vectors, which `v` counts, so
the lanes run straight on through the rows. An operand that is broadcast is first spread to match:

    image     r g b r g b r g b r g b r g b r | g b r g ...     as it lies in memory
    mean      0 1 2 0 1 2 0 1 2 0 1 2 0 1 2 0 | 1 2 0 1 ...     the same for all rows: made once
    weight    0 0 0 1 1 1 2 2 2 3 3 3 4 4 4 5 | 5 5 6 6 ...     one a row: a load and 3 shuffles
"""

from __future__ import annotations

import math

from minifuser.codegen.context import Context, Line, braced
from minifuser.codegen.indices import first_row, for_loop, position
from minifuser.loops.axes import LANES
from minifuser.loops.operations import Access


def each_vector(context: Context, body: list[Line]) -> list[Line]:
    return for_loop("v", "0", str(_row_length(context)), "1", body)


def done_lanes(context: Context) -> str:
    """How many lanes of this vector the step before has stored, if it has done `done` rows."""
    return f"done * {_row_length(context)} - v * {LANES}" if context.short_axes else "done"


def spread_lines(context: Context, load: Access) -> list[Line]:
    name, length = f"{load.name}_spread", _row_length(context)
    rows = context.nest.bound_to("lanes")[0]
    stride, type = context.number(load.stride(rows.name)), context.stored_type(load)
    if _is_one_for_each_row(context, load):
        lanes = "".join(f"{row:x}" * length for row in range(LANES))
        shuffles = (f"{name}_rows.s{lanes[at : at + LANES]}," for at in range(0, len(lanes), LANES))
        vector = context.call("gather", type, first_row(context, load), stride, LANES)
        *table, _ = braced(f"const {type} {name}[] =", map(Line, shuffles))
        return [Line(f"const {type} {name}_rows = {vector};", load.value), *table, Line("};")]

    element = position(context, load) + f" + row * {stride}" * (stride != "0")
    copy = [Line(f"{name}[{name}_count++] = {load.array}[{element}];", load.value)]
    for axis in reversed(context.short_axes):
        copy = for_loop(axis.name, "0", str(axis.fixed_length), "1", copy)
    return [
        Line(f"{context.element_type(load)} {name}[{LANES * length}];", load.value),
        Line(f"int {name}_count = 0;"),
        *for_loop("row", "0", str(LANES), "1", copy),
    ]


def spread_vector(context: Context, load: Access) -> str:
    name = f"{load.name}_spread"
    return f"{name}[v]" if _is_one_for_each_row(context, load) else f"vload{LANES}(v, {name})"


def _is_one_for_each_row(context: Context, load: Access) -> bool:
    return not any(load.stride(axis.name) for axis in context.short_axes)


def _row_length(context: Context) -> int:
    return math.prod(axis.fixed_length or 1 for axis in context.short_axes)
