"""The loops that copy a staged array to its tile.

Along a row of `a + b.T`, each element of `b` comes from another cache line. By the time that the
next element of a line is wanted, the line is gone. On a GPU, neighbouring workers would read far
apart. So the copy runs along `b`'s own rows, and only the tile is read down its columns.
"""

from __future__ import annotations

from typing import cast

from minifuser.loops.buffers import Tile, tile_for
from minifuser.loops.nest import LANES, Axis, Nest, Operation, Role
from minifuser.loops.tree import Barrier, Block, Copy, Fetch, Loop


def fill_tiles(nest: Nest, axis: Axis, needed: list[Operation]) -> tuple[dict[str, Tile], Block]:
    """The tiles that each step of this axis starts with, by value, and the statements for that."""
    names = {each.name for each in needed}
    stages = [each for each in nest.staged if each.inside == axis.name and each.load in names]
    tiles = {stage.load: tile_for(nest, stage) for stage in stages}
    copies = tuple(loop for tile in tiles.values() for loop in _copy(nest, tile))
    return tiles, (*copies, Barrier()) if copies and nest.workers > 1 else copies


def _copy(nest: Nest, tile: Tile) -> Block:
    """The workers share the copy, or else the lanes do. Neighbours take neighbours in memory."""
    *slow, fast = ([axis] for axis in tile.ranges)
    if nest.workers > 1:
        width = min(nest.workers, cast(int, fast[0].most_length)) if slow else nest.workers
        fast = _shared(fast[0], width, "worker")
        if slow:
            slow[-1] = _shared(slow[-1][0], nest.workers // width, "worker")
    elif nest.bound_to("lanes") and tile.load.stride(fast[0].name) == 1:
        fast = _shared(fast[0], LANES, "lanes")

    axes = [axis for family in (*slow, fast) for axis in family]
    hints = [
        each for each in nest.prefetched if (each.access, each.in_pass) == (tile.load.name, None)
    ]
    body: Block = (
        Copy(tile, axes[-1] if axes[-1].role == "lanes" else None),
        *(Fetch(tile.load, hint.dimension, hint.distance) for hint in hints),
    )
    for axis in reversed(axes):
        body = (Loop(axis, tuple(each for each in axes if each.role == axis.role), body),)
    return body


def _shared(axis: Axis, count: int, role: Role) -> list[Axis]:
    outer = axis._replace(name=f"{axis.name}0", step=count, most_step=count)
    return [outer, axis._replace(role=role, outer=outer)]
