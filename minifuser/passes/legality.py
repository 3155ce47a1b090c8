"""May two groups be one kernel? Each rule returns its objection, or None."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from minifuser.ir import Node
from minifuser.ops.record import Role
from minifuser.ops.reductions import row_shape
from minifuser.ops.table import role_of
from minifuser.parts import part
from minifuser.passes.decisions import Refusal
from minifuser.passes.groups import Candidate, Grouping
from minifuser.passes.options import Options, Target
from minifuser.passes.spaces import Misfit

ARGUMENT_BYTES = 8  # A pointer.
OWN_ARGUMENTS = 2  # The table of sizes, and scratch memory for a reduction that is split.
# In `softmax(s) @ v`, each row keeps a sum for every column of `v`. There is room for this many.
MOST_FREE = 1024


def why_illegal(
    grouping: Grouping, candidate: Candidate, target: Target, options: Options
) -> Refusal | None:
    return (
        _forbidden(candidate, options)
        or _reads_concatenation(grouping, candidate)
        or _looks_up_result(candidate)
        or different_reductions(candidate)
        or _cycle(grouping, candidate)
        or _misfit_with_reduction(candidate)
        or _misfit_with_product(candidate)
        or _too_many_arguments(candidate, target)
    )


def _forbidden(candidate: Candidate, options: Options) -> Refusal | None:
    names = {node.name for node in candidate.merged.nodes} if options.forbid else set()
    for one, other in options.forbid:
        if one in names and other in names:
            return Refusal(
                "forbidden", f"The options forbid %{one} and %{other} to share a kernel."
            )
    return None


def _reads_concatenation(grouping: Grouping, candidate: Candidate) -> Refusal | None:
    """A concatenation is only a set of stores, so its result is never in a register."""
    for concat in candidate.first.concats:
        for user in grouping.graph.users[concat.output]:
            if grouping.group_of[user] is candidate.second and role_of(user) is not Role.CONCAT:
                return Refusal(
                    "concat_result",
                    f"{concat.output} is put together in memory, piece by piece, so "
                    f"{user.output} cannot read it until that kernel has finished.",
                )
    return None


def _looks_up_result(candidate: Candidate) -> Refusal | None:
    for gather in candidate.second.gathers:
        if (table := gather.inputs[0]) in candidate.first.outputs:
            return Refusal(
                "look_up",
                f"{gather.output} may read any element of {table}, so all of that must be in "
                "memory first.",
            )
    return None


def different_reductions(candidate: Candidate) -> Refusal | None:
    """For `x.sum(1)` a work item takes a row, and for `x.sum(0)` a column. It cannot do both."""
    if not candidate.first.reductions or not candidate.second.reductions:
        return None
    one, other = candidate.first.reductions[0], candidate.second.reductions[0]
    if _reduced(one) == _reduced(other):
        return None
    return Refusal(
        "reduction_axes",
        f"{one.output} reduces {_reduced(one)}, and {other.output} reduces {_reduced(other)}. "
        "A kernel divides its work in one way only.",
    )


def _reduced(node: Node) -> str:
    axes = node.attributes["axes"]
    noun = "axis" if len(axes) == 1 else "axes"
    return f"{noun} {', '.join(map(str, axes)) or '()'} of {list(node.inputs[0].type.shape)}"


def _cycle(grouping: Grouping, candidate: Candidate) -> Refusal | None:
    """With `b = np.sort(a)` and `c = a + b`, one kernel for `a` and `c` would wait for itself."""
    if not has_detour(candidate.first, candidate.second, grouping.readers_until(candidate.second)):
        return None
    culprits = [group.nodes[-1] for group in grouping.between(candidate) or [candidate.first]]
    culprit = next((node for node in culprits if role_of(node) is not Role.VIEW), culprits[0])
    return Refusal(
        "cycle",
        f"%{culprit.name} ({culprit.kind}) comes after the first and before the second. "
        "One kernel for both would have to run both before it and after it.",
    )


@part("cycle_check")
def has_detour(first: Any, second: Any, readers: Callable[[Any], Iterable[Any]]) -> bool:
    """Whether some path from the group `first` to `second` goes through a third."""
    seen = set(readers(first)) - {second}
    pending = list(seen)
    while pending:
        for group in set(readers(pending.pop())) - seen:
            if group == second:
                return True
            seen.add(group)
            pending.append(group)
    return False


def _misfit_with_reduction(candidate: Candidate) -> Refusal | None:
    """The kernel of `x.sum(1)` loops over `x`, so it stores one value an element, or one a row."""
    if not candidate.merged.reductions or candidate.merged.products:
        return None
    reduction = candidate.merged.reductions[0]
    elements, rows = reduction.inputs[0].type.shape, row_shape(reduction)
    for value in candidate.merged.stored():
        if value.type.shape not in (elements, rows):
            shapes = " or ".join(str(list(shape)) for shape in dict.fromkeys((elements, rows)))
            return Refusal(
                "reduction_shape",
                f"The kernel of {reduction.output} can store arrays of shape {shapes}, "
                f"but {value} has the shape {list(value.type.shape)}.",
            )
    return None


def _misfit_with_product(candidate: Candidate) -> Refusal | None:
    """spaces.py says which loops a kernel with products can have."""
    group = candidate.merged
    if not group.products:
        return None
    try:
        if group.concats:
            raise Misfit(f"{group.concats[0].output} is stored piece by piece")
        if group.gathers:
            raise Misfit(f"{group.gathers[0].output} is a look-up, which has no strides")
        for node in group.reductions:
            if node.kind == "prod" or role_of(node) is Role.SCAN:
                raise Misfit(f"a `{node.kind}` must take its terms in order")
        if (free := group.space.size(group.space.free)) > MOST_FREE:
            raise Misfit(f"each row would hold {free:,} sums, and there is room for {MOST_FREE:,}")
        if group.space.reductions and 0 in group.space.sizes.values() and group.space.free:
            raise Misfit("an array is empty")
    except Misfit as misfit:
        products = " and ".join(str(node.output) for node in group.products[:2])
        return Refusal(
            "product_loops", f"One kernel would have to compute {products}, but {misfit}."
        )
    return None


def _too_many_arguments(candidate: Candidate, target: Target) -> Refusal | None:
    count = len(candidate.merged.inputs) + len(candidate.merged.outputs)
    limit = target.max_parameter_bytes // ARGUMENT_BYTES - OWN_ARGUMENTS
    if count <= limit:
        return None
    return Refusal(
        "argument_limit", f"One kernel would take {count} arrays, and the device allows {limit}."
    )
