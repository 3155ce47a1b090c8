"""OpenCL for prefetches and streaming stores. A device that has neither gets plain code.

An ordinary store first reads the cache line that it is about to replace. A *streaming* store does
not, so `a + b` moves three arrays and not four.

That pays only if a whole line is written at once. A line that is written in two halves can take
several times as long as a plain store. NumPy aligns its arrays only to 16 bytes, so a line usually
lies across two vectors. The kernel holds both back, and streams the line in pieces of 16 bytes:

    vectors     | a a a a | b b b b | c c c c |
    lines     |   a a a | a b b b | b c c c | c        when c is ready, "a b b b" is streamed

If a load soon follows a streaming store at the same place in another 4 kB page, the processor may
take the two for one address, and the loop runs ten times slower. This is called 4K aliasing. The
delay avoids the nearest cases, which are those of arrays that were allocated one after another. For
the rest, the kernel looks at the addresses before each row, and may store plainly.
"""

from __future__ import annotations

from minifuser.codegen.context import Context, Line
from minifuser.codegen.indices import position, vector_address
from minifuser.loops.operations import Access
from minifuser.loops.tree import CheckStream, Fetch


def prefetch_lines(context: Context, fetch: Fetch) -> list[Line]:
    if not context.nest.target.has_cache_hints:
        return []
    access = fetch.access
    stride = context.number(access.stride(fetch.dimension))
    ahead = " * ".join(each for each in (str(fetch.distance), stride) if each != "1") or "1"
    is_flat = context.short_axes and context.nest.lies_flat(access)
    at = vector_address(context, access) if is_flat else _address(context, access, None)
    helper = "prefetch" if fetch.level == 1 else "prefetch_to_level_2"
    return [Line(context.call(helper, context.stored_type(access), at, ahead) + ";")]


def streaming_lines(context: Context, body: list[Line]) -> list[Line]:
    """Declare the vectors that are held back, and write the last ones out."""
    before, after = [], []
    for store in context.streamed:
        type, held = context.stored_type(store), f"{store.name}_held"
        before += [
            Line(f"{type} {held}[2] = {{0}};"),
            Line(f"__global {context.element_type(store)} *{held}_end = 0;"),
            Line(f"int {held}_count = 0;"),
            Line(f"bool {store.name}_may_stream = true;"),
        ]
        after.append(
            Line(context.call("end_stream", type, held, f"{held}_end", f"{held}_count") + ";")
        )
    return [*before, *body, *after]


def stream_store(context: Context, store: Access, vector: str, address: str) -> str:
    held = f"{store.name}_held"
    state = held, f"&{held}_end", f"&{held}_count", f"{store.name}_may_stream"
    return context.call("stream", context.stored_type(store), vector, address, *state) + ";"


def check_lines(context: Context, check: CheckStream) -> list[Line]:
    """The output must be clear of each input that moves in step with it."""
    nest, store = context.nest, check.store
    sizes = {each.name: each.dtype.itemsize for each in nest.operations}
    lines: list[Line] = []
    for load in nest.loads if context.streamed else ():
        if load.array and nest.lies_flat(load) and sizes[load.value] == sizes[store.value]:
            starts = (f"(size_t)({_address(context, x, check.dimensions)})" for x in (store, load))
            test = context.call("is_clear", context.stored_type(store), *starts)
            lines.append(Line(f"{store.name}_may_stream {'&=' if lines else '='} {test};"))
    return lines


def _address(context: Context, access: Access, along: frozenset[str] | None) -> str:
    return f"{access.array} + {position(context, access, along)}"
