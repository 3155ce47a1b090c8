"""How many of a product's sums a CPU can keep in its vector registers."""

from __future__ import annotations

from typing import NamedTuple

from minifuser.loops.axes import LANES, ceiling_divide
from minifuser.loops.nest import Nest


class RegisterTile(NamedTuple):
    rows: int
    vectors: int


def register_tile(nest: Nest, columns: int, rows: int) -> RegisterTile:
    """As many sums as fit in the registers, beside one row of the panel and two more."""
    registers = nest.target.vector_registers
    per_vector = ceiling_divide(LANES * itemsize_of(nest), nest.target.vector_bytes)
    vectors = max(ceiling_divide(columns, LANES), 1)
    if vectors * per_vector > registers // 6:  # Or else one tile takes all, as for 80 columns.
        vectors = _least_waste(vectors, range(max(registers // 8 // per_vector, 1), 0, -1))
    most = (registers - 2) // (vectors * per_vector) - 1
    most = min(max(most, 2), nest.target.tuning.most_tile_rows)
    # With fewer than 12 sums, the multiplications start to wait for one another.
    fewest = min(ceiling_divide(12, vectors * per_vector), most)
    return RegisterTile(min(_least_waste(rows, range(most, fewest - 1, -1)), rows), vectors)


def _least_waste(size: int, sides: range) -> int:
    """For 6 vectors, tiles of 4 would compute 8, and tiles of 3 only 6.

    But each tile loads the other operand again, which costs about as much as half a vector more.
    """
    return min(sides, key=lambda side: ceiling_divide(size, side) * (side + 0.5))


def itemsize_of(nest: Nest) -> int:
    return max(each.dtype.itemsize for each in nest.tiled_products)
