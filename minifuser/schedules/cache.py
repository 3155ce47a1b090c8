"""Steps that make the most of a CPU's caches. A loop over large arrays mostly waits for memory."""

from __future__ import annotations

from minifuser.loops.axes import LANES
from minifuser.loops.buffers import register_bytes
from minifuser.loops.nest import Nest
from minifuser.loops.operations import Access
from minifuser.loops.transformations import as_one_step, bound, cache, prefetch, stream
from minifuser.ops.elementwise import DIVISION
from minifuser.ops.table import lookup

WORTH_CACHING = DIVISION  # A store and a load cost about as much as this many additions.
PRODUCT_COST = 10_000  # More than any elementwise work.
STREAM_ALIGNMENT = 16  # Bytes. A row that starts elsewhere cannot be streamed.
CACHE_LINE = 64  # Bytes. Nor can a vector that is shorter.


def cache_expensive_values(nest: Nest) -> Nest:
    values, (row, *others) = expensive_values(nest, WORTH_CACHING), nest.reduced
    if not values or others:
        return nest
    bytes = min(nest.target.tuning.cached_bytes, nest.target.local_memory_bytes)
    room = bytes // sum(register_bytes(nest.by_name[name].dtype) for name in values)
    # If the lanes do not share a row, each has one of its own.
    room = room // LANES * (LANES if nest.axis(row).role == "lanes" else 1)
    if nest.size(row) > room:
        return nest
    cached = nest if nest.axis(row).dimension.most else bound(nest, row, room)
    for name in values:
        cached = cache(cached, name)
    ops = " and ".join(dict.fromkeys(nest.by_name[name].kind for name in values))
    why = (
        f"A later pass over the row would do each {ops} again. It is cheaper to keep the results, "
        f"since a row of up to {room:,} of them fits in the cache."
    )
    return as_one_step(nest, cached, "cache", why)


def expensive_values(nest: Nest, least_cost: int) -> list[str]:
    """Those that a later pass would have to work hard for again."""
    varying = {name for name, along in nest.varies_along.items() if along & set(nest.reduced)}
    lanes = [axis.name for axis in nest.bound_to("lanes")]
    cost: dict[str, int] = {}
    for each in nest.operations:
        if load := nest.load_of.get(each.name):  # Lanes that lie apart are loaded one by one.
            cost[each.name] = WORTH_CACHING * any(load.stride(x) not in (0, 1) for x in lanes)
        elif each.contracts:
            cost[each.name] = PRODUCT_COST
        else:
            behind = max((cost[name] for name in each.inputs if name in varying), default=0)
            cost[each.name] = behind + lookup(each.kind).cost

    computed: set[str] = set()
    expensive: dict[str, None] = {}
    for work in nest.passes:
        needed = set(work.wanted)
        for each in reversed(nest.operations):
            if each.name not in needed or each.name not in varying:
                continue
            if each.name in computed and cost[each.name] >= least_cost:
                expensive[each.name] = None
            else:
                computed.add(each.name)
                needed.update(each.inputs)
    return list(expensive)


def stream_large_outputs(nest: Nest) -> Nest:
    """In place there is nothing to gain, because each line is read anyway."""
    lanes = [axis.name for axis in nest.bound_to("lanes")]
    has_long_rows = nest.size(*lanes) >= nest.target.tuning.stream_from_row
    may_stream = nest.target.has_cache_hints and has_long_rows and not nest.is_in_place
    if not may_stream or not _waits_for_memory(nest):
        return nest
    streamed = nest
    for store in filter(nest.lies_flat, nest.stores):
        itemsize = nest.by_name[store.value].dtype.itemsize
        rows = (nest.stride(store, name) for name in store.dimensions if name not in lanes)
        is_aligned = all(stride * itemsize % STREAM_ALIGNMENT == 0 for stride in rows)
        if is_aligned and LANES * itemsize >= CACHE_LINE:
            streamed = stream(streamed, store.name)
    why = (
        "The arrays are too large for the cache. A store would first read the line that it "
        "replaces, but a streaming store goes straight to memory."
    )
    return as_one_step(nest, streamed, "stream", why)


def _waits_for_memory(nest: Nest) -> bool:
    """Its arrays do not fit in the cache, and it has too little arithmetic to hide the wait."""
    target, tuning = nest.target, nest.target.tuning
    bytes = sum(_bytes(nest, access) for access in (*nest.loads, *nest.stores) if access.array)
    cached = min(tuning.stream_from_bytes, target.cache_bytes or tuning.stream_from_bytes)
    additions = sum(
        lookup(each.kind).cost * nest.size(*nest.varies_along[each.name])
        for each in nest.operations
        if each.inputs
    )
    hidden = tuning.stream_additions_per_byte * target.vector_bytes / 32
    return bytes >= cached and additions <= hidden * bytes


def _bytes(nest: Nest, access: Access) -> int:
    return nest.size(*access.dimensions) * nest.by_name[access.value].dtype.itemsize


def prefetch_ahead(nest: Nest) -> Nest:
    """Along the lanes."""
    along, *short = (axis.name for axis in nest.bound_to("lanes"))
    fetched, accesses = nest, _read_once(nest)
    for access in accesses:
        step_bytes = nest.by_name[access.value].dtype.itemsize * nest.size(*short)
        share = nest.target.tuning.prefetch_bytes // len(accesses)
        fetched = prefetch(fetched, access.name, along, max(share // step_bytes, 1))
    why = "Ask for the elements a little further on, so that memory works while the core computes."
    return as_one_step(nest, fetched, "prefetch", why)


def prefetch_later_row(nest: Nest) -> Nest:
    """For several passes. The distance is in the source, so it has only two values."""
    fetched, down, tuning = nest, nest.kept[-1], nest.target.tuning
    is_short = nest.size(*nest.reduced) <= tuning.sum_block * LANES
    rows = tuning.prefetch_short_rows if is_short else 1
    for access in (each for each in _read_once(nest) if down in each.dimensions):
        fetched = prefetch(fetched, access.name, down, rows, in_pass=1)
    why = "Only the first pass over a row waits for memory. Ask for a later row in the second."
    return as_one_step(nest, fetched, "prefetch", why)


def prefetch_rows(nest: Nest, axis: str, rows: int, level: int = 1) -> Nest:
    """The same place, some steps further along an axis other than that of the lanes.

    A first-level cache has room for only 8 or so lines that lie a multiple of 4 kB apart. A loop
    that reads several rows at once may fill that, and then needs the next ones in the second.
    """
    fetched = nest
    for access in (each for each in _read_once(nest) if axis in each.dimensions):
        fetched = prefetch(fetched, access.name, axis, rows, level=level)
    why = "The hardware cannot guess the jump to a later row, so ask for that row in good time."
    return as_one_step(nest, fetched, "prefetch", why)


def prefetch_tiles(nest: Nest, across: str, along: str) -> Nest:
    """The rows of a staged array follow one another `along`, and those of the others `across`."""
    rows = nest.target.tuning.prefetch_tile_rows
    fetched = prefetch_rows(nest, across, rows)
    for stage in nest.staged if _prefetches(nest) else ():
        fetched = prefetch(fetched, nest.load_of[stage.value].name, along, rows)
    why = "The hardware cannot guess the jump to a tile's next row, so ask for it in good time."
    return as_one_step(nest, fetched, "prefetch", why)


def _prefetches(nest: Nest) -> bool:
    return nest.target.has_cache_hints and nest.target.tuning.prefetch_bytes > 0


def _read_once(nest: Nest) -> list[Access]:
    """What is read or written in order, and only once. An array that is broadcast stays cached."""
    if not _prefetches(nest):
        return []
    long = {name for name in (*nest.kept, *nest.reduced) if nest.size(name) > 1}
    is_full = nest.bound_to("lanes")[0].fixed_length == LANES
    return [
        access
        for access in (*nest.loads, *nest.stores)
        if access.array and access not in nest.streamed and long.issubset(access.dimensions)
        if is_full and nest.lies_flat(access)
    ]
