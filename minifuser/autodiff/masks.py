"""Keep the NaNs of elements that a mask leaves out from reaching a gradient.

`np.log(x[x > 0])` is computed on all of `x`, and the mask then picks the results that count. The
others get the gradient 0. But the rule for `log` divides that by `x`, and 0 / 0 is NaN. So the mask
travels back with the gradient, and after each rule it makes those elements 0 again:

    %l = log(%x)                   %d_l = where(%m, %g, 0)
    %y = where(%m, %l, 0)    ->    %d_x = where(%m, div(%d_l, %x), 0)

To test `d_l == 0` in place of `m` would be simpler, but would spoil second derivatives. At x = 0,
the gradient that reaches `sin` in `sin(x) ** 2` is 0 too, and yet its own slope is not.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any

from minifuser.autodiff.derivatives import DERIVATIVES, Masked, Term
from minifuser.ir import Node
from minifuser.ir.types import Shape, padded
from minifuser.ops.builder import Var
from minifuser.ops.record import Role
from minifuser.ops.table import lookup

# Their rules multiply by nothing, so a gradient of 0 stays 0.
_KEEP_ZEROS = ("add", "sub", "neg", "where", "copy", "cast", "broadcast", "sum")
# Their rules move each element of a gradient to one place, and can move a mask as well.
_REARRANGE = ("reshape", "transpose", "concatenate")


def mask_of_sum(terms: Sequence[Term]) -> Var | None:
    """An element counts if it does for any of its uses. None means that all do."""
    masks = [term.mask for term in terms if isinstance(term, Masked)]
    if not masks or len(masks) < len(terms):
        return None
    either: Var = reduce(operator.or_, {mask.value: mask for mask in masks}.values())
    return either


def passed_back(
    mask: Var, node: Node, y: Var, operands: Sequence[Var], gradients: Sequence[Any]
) -> Sequence[Any]:
    """The gradients that a node's rule gave, if only this mask of its result `y` counts.

    Other ops, such as a product, mix elements that count with those that do not. There it ends.
    """
    if node.kind in _REARRANGE:
        whole = mask.broadcast(shape=y.shape)
        moved = DERIVATIVES[node.kind](whole, y, *operands, **node.attributes.as_dict())
        return [*map(Masked, gradients, moved if isinstance(moved, tuple) else [moved])]
    if node.kind == "broadcast" or lookup(node.kind).role in (Role.ELEMENTWISE, Role.REDUCTION):
        return [None if each is None else _within(mask, node, each) for each in gradients]
    return gradients


def _within(mask: Var, node: Node, gradient: Var | Masked) -> Masked:
    if isinstance(gradient, Masked):  # It is a `where` inside another.
        return Masked(gradient.gradient, mask & gradient.mask)
    return Masked(gradient if node.kind in _KEEP_ZEROS else mask.where(gradient, 0), mask)


def mask_before_broadcast(mask: Var, shape: Shape) -> Var:
    """An operand of this shape was broadcast. Each element counts if any of its copies does."""
    rank = max(mask.ndim, len(shape))
    own, given = padded(shape, rank), padded(mask.shape, rank)
    mask = mask.reshape(shape=given)
    if axes := [axis for axis in range(rank) if own[axis] == 1 != given[axis]]:
        mask = mask.max(axes=axes)
    return mask.reshape(shape=mask.shape[rank - len(shape) :])
