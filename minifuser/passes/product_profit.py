"""When is a product better off in a kernel of its own? Costs are in additions, as in costs.py.

A fast product copies a panel of one operand, and uses it for as many rows of the other as it can.
What shares its kernel may leave it fewer rows, or make it transpose its arrays.
"""

from __future__ import annotations

import math

from minifuser.ir import Graph, Node, Value
from minifuser.ops.products import multiplications
from minifuser.ops.record import Role
from minifuser.ops.table import is_product, role_of
from minifuser.passes.costs import worth_recomputing
from minifuser.passes.decisions import Refusal
from minifuser.passes.groups import Group
from minifuser.passes.options import Target
from minifuser.passes.spaces import Space, dimensions, is_thin
from minifuser.tuning import LANES

PANEL_WIDTH = 64  # A product takes about this many columns at once, and reads its rows for each.
COPY = 4  # To copy one element to a panel.
TRANSPOSE = 16  # To move one element between a row of an array and a lane of a vector.
FEW_TASKS = 8  # A laptop has about this many cores to keep busy.
MANY_ROWS = 256  # Enough for a few tasks that each use a panel often.
# A second product keeps all its results for a block of rows. More than this leave the cache.
WIDEST_CHAIN = 512


def times_computed(operand: Value, product: Node, space: Space) -> int:
    """How many elements of an operand are computed, if that happens in the product's kernel."""
    position = product.inputs.index(operand)
    is_row = dimensions(space.operands[product][position]) == space.kept | space.reduced
    if product in space.reductions and is_row:
        return operand.type.size  # It is cached.
    reuse = multiplications(product) // max(operand.type.size, 1)
    return operand.type.size * (reuse if is_thin(product) else math.ceil(reuse / PANEL_WIDTH))


def why_slower_product(graph: Graph, group: Group, saved: int, target: Target) -> Refusal | None:
    """`saved` is the memory traffic that this merge spares."""
    space = group.space
    if refusal := _copies_for_one_use(space, saved):
        return refusal
    if space.free:
        return _too_few_rows(space, saved) or _transposes_too_much(space)
    return _rows_too_long(graph, group, saved, target) if space.sources and space.reduced else None


def _copies_for_one_use(space: Space, saved: int) -> Refusal | None:
    """By itself, a matrix times a vector is a plain sum. As a source it would get a panel."""
    for product in filter(is_thin, space.sources):
        if not worth_recomputing(multiplications(product) * COPY, saved):
            return Refusal(
                "few_rows",
                f"{product.output} uses each element of its matrix just once. In these loops it "
                "would first have to copy them all.",
            )
    return None


def _second_product(space: Space) -> Node:
    return next(x for x in space.reductions if dimensions(space.results[x.output]) & space.free)


def _too_few_rows(space: Space, saved: int) -> Refusal | None:
    """With two products in a kernel, each lane takes a row."""
    second = _second_product(space)
    # The rows that can go together use the same second operand, as queries use the same values.
    operands = map(dimensions, space.operands[second])
    shared = next(each for each in operands if each & space.free)
    rows = max((space.sizes[each] for each in space.kept - shared), default=1)
    idle = sum(map(multiplications, (second, *space.sources))) * (LANES - rows) // max(rows, 1)
    # Apart, such thin products would wait for memory, and take about four times as long.
    if 2 * rows >= LANES or worth_recomputing(idle // 4, saved):
        return None
    return Refusal(
        "few_rows",
        f"In one kernel with {second.output}, each of the {LANES} lanes would take a row, but only "
        f"{rows} of the rows can go together.",
    )


def _transposes_too_much(space: Space) -> Refusal | None:
    """Each lane takes a row, so each element that comes in or goes out is moved singly."""
    plain = [node for node in space.reductions if not is_product(node)]
    second = _second_product(space)
    width_in = sum(map(space.size, space.sources.values())) or space.size(space.reduced)
    width_out, length = space.size(space.free), space.size(space.reduced)
    # With reductions between the products, two more passes over memory are spared.
    is_worth_more = plain and space.sources and max(width_in // 2, width_out) <= WIDEST_CHAIN
    is_narrow = width_in + width_out <= min(WIDEST_CHAIN // 2, length)
    extra = space.size(space.kept) * (width_in + width_out) * TRANSPOSE
    if is_worth_more or is_narrow or worth_recomputing(extra, 0):
        return None
    return Refusal(
        "wide_rows",
        f"In one kernel with {second.output}, a row would bring {width_in:,} elements in and take "
        f"{width_out:,} out, one at a time. It is cheaper to store the {length:,} between.",
    )


def _rows_too_long(graph: Graph, group: Group, saved: int, target: Target) -> Refusal | None:
    """To reduce a product's rows, a task takes whole rows. For a second pass it also keeps them."""
    space = group.space
    rows, length = space.size(space.kept), space.size(space.reduced)
    ends = _where_rows_end(graph, group)
    is_one_pass = group.reduction_depth + _is_stored_again(group) <= 1
    if ends == {"product"} or not rows * length:
        return None  # This may become attention, which the other rules judge.
    if not ends and (is_one_pass or rows >= MANY_ROWS):
        return None  # The product is never stored, and there are tasks enough.
    together = rows / FEW_TASKS
    if ends and not is_one_pass:
        itemsize = next(iter(space.sources)).output.type.dtype.itemsize
        together = min(together, target.tuning.cached_bytes / (length * itemsize))
    if worth_recomputing(int(sum(map(multiplications, space.sources)) * COPY / together), saved):
        return None
    return Refusal(
        "few_rows",
        f"{space.reductions[-1].output} needs whole rows of {length:,}, so a task could take only "
        f"{math.ceil(together):,} at once. That is too few to repay copying the other operand.",
    )


def _is_stored_again(group: Group) -> bool:
    """Whether it stores elements that need its last reduction, which takes one more pass."""
    needs = {group.reductions[-1].output} if group.reductions else set()
    for node in group.nodes:
        if not needs.isdisjoint(node.inputs):
            needs.add(node.output)
    return any(
        dimensions(group.space.results[v]) & group.space.reduced for v in needs & {*group.outputs}
    )


def _where_rows_end(graph: Graph, group: Group) -> set[str]:
    """Follow its elements onwards. They end in a narrow product, in memory, or only in sums."""
    space = group.space
    pending = [v for v in group.outputs if dimensions(space.results[v]) & space.reduced]
    seen, ends = set(pending), set()
    while pending:
        value = pending.pop()
        ends |= {"memory"} if value in graph.outputs else set()
        for user in graph.users[value]:
            role = role_of(user)
            if role is Role.ELEMENTWISE and user.output not in seen:
                seen.add(user.output)
                pending.append(user.output)
            elif role is Role.PRODUCT and multiplications(user) <= value.type.size * WIDEST_CHAIN:
                ends.add("product")
            elif role not in (Role.ELEMENTWISE, Role.REDUCTION):
                ends.add("memory")
    return ends
