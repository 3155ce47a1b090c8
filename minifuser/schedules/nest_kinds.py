"""Four kinds of nest that can each be given a schedule of their own, with `Options.replace`.

A replacement for `schedule` gets every nest of a program. One for `product_schedule` gets only
plain products, so it need not test what it was given, and several can work side by side.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from minifuser.loops.nest import Nest

WIDEST_HEAD = 128  # A block of wider queries may not fit in local memory.


def _counts(nest: Nest) -> tuple[int, ...]:
    return tuple(map(len, (nest.kept, nest.reduced, nest.contracted, nest.free)))


def _factors(nest: Nest) -> list[str]:
    """The arrays that the first product reads. A factor that is computed has no array."""
    product = next(each for each in nest.operations if each.contracts)
    return [nest.load_of[name].name for name in product.inputs if name in nest.load_of]


def _is_elementwise_matrix(nest: Nest) -> bool:
    """As in `a + b.T`."""
    return _counts(nest) == (2, 0, 0, 0)


def _is_plain_product(nest: Nest) -> bool:
    """As in `np.tanh(x @ w + b)`."""
    if _counts(nest) != (2, 0, 1, 0) or len(nest.tiled_products) != 1:
        return False
    along = {load.name: {*load.dimensions} for load in nest.loads}
    return _factors(nest) == ["in_0", "in_1"] and along["in_1"] == {"p", "j"}


def _is_matrix_reduction(nest: Nest) -> bool:
    """As in `x.sum(0)`, or softmax. A product of floats has a fixed order, so it is left out."""
    return _counts(nest) == (1, 1, 0, 0) and nest.axis("r").dimension.kind == "reduced"


def _is_attention(nest: Nest) -> bool:
    """As in `softmax(q @ k.mT) @ v`, with any number of heads."""
    kinds = [each.kind for each in nest.reductions]
    if _counts(nest)[1:] != (1, 1, 1) or kinds != ["max", "sum", "matmul"]:
        return False
    query = max(nest.kept, key=nest.size)
    has_queries = any({query, "p"} <= {*load.dimensions} for load in nest.loads)
    return has_queries and max(nest.size("p"), nest.size("x")) <= WIDEST_HEAD


NEST_PARTS: dict[str, Callable[[Nest], bool]] = {
    "tile_schedule": _is_elementwise_matrix,
    "product_schedule": _is_plain_product,
    "gpu_schedule": _is_matrix_reduction,
    "attention_schedule": _is_attention,
}


def nest_part_for(nest: Nest) -> str | None:
    """The name of the part for this kind of nest. Each takes only results of float32."""
    is_float32 = all(nest.types[store.array].dtype == np.float32 for store in nest.stores)
    if nest.scans or not nest.elements or not is_float32:
        return None
    return next((name for name, fits in NEST_PARTS.items() if fits(nest)), None)
