"""Write an output that is too large for the cache straight to memory, on a CPU.

An ordinary store first reads the line that it is about to replace. A *streaming* store does not, so
`a + b` moves three arrays and not four. It has a trap. If a load soon follows it at the same place
in another page, the processor takes the two for one address, and the loop runs ten times slower.
Holding each vector back by one step avoids the nearest cases, which are those of arrays that were
allocated one after another. For the rest, the kernel looks at the addresses, and stores plainly.
"""

from __future__ import annotations

import math

from minifuser.codegen.loops import Operand, dtype_of
from minifuser.codegen.spelling import memory_type
from minifuser.codegen.tuned.vectors import FullVectors
from minifuser.loops.sections import Store

# With less data than this, the outputs may stay in the cache for whoever reads them next.
STREAM_FROM_BYTES = 32 << 20
# A streamed line that is only partly filled is slow, and each end of a run may leave one.
STREAM_FROM_RUN = 512
ALIGNMENT = 16  # Bytes. A run that starts elsewhere cannot be streamed.


def stores_to_stream(body: FullVectors) -> list[Store]:
    """In place there is nothing to gain, because each line is read anyway."""
    section, inner = body.section, (body.along, *body.short_loops)
    values = (*section.loads, *(store.value for store in section.stores))
    is_large = sum(value.type.nbytes for value in values) >= STREAM_FROM_BYTES
    is_long = math.prod(loop.size for loop in inner) >= STREAM_FROM_RUN
    if body.in_place or not (is_large and is_long and body.target.has_cache_hints):
        return []

    def is_aligned(store: Store) -> bool:
        steps = (loop.strides[store] for loop in body.index if loop not in inner)
        return all(step * dtype_of(store).itemsize % ALIGNMENT == 0 for step in steps)

    return [store for store in section.stores if body.is_contiguous(store) and is_aligned(store)]


def look_for_traps(body: FullVectors) -> list[str]:
    """Before each run: whether each output is clear of the inputs that move in step with it."""

    def start(operand: Operand) -> str:
        inner = (body.along, *body.short_loops, *body.nest.reduced)
        return f"(size_t)({body.array(operand)} + {body.position(operand, without=inner)})"

    lines = []
    for store in body.streamed:
        name, is_clear = f"{body.label(store)}_may_stream", f"is_clear_{body.stored_type(store)}"
        lines.append(f"bool {name} = true;")
        for value in body.section.loads:
            if body.is_contiguous(value) and dtype_of(value).itemsize == dtype_of(store).itemsize:
                lines.append(f"{name} &= {is_clear}({start(store)}, {start(value)});")
    return lines


def with_streams(body: FullVectors, lines: list[str]) -> list[str]:
    """Declare the vectors that are held back, and write the last ones out."""
    before, after = [], []
    for store in body.streamed:
        type, name = body.stored_type(store), f"{body.label(store)}_held"
        before += [f"{type} {name};", f"__global {memory_type(dtype_of(store))} *{name}_for = 0;"]
        after.append(f"end_stream_{type}({name}, {name}_for);")
    return [*before, *lines, *after]
