"""Which tuned CPU schedule suits a nest of loops. The first question is where the lanes can go."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from minifuser.codegen.loops import Loop, LoopNest
from minifuser.codegen.rounds import must_keep_order
from minifuser.codegen.schedule import LANES, Scheduled, Variant
from minifuser.codegen.statements import Symbols
from minifuser.codegen.tuned.bands import band_count, schedule_bands
from minifuser.codegen.tuned.flat import (
    FlatVectors,
    can_flatten,
    row_length,
    schedule_flat,
)
from minifuser.codegen.tuned.parts import parts_wanted, split_rows
from minifuser.codegen.tuned.rows import schedule_row_parts, schedule_rows, schedule_short_rows
from minifuser.codegen.tuned.runs import schedule_runs
from minifuser.codegen.tuned.tiles import crosswise, schedule_tiles, tile_side
from minifuser.codegen.tuned.vectors import SHORT, FullVectors
from minifuser.loops.sections import Section
from minifuser.passes.options import Target

# Rows are split until there are this many tasks. It does not follow the number of cores, so that
# a sum comes out the same on every CPU.
ENOUGH_TASKS = 32
SHORTEST_PART = 1 << 14  # Elements, beside which the extra launches cost little.
FEWEST_STEPS = 256  # Down a part of a band, since each part must also gather all the others.

Choice = tuple[Scheduled, Variant] | None


def tuned_for_cpu(
    symbols: Symbols, section: Section, nest: LoopNest, target: Target, in_place: bool
) -> Choice:
    choose = _reducing if section.reductions else _elementwise
    return choose(symbols, section, nest, target, in_place)


def _innermost_long(loops: Sequence[Loop]) -> Loop | None:
    return next((loop for loop in reversed(loops) if loop.size >= LANES), None)


def _elementwise(
    symbols: Symbols, section: Section, nest: LoopNest, target: Target, in_place: bool
) -> Choice:
    # Loads can be turned round in a tile, and stores cannot. So the stores have their way.
    stored = [loop for loop in nest.kept if loop.strides[section.stores[0]] == 1]
    along = _innermost_long(stored) or _innermost_long(nest.kept)
    if along is None:
        return None

    length = row_length(nest, along)
    if length > 1 and can_flatten(section, nest, along):
        flat = FlatVectors(symbols, section, nest, along, target, in_place)
        reason = f"Rows of {length} would leave lanes idle, so each vector spans several."
        return schedule_flat(flat), Variant("flat rows", reason + _streaming(flat))

    body = FullVectors(symbols, section, nest, along, target, in_place)
    if turned := crosswise(section, nest, along):
        across, loads = turned
        if side := tile_side(loads, target.local_memory_bytes):
            reason = f"{loads[0]} lies the other way round in memory from the result."
            return schedule_tiles(body, across, loads, side), Variant("tiles", reason)
    reason = f"A loop of {along.size:,} steps fills every vector."
    return schedule_runs(body), Variant("runs", reason + _streaming(body))


def _streaming(body: FullVectors) -> str:
    return " The arrays are too large for the cache, so stores go past it." * bool(body.streamed)


def _reducing(
    symbols: Symbols, section: Section, nest: LoopNest, target: Target, in_place: bool
) -> Choice:
    row, column = _innermost_long(nest.reduced), _innermost_long(nest.kept)
    if nest.row_size <= SHORT and column:
        body = FullVectors(symbols, section, nest, column, target, in_place)
        reason = f"Rows of {nest.row_size} are too short to share among {LANES} lanes."
        return schedule_short_rows(body), Variant("short rows", reason)

    if row and nest.reduces_innermost and not must_keep_order(section.reductions):
        nest = replace(nest, reduced=(*(loop for loop in nest.reduced if loop is not row), row))
        body = FullVectors(symbols, section, nest, row, target, in_place)
        rows = nest.kept_size
        if (count := parts_wanted(body, rows, ENOUGH_TASKS, SHORTEST_PART)) > 1:
            scheduled = schedule_row_parts(body, split_rows(body, count, rows, rows))
            return scheduled, Variant("rows in parts", _too_few(rows, count))
        reason = f"The {nest.row_size:,} elements of a row are neighbours in memory."
        return schedule_rows(body), Variant("rows", reason + _streaming(body))

    along = column if column and nest.reduces_innermost else nest.kept[-1]
    body = FullVectors(symbols, section, nest, along, target, in_place)
    bands = band_count(body)
    count = parts_wanted(body, bands, ENOUGH_TASKS, max(SHORTEST_PART // along.size, FEWEST_STEPS))
    reason = "Neighbours in memory belong to different rows."
    if nest.reduces_innermost:
        reason = "The lanes cannot share a row, which is in short pieces or is a float product."
    if count > 1:
        return schedule_bands(body, count), Variant(
            "bands in parts", f"{reason} {_too_few(bands, count)}"
        )
    return schedule_bands(body, 1), Variant("bands", reason)


def _too_few(tasks: int, parts: int) -> str:
    return f"Whole rows would give work to only {tasks} of the cores, so each is cut in {parts}."
