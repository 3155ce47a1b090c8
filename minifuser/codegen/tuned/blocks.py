"""Cut a nest of loops into blocks, one for each work item.

The lengths of a block are arguments, like the sizes. So one kernel takes a piece of a long row,
or many short rows together, whichever the shape calls for.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from minifuser.codegen.loops import Loop
from minifuser.codegen.schedule import LANES, ceiling_divide
from minifuser.codegen.statements import Body
from minifuser.codegen.template import CodeTemplate

# Elements in a block: some microseconds of work, beside which starting a work item costs little.
BLOCK_ELEMENTS = 1 << 14

_BOUNDS = CodeTemplate("""\
const long start_$i = $block * $length;
const long stop_$i = $block == $count - 1 ? $size : start_$i + $length;""")


@dataclass(frozen=True)
class Blocks:
    lines: list[str]  # They work out this block's bounds.
    count: int


def block_lengths(body: Body, loops: Sequence[Loop], elements_inside: int = 1) -> dict[Loop, int]:
    """Fill a block from the innermost loop outwards, so that it is one stretch of memory."""
    lengths, room = {}, BLOCK_ELEMENTS // elements_inside
    for loop in reversed(loops):
        lengths[loop] = even_length(body, loop, ceiling_divide(loop.size, max(room, 1)))
        room //= lengths[loop]
    return {loop: lengths[loop] for loop in loops}


def even_length(body: Body, loop: Loop, pieces: int) -> int:
    """Along the lanes, it is a whole number of vectors."""
    unit = body.lanes if loop is body.along else 1
    return ceiling_divide(loop.size, pieces * unit) * unit


def block_count(body: Body, loop: Loop, length: int) -> int:
    """A rest that would not fill a vector goes to the block before it."""
    least = LANES if loop is body.along and body.lanes > 1 else 1
    return max(ceiling_divide(loop.size - least + 1, length), 1)


def divide(body: Body, lengths: dict[Loop, int], counter: str = "task") -> Blocks:
    """From here on, the body's loops run over one block only."""
    lines: list[str] = []
    counts, outermost = [], next(iter(lengths))
    for loop, length in reversed(lengths.items()):
        index = body.index[loop]
        counts.append(block_count(body, loop, length))
        count, block = body.number(f"blocks_{index}", counts[-1]), f"block_{index}"
        wrapped = counter if loop is outermost else f"{counter} % {count}"
        length_name = body.number(f"length_{index}", length)
        bounds = _BOUNDS.format(
            i=index, block=block, count=count, length=length_name, size=body.size(loop)
        )
        lines[:0] = [f"const long {block} = {wrapped};", bounds]
        body.bounds[loop] = (f"start_{index}", f"stop_{index}")
        counter += f" / {count}"
    return Blocks(lines, math.prod(counts))
