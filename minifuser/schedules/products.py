"""Questions that every recipe for products asks, on a CPU and on a GPU."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from minifuser.errors import ScheduleError
from minifuser.loops.axes import LANES, ceiling_divide, limit_for, round_up
from minifuser.loops.buffers import MOST_PLAIN_PRODUCTS
from minifuser.loops.nest import Nest
from minifuser.loops.online_form import divide_last, online
from minifuser.loops.operations import Operation
from minifuser.loops.transformations import (
    as_one_step,
    bound,
    merge,
    split,
    stage,
    vectorise,
)
from minifuser.schedules.blocks import in_order

# With fewer, the lanes go along the rows, and the results are stored one by one.
FEWEST_COLUMNS = 4


def sources(nest: Nest) -> list[Operation]:
    """The products that read arrays, the largest first."""
    products = (each for each in nest.operations if each.contracts)
    return sorted(products, key=lambda each: -nest.size(*each.contracts))


def operands(nest: Nest) -> list[str]:
    """Those of all the products, as far as they follow from loads."""
    products = (each for each in nest.operations if each in nest.tiled_products)
    return [
        *filter(nest.is_elementwise, dict.fromkeys(x for each in products for x in each.inputs))
    ]


def one_sided(nest: Nest, product: Operation) -> list[str]:
    """The dimensions that only one operand has, as the rows and the columns of `a @ b`."""
    left, right = (nest.varies_along[name] for name in product.inputs)
    return [name for name in (*nest.kept, *nest.reduced) if (name in left) != (name in right)]


def column_axis(nest: Nest) -> str | None:
    """The dimension for the lanes: where the results are neighbours, or of the smaller operand."""
    long = [name for name in one_sided(nest, sources(nest)[0]) if nest.size(name) >= FEWEST_COLUMNS]
    stores = [x for x in nest.stores if not nest.passes or x not in nest.last_stores]
    contiguous = [name for name in long if stores and stores[0].stride(name) == 1]
    return next(iter(contiguous), None) or min(long[::-1], key=nest.size, default=None)


def with_row_axis(nest: Nest, column: str) -> tuple[Nest, str | None]:
    """One axis for all the rows that use the same columns, as the pixels of a convolution do."""
    panels = [x for each in sources(nest) for x in each.inputs if column in nest.varies_along[x]]
    others = [name for name in (*nest.kept, *nest.reduced) if nest.size(name) > 1]
    rows = [x for x in others if x != column and all(x not in nest.varies_along[p] for p in panels)]
    if not rows:
        return nest, None
    largest = nest.axis(max(rows, key=nest.size)).dimension
    return merged(nest, [x for x in rows if nest.axis(x).dimension.kind == largest.kind])


def row_axis_of_chain(nest: Nest) -> str:
    """The longest dimension whose rows all use the same second operand, as queries use values."""
    shared = [nest.varies_along[x] for x in operands(nest) if nest.varies_along[x] & {*nest.free}]
    return max(nest.kept, key=lambda x: (all(x not in along for along in shared), nest.size(x)))


def merged(nest: Nest, axes: list[str]) -> tuple[Nest, str]:
    if len(axes) == 1:
        return nest, axes[0]
    alike = nest.of_kind(nest.axis(axes[0]).dimension.kind)
    one = merge(in_order(nest, *(name for name in alike if name not in axes), *axes), *axes)
    why = f"The products treat {' and '.join(axes)} alike, so one index counts through them."
    return as_one_step(nest, one, "merge", why), "_".join(axes)


def bounded(nest: Nest, axes: Iterable[str]) -> Nest:
    for axis in axes:
        nest = bound(nest, axis, limit_for(nest.size(axis)))
    return nest


def in_slabs(nest: Nest, depth: int, before: str) -> tuple[Nest, dict[str, str]]:
    """Cut each product's sum in slabs of up to `depth` terms, and take those outside an axis.

    Also says, for each operand, at each step of which axis a slab starts.
    """
    outer: list[str] = []
    last: dict[tuple[str, ...], str] = {}
    for contracts in dict.fromkeys(each.contracts for each in sources(nest)):
        *slow, axis = contracts
        room = depth
        while slow and limit_for(nest.size(axis)) * 2 <= room:
            nest, room = bounded(nest, [axis]), room // limit_for(nest.size(axis))
            axis = slow.pop()
        for name in slow:
            nest = bounded(nest, [name])
        slabs = ceiling_divide(max(nest.size(axis), 1), room)
        length = min(round_up(ceiling_divide(max(nest.size(axis), 1), slabs), LANES), room)
        nest = split(nest, axis, length)
        if slabs <= MOST_PLAIN_PRODUCTS // 8:  # Then the slabs need no compensation.
            nest = bound(nest, axis, length * MOST_PLAIN_PRODUCTS // 8)
        outer += [*slow, f"{axis}1"]
        last[contracts] = f"{axis}1"
    names = [axis.name for axis in nest.axes if axis.name not in outer]
    at = names.index(before)
    places = {name: last[each.contracts] for each in sources(nest) for name in each.inputs}
    return in_order(nest, *names[:at], *outer, *names[at:]), places


def vectorised(nest: Nest, axis: str) -> Nest:
    """With no masks, if the last block is long enough to step back in."""
    last = min(nest.lengths_inside(nest.axis(axis).outer or nest.axis(axis)))
    return vectorise(nest, axis, tail="step back" if last >= LANES else "shorten")


def staged(nest: Nest, values: Iterable[str], inside: str) -> Nest:
    for value in values:
        nest = stage(nest, array_name(nest, value), inside)
    return nest


def array_name(nest: Nest, value: str) -> str:
    return nest.load_of[value].name if value in nest.load_of else value


def dividing_last(nest: Nest) -> Nest:
    with suppress(ScheduleError):  # There is no such division.
        why = (
            "Dividing each weight by the row's sum would need that sum first. Divide the results "
            "instead, and neither the sum nor the product has to wait for the other."
        )
        return as_one_step(nest, divide_last(nest), "divide last", why)
    return nest


def taking_turns(before: Nest, nest: Nest, blocks: str) -> Nest:
    """`nest` is `before` with its rows cut in blocks."""
    nest, length = online(nest, blocks), nest.value(nest.axis(blocks).step)
    why = (
        f"The passes take turns on each block of {length:,} elements, so none needs the whole row."
    )
    if nest.online and nest.online.rescaling:
        why += (
            " The sums use the maximum so far. When it grows they are multiplied by "
            "exp(old - new), which gives what the whole row's maximum would have."
        )
    return as_one_step(before, nest, "online", why)
