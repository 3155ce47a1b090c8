"""OpenCL for loads and stores: of one element, of neighbours, or of lanes that lie apart."""

from __future__ import annotations

import numpy as np

from minifuser.codegen import flat, hints
from minifuser.codegen.context import Context, Line
from minifuser.codegen.indices import has_done_lanes, position, tile_position, vector_address
from minifuser.loops.buffers import Tile
from minifuser.loops.nest import LANES, Access
from minifuser.loops.tree import Copy, Spread


def loaded(context: Context, load: Access, source: Tile | Spread | None) -> str:
    """The value of an input, from its array or from a copy of part of that."""
    dtype, stored = context.nest.by_name[load.value].dtype, context.stored_type(load)
    if not load.array:
        return _iota(context, load)
    if isinstance(source, Spread):
        text = flat.spread_vector(context, load)
    elif not _moves_along_lanes(context, load):
        name, at = (source.name, tile_position(source)) if source else (load.array, "")
        text = f"{name}[{at or position(context, load)}]"
        text = f"({stored})({text})" if context.lanes > 1 else text
    else:
        text = _tile_vector(context, source) if source else _vector(context, load)
    if dtype.kind == "b":  # Any byte but 0 is True.
        return f"min({text}, ({stored})1)"
    return context.call("half_to", context.type(dtype), text) if dtype == np.float16 else text


def _vector(context: Context, load: Access) -> str:
    address, (stride, count) = vector_address(context, load), _lanes_of(context, load)
    if (stride, count) == ("1", str(LANES)):
        return f"vload{LANES}(0, {address})"
    helper = "gather" if count.isdigit() else "load"
    return context.call(helper, context.stored_type(load), address, stride, count)


def _tile_vector(context: Context, tile: Tile) -> str:
    names = [axis.name for axis in tile.ranges]
    stride = tile.strides[names.index(context.nest.bound_to("lanes")[0].name)]
    address, (_, count) = f"{tile.name} + {tile_position(tile)}", _lanes_of(context, tile.load)
    if (stride, count) == (1, str(LANES)):
        return f"vload{LANES}(0, {address})"
    return context.call("gather_tile", context.stored_type(tile.load), address, stride, count)


def _iota(context: Context, load: Access) -> str:
    if not _moves_along_lanes(context, load):
        return position(context, load)
    lanes = context.call("lane_numbers", context.stored_type(load))
    return f"{position(context, load)} + {lanes} * {_lanes_of(context, load)[0]}"


def store_lines(context: Context, store: Access) -> list[str]:
    dtype, value = context.nest.by_name[store.value].dtype, store.value
    if dtype == np.float16:
        value = context.call("half_from", context.type(dtype), value)
    if not _moves_along_lanes(context, store):
        one = f"{value}.s0" if context.lanes > 1 else value  # A row's result is in every lane.
        return [f"{store.array}[{position(context, store)}] = {one};"]

    type, address = context.stored_type(store), vector_address(context, store)
    stride, count = _lanes_of(context, store)
    if store in context.streamed:
        return [hints.stream_store(context, store, value, address)]
    if (stride, count) == ("1", str(LANES)):
        whole = f"vstore{LANES}({value}, 0, {address});"
    else:
        helper = "scatter" if count.isdigit() else "store"
        whole = context.call(helper, type, value, address, stride, count) + ";"
    if not (context.nest.is_in_place and has_done_lanes(context)):
        return [whole]
    done = flat.done_lanes(context)
    rest = context.call("store_fresh", type, value, address, stride, done, count)
    return [f"if ({done} <= 0) {whole}", f"else {rest};"]


def copy_line(context: Context, copy: Copy) -> Line:
    """A tile has room for whole vectors, so only the load needs a mask."""
    tile, load = copy.tile, copy.tile.load
    context.local_arrays[context.element_type(load), tile.name] = tile.elements
    to, at = tile_position(tile), position(context, load)
    if copy.lanes is None:
        return Line(f"{tile.name}[{to}] = {load.array}[{at}];", load.value)
    count = copy.lanes.fixed_length or "lanes"
    vector = context.call("load", context.stored_type(load), f"{load.array} + {at}", 1, count)
    return Line(f"vstore{LANES}({vector}, 0, {tile.name} + {to});", load.value)


def _moves_along_lanes(context: Context, access: Access) -> bool:
    return any(access.stride(axis.name) for axis in context.nest.bound_to("lanes"))


def _lanes_of(context: Context, access: Access) -> tuple[str, str]:
    """How far apart its lanes lie in memory, and how many of them are in use."""
    axis = context.nest.bound_to("lanes")[0]
    stride = 1 if context.nest.lies_flat(access) else access.stride(axis.name)
    return context.number(stride), str(axis.fixed_length or "lanes")
