"""The loops that fill a tile. They are a small nest of their own, with their own lanes or workers.

Along a row of `a + b.T`, each element of `b` comes from another cache line. By the time that the
next element of a line is wanted, the line is gone. On a GPU, neighbouring workers would read far
apart. So the copy runs along `b`'s own rows, and only the tile is read down its columns.

A product reads its tile many times, so there the tile is *packed*: it lies as the lanes will read
it. If the array lies the other way, squares of 16 by 16 are transposed in registers.
"""

from __future__ import annotations

from typing import cast

from minifuser.loops.axes import LANES, Axis, Role
from minifuser.loops.buffers import Buffer, Tile
from minifuser.loops.nest import Nest
from minifuser.loops.operations import Pass
from minifuser.loops.scope import Loops, Scope
from minifuser.loops.tree import Block, Declare, Put, PutTransposed, Save, Within


def fill(nest: Nest, tile: Tile, scope: Scope, loops: Loops) -> Within:
    work, scope = Pass((), (), (tile.value.name,)), Scope(scope.axes)
    if tile.transposed_from is None:
        axes = covering(nest, tile, scope)
        own = with_inner_axes(nest, scope, axes)
        return Within(own, loops(own, axes, scope, work, lambda _: (Put(tile),)))

    *slow, last = (axis for axis in tile.ranges if axis != tile.transposed_from)
    squares, rows = _shared(last, LANES, "unrolled")
    rows = rows._replace(in_tile=True)
    vectors, lanes = _shared(tile.transposed_from, LANES, "lanes")
    own = with_inner_axes(nest, scope, [*slow, squares, vectors, rows, lanes])
    square = Buffer("square", tile.value.dtype, (rows,))
    corners = {last: squares, tile.transposed_from: vectors}
    corner = tile._replace(ranges=tuple(corners.get(axis, axis) for axis in tile.ranges))

    def each_square(scope: Scope) -> Block:
        saved = loops(own, [rows, lanes], scope, work, lambda _: (Save(square, tile.value),))
        step = tile.strides[tile.ranges.index(cast(Axis, tile.transposed_from))]
        return (Declare(square), *saved, PutTransposed(corner, square, step))

    return Within(own, loops(own, [*slow, squares, vectors], scope, work, each_square))


def covering(nest: Nest, tile: Tile, scope: Scope) -> list[Axis]:
    """Axes for each element. Workers share them, or lanes do, and neighbours take neighbours."""
    families = [[axis] for axis in tile.ranges]
    # Inside the loop of the lanes, each lane already has its own elements, such as a row.
    has_idle_lanes = any(axis.name not in scope.axes for axis in nest.bound_to("lanes"))
    if families and nest.workers > 1:
        *slow, fast = tile.ranges
        width = min(nest.workers, cast(int, fast.most_length)) if slow else nest.workers
        families[-1] = _shared(fast, width, "worker")
        if slow:
            families[-2] = _shared(slow[-1], nest.workers // width, "worker")
    elif families and has_idle_lanes:
        fast = tile.ranges[-1]
        strides = [load.stride(fast.name) for load in nest.loads_behind(tile.value.name)]
        if tile.is_packed or 1 in strides:  # A merged dimension has no stride, so it has no lanes.
            families[-1] = _shared(fast, LANES, "lanes")
    return [axis for family in families for axis in family]


def with_inner_axes(nest: Nest, scope: Scope, axes: list[Axis]) -> Nest:
    """The same values, with these loops inside those that are open."""
    around = (axis for axis in nest.axes if axis.name in scope.axes)
    return nest.changed(axes=(*around, *axes), staged=(), cached=(), streamed=())


def _shared(axis: Axis, count: int, role: Role) -> list[Axis]:
    outer = axis._replace(name=f"{axis.name}0", step=count, most_step=count)
    if role == "lanes":  # To copy some elements twice is faster than a mask.
        outer = outer._replace(steps_back=True, may_be_short=True)
    return [outer, axis._replace(role=role, outer=outer)]
