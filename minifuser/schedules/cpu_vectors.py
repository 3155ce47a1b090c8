"""The schedules for a matrix times a vector on a CPU.

Each element of the matrix is used once, so there is nothing to tile, and memory sets the speed.
A core reads fastest from several long stretches at once. So both recipes take a few rows together.
"""

from __future__ import annotations

from minifuser.loops.axes import LANES, ceiling_divide
from minifuser.loops.buffers import MOST_PLAIN_PRODUCTS
from minifuser.loops.nest import Nest
from minifuser.loops.transformations import as_one_step, bind, bound, split
from minifuser.schedules.blocks import (
    blocks_of_memory,
    even_length,
    full_vectors,
    in_order,
    in_tasks,
)
from minifuser.schedules.cache import prefetch_rows
from minifuser.schedules.variant import Choice, Variant


def choose(nest: Nest) -> Choice | None:
    """With few results, the recipes for other sums do better, since they cut the rows in parts."""
    if {each.kind for each in nest.reductions} != {"matmul"} or nest.passes[1:] or nest.reduced[1:]:
        return None
    (down,), across = nest.reduced, nest.kept[-1]
    if nest.size(*nest.kept) < nest.target.tuning.fewest_vector_results or nest.passes[0].stores:
        return None
    if nest.reduces_innermost and nest.size(down) > nest.target.tuning.short_row:
        reason = "Each result is the dot product of a row, whose elements are neighbours in memory."
        return dot_products(nest, across, down), Variant("dot products", reason)
    if not nest.reduces_innermost and nest.size(across) >= LANES:
        reason = "The results are a sum of the matrix's rows, each times one number."
        return scaled_rows(nest, across, down), Variant("scaled rows", reason)
    return None


def dot_products(nest: Nest, row: str, along: str) -> Nest:
    """As in `matrix @ vector`."""
    rows = nest.target.tuning.memory_streams
    nest = blocks_of_memory(nest, nest.kept, row, inside=ceiling_divide(nest.size(along), rows))
    nest = full_vectors(nest, along)
    cut = split(split(nest, f"{along}1", MOST_PLAIN_PRODUCTS), row, rows)
    cut = bind(in_order(cut, f"{along}2", f"{along}1", along, row), row, "unrolled")
    why = f"{rows} rows share each load of the vector, and their sums do not wait for one another."
    return as_one_step(nest, cut, "unroll", why)


def scaled_rows(nest: Nest, along: str, down: str) -> Nest:
    """As in `vector @ matrix`. How the columns are shared out does not change any sum."""
    tuning, width = nest.target.tuning, nest.size(along)
    most = tuning.column_block_bytes // max(each.dtype.itemsize for each in nest.reductions)
    cores = ceiling_divide(nest.target.cores, nest.size(*nest.kept) // width)
    pieces = ceiling_divide(ceiling_divide(width, most), cores) * cores
    lengths = dict.fromkeys(nest.kept[:-1]) | {along: even_length(width, pieces, has_lanes=True)}
    why = "Each core takes its share of the columns, so that it reads long stretches of each row."
    nest = as_one_step(nest, in_tasks(nest, lengths, at_most=most + LANES), "tasks", why)
    nest = full_vectors(nest, along)

    rows = max(2 * tuning.memory_streams // len(nest.reductions), 1)
    cut = in_order(split(nest, down, rows), f"{down}1", f"{along}2", along, down)
    if nest.size(down) <= rows * MOST_PLAIN_PRODUCTS:  # Then the blocks need no compensation.
        cut = bound(cut, down, rows * MOST_PLAIN_PRODUCTS)
    why = f"Go only {rows} rows down, and then on to the next columns, in the order of memory."
    return prefetch_rows(as_one_step(nest, cut, "reorder", why), down, rows, level=2)
