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
    bytes = nest.target.vector_bytes
    registers = 32 if bytes == 64 else 16  # AVX-512 has twice as many as AVX2 and SSE.
    per_vector = ceiling_divide(LANES * itemsize_of(nest), bytes)
    most = max(registers // 8 // per_vector, 1)
    vectors = _least_waste(ceiling_divide(columns, LANES), range(most, 0, -1))
    most = (registers - 2) // (vectors * per_vector) - 1
    most = min(max(most, 2), nest.target.tuning.most_tile_rows)
    # With fewer than 12 sums, the multiplications start to wait for one another.
    fewest = min(ceiling_divide(12, vectors * per_vector), most)
    return RegisterTile(min(_least_waste(rows, range(most, fewest - 1, -1)), rows), vectors)


def _least_waste(size: int, sides: range) -> int:
    """For 5 vectors, tiles of 4 would compute 8, and tiles of 3 only 6. Small tiles load more."""
    return min(sides, key=lambda side: ceiling_divide(size, side) * (side + 0.3))


def itemsize_of(nest: Nest) -> int:
    return max(each.dtype.itemsize for each in nest.tiled_products)
