"""Which tuned GPU schedule suits a nest of loops. The aim is to keep every work item busy."""

from __future__ import annotations

from minifuser.codegen.gpu import group_per_row, group_size_for, item_per_row, work_group
from minifuser.codegen.loops import LoopNest
from minifuser.codegen.rounds import Team, must_keep_order
from minifuser.codegen.schedule import Scheduled, Variant, ceiling_divide
from minifuser.codegen.statements import Body, Symbols
from minifuser.codegen.tuned.gpu_tiles import TiledBody, schedule_gpu_tiles, tile_bytes
from minifuser.codegen.tuned.parts import parts_wanted, split_rows
from minifuser.codegen.tuned.tiles import crosswise
from minifuser.loops.sections import Section
from minifuser.passes.options import Target

WARP = 32  # Work items that run in step. With fewer busy, the hardware idles.
ENOUGH_GROUPS = 1024  # Several for each of a large GPU's hundred or so compute units.
SHORTEST_PART = 32  # Elements for each work item, beside which gathering the parts costs little.

Choice = tuple[Scheduled, Variant] | None


def tuned_for_gpu(
    symbols: Symbols, section: Section, nest: LoopNest, target: Target, in_place: bool
) -> Choice:
    choose = _reducing if section.reductions else _elementwise
    return choose(symbols, section, nest, target)


def _elementwise(symbols: Symbols, section: Section, nest: LoopNest, target: Target) -> Choice:
    stored = [loop for loop in nest.kept if loop.strides[section.stores[0]] == 1]
    along = stored[0] if stored else nest.kept[-1]
    turned = crosswise(section, nest, along) if along.size >= WARP // 2 else None
    if not turned or tile_bytes(turned[1]) > target.local_memory_bytes:
        return None
    body = TiledBody(symbols, section, nest, along, lanes=1)
    reason = f"{turned[1][0]} lies the other way round in memory from the result."
    return schedule_gpu_tiles(body, *turned, group_size_for(target)), Variant("tiles", reason)


def _reducing(symbols: Symbols, section: Section, nest: LoopNest, target: Target) -> Choice:
    size, rows = group_size_for(target), nest.kept_size
    if must_keep_order(section.reductions):
        return None
    if nest.reduces_innermost and nest.row_size < WARP:
        body = Body(symbols, section, nest, nest.kept[-1], lanes=1)
        reason = f"Rows of {nest.row_size} would leave most of a work group idle."
        return item_per_row(body, Team(), size), Variant("short rows", reason)

    if nest.reduces_innermost or rows < WARP:
        body = Body(symbols, section, nest, nest.reduced[-1], lanes=1)
        if (count := parts_wanted(body, rows, ENOUGH_GROUPS, SHORTEST_PART * size)) == 1:
            return None
        parts = split_rows(body, count, rows, rows)
        scheduled = group_per_row(body, parts.team(work_group(body, size), "row_task"), "row_task")
    else:
        body, groups = (
            Body(symbols, section, nest, nest.kept[-1], lanes=1),
            ceiling_divide(rows, size),
        )
        if (count := parts_wanted(body, groups, ENOUGH_GROUPS, SHORTEST_PART)) == 1:
            return None
        parts = split_rows(body, count, groups, rows)
        scheduled = item_per_row(body, parts.team(Team(), "item"), size, "row_task")
    reason = f"Whole rows would make only {scheduled.tasks} work groups, so each is cut in {count}."
    return parts.launched(scheduled), Variant("rows in parts", reason)
