"""OpenCL for loads and stores: of one element, of neighbours, or of lanes that lie apart."""

from __future__ import annotations

import numpy as np

from minifuser.codegen import flat, hints
from minifuser.codegen.context import Context, Line
from minifuser.codegen.indices import has_done_lanes, position, tile_position, vector_address
from minifuser.codegen.spelling import scalar_type
from minifuser.ir.types import DType
from minifuser.loops.axes import LANES
from minifuser.loops.buffers import Tile
from minifuser.loops.operations import Access, Operation
from minifuser.loops.tree import Put, PutTransposed, Spread


def loaded(context: Context, load: Access, spread: Spread | None) -> str:
    """The value of an input."""
    dtype, stored = context.nest.by_name[load.value].dtype, context.stored_type(load)
    if not load.array:
        return _iota(context, load)
    if spread:
        text = flat.spread_vector(context, load)
    elif not _moves_along_lanes(context, load):
        text = _in_all_lanes(context, stored, f"{load.array}[{position(context, load)}]")
    else:
        text = _vector(context, load)
    return _in_register(context, dtype, stored, text)


def gathered(context: Context, gather: Operation) -> str:
    """Where all lanes have one index, as along a row of `table[ids]`, it is an ordinary load."""
    nest, (index, place) = context.nest, gather.inputs
    size, step = (context.number(f"{gather.name}_{each}") for each in ("size", "step"))
    load = nest.load_of[place]._replace(value=gather.name)
    if not any(axis.name in nest.varies_along[index] for axis in nest.bound_to("lanes")):
        one = context.call("position_in", "long", index + ".s0" * (context.lanes > 1), size)
        return loaded(context, load._replace(array=f"({gather.table} + {one} * {step})"), None)
    places = f"{place} + {context.call('position_in', f'long{LANES}', index, size)} * {step}"
    stored, count = context.stored_type(load), _lanes_of(context, load)[1]
    text = context.call("look_up", stored, gather.table, places, count)
    return _in_register(context, gather.dtype, stored, text)


def _in_register(context: Context, dtype: DType, stored: str, text: str) -> str:
    if dtype.kind == "b":  # Any byte but 0 is True.
        return f"min({text}, ({stored})1)"
    return context.call("half_to", context.type(dtype), text) if dtype == np.float16 else text


def _vector(context: Context, load: Access) -> str:
    address, (stride, count) = vector_address(context, load), _lanes_of(context, load)
    if (stride, count) == ("1", str(LANES)):
        return f"vload{LANES}(0, {address})"
    helper = "gather" if count.isdigit() else "load"
    return context.call(helper, context.stored_type(load), address, stride, count)


def _in_all_lanes(context: Context, type: str, element: str) -> str:
    return f"({type})({element})" if context.lanes > 1 else element


def from_tile(context: Context, tile: Tile) -> str:
    type, strides = context.type(tile.value.dtype), _strides_of_lanes(context, tile)
    if not strides:
        return _in_all_lanes(context, type, f"{tile.name}[{tile_position(tile)}]")
    address = f"{tile.name} + {tile_position(tile)}"
    count = context.nest.bound_to("lanes")[0].fixed_length or "lanes"
    if tile.is_packed or (strides, count) == ([1], LANES):
        return f"vload{LANES}(0, {address})"
    return context.call("gather_tile", type, address, strides[0], count)


def _strides_of_lanes(context: Context, tile: Tile) -> list[int]:
    lanes = [axis.name for axis in context.nest.bound_to("lanes")]
    return [
        step for axis, step in zip(tile.ranges, tile.strides, strict=True) if axis.name in lanes
    ]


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


def put_line(context: Context, put: Put | PutTransposed) -> Line:
    """A tile has room for whole vectors, so no store needs a mask."""
    tile = put.tile if isinstance(put, Put) else put.corner
    value, at = tile.value.name, tile_position(tile)
    key = scalar_type(tile.value.dtype), tile.name
    context.local_arrays[key] = max(tile.elements, context.local_arrays.get(key, 0))
    if isinstance(put, PutTransposed):
        type, address = context.type(tile.value.dtype), f"{tile.name} + {at}"
        text = context.call("store_transposed", type, put.square.name, address, put.step)
    elif context.lanes > 1:
        text = f"vstore{LANES}({value}, 0, {tile.name} + {at})"
    else:
        text = f"{tile.name}[{at}] = {value}"
    return Line(f"{text};", value)


def _moves_along_lanes(context: Context, access: Access) -> bool:
    return any(access.stride(axis.name) for axis in context.nest.bound_to("lanes"))


def _lanes_of(context: Context, access: Access) -> tuple[str, str]:
    """How far apart its lanes lie in memory, and how many of them are in use."""
    axis = context.nest.bound_to("lanes")[0]
    stride = 1 if context.nest.lies_flat(access) else access.stride(axis.name)
    return context.number(stride), str(axis.fixed_length or "lanes")
