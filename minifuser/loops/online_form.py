"""The transformations that turn three passes over a row into one. With them, attention is Flash.

Softmax needs a row's maximum before it can sum, so it seems to need the whole row twice. But

    exp(x - new) = exp(x - old) * exp(old - new)

So a sum can start with the maximum *so far*, and be multiplied by `exp(old - new)` when that grows.
This holds for any sum whose terms are `exp(x - maximum)` times something: softmax's denominator,
log-sum-exp, or a product with the values. It is the *online* form (Milakov and Gimelshein, 2018).
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from minifuser.ir.dataflow import backward_slice
from minifuser.ir.symbol import CONSTANT
from minifuser.loops.nest import Nest, Online, Rescaling, Skip
from minifuser.loops.operations import Operation
from minifuser.loops.row_passes import in_passes, passes_needed
from minifuser.loops.transformations import Call, staging

# From a sum down to the value that its terms are proportional to: each op, and which operand.
Path = list[tuple[Operation, int]]
_BOOL = np.dtype(bool)


def divide_last(nest: Nest) -> Nest:
    """Turn `(e / e.sum()) @ v` into `(e @ v) / e.sum()`, so the product need not wait for the sum.

    Only softmax's denominator is moved. It is at least 1, so no NaN or infinity comes or goes.
    """
    call, operations = Call("divide_last", nest), list(nest.operations)
    if nest.online or nest.cached or any(axis.passes for axis in nest.axes):
        raise call.error("it changes the passes, so it comes before any step that relies on them")
    for total in nest.reductions:
        if path := _path(nest, total, lambda each: _scale_position(nest, each) is not None):
            scaling = nest.by_name[path[-1][0].inputs[path[-1][1]]]
            terms = scaling.inputs[1 - (position := _scale_position(nest, scaling) or 0)]
            copies = _copied(nest, [each for each, _ in path[::-1]], {scaling.name: terms}, "early")
            inputs = (copies[-1].name, scaling.inputs[position])
            at = operations.index(total)
            operations[at : at + 1] = [*copies, scaling._replace(name=total.name, inputs=inputs)]
    if len(operations) == len(nest.operations):
        raise call.error("no sum has terms that are divided by a sum of exp(x - x.max())")
    operations = backward_slice(operations, (store.value for store in nest.stores))
    apart = [name for each in nest.tiled_products for name in (each.name, f"{each.name}_early")]
    stores = [store for each in nest.passes for store in each.stores]
    return call.checked(
        "The results are divided by the row's sum, and not each term, so one pass finds both.",
        operations=tuple(operations),
        passes=in_passes(operations, stores, apart),
    )


def online(nest: Nest, axis: str) -> Nest:
    """Let the passes take turns on each step of a reduced axis, so that a cache holds one block.

    Passes that need no other can simply do so. Those that need only a maximum are rescaled.
    """
    call, waits = Call("online", nest, axis), passes_needed(nest.operations)
    if not call.serial_axis(axis).is_reduced or nest.online:
        raise call.error("it takes a reduced axis, and is used once")
    depths = [*accumulate((max(waits[x] for x in each.wanted) for each in nest.passes), max)]
    second = nest.joined(range(depths.count(0), depths.count(0) + depths.count(1)))
    sentence = f"The passes take turns on each step of {axis}."
    for maximum in nest.passes[0].reductions:
        paths = [_path(nest, each, _is_exp_below(nest, maximum)) for each in second.reductions]
        if paths and all(paths) and not any(waits[store.value] for store in second.stores):
            added, rescaling = _rescaling(maximum, second.reductions)
            return call.checked(
                f"{sentence} When {maximum.name} grows, the sums so far are rescaled.",
                operations=(*nest.operations, *added),
                online=Online(axis, depths.count(0) + depths.count(1), rescaling),
            )
    return call.checked(sentence, online=Online(axis, depths.count(0), None))


def skip_blocks(nest: Nest) -> Nest:
    """Skip a block whose every `exp(x - maximum)` is 0, as in the masked half of causal attention.

    If a `where` masks `x`, that is known before the products are computed. NumPy has 0 * inf = NaN,
    so a block is skipped only if all that the zeros would be multiplied by is finite.
    """
    call = Call("skip_blocks", nest)
    if not (nest.online and (rescaling := nest.online.rescaling)) or nest.online.skip:
        raise call.error("it comes once, after online() has found a maximum to rescale by")
    maximum, work = nest.by_name[rescaling.maximum], nest.joined(nest.turns[0])
    if work.stores or len(work.reductions) != 1 + len(rescaling.sums):
        raise call.error(
            f"the block has other work than {maximum.name} and the sums that follow it"
        )
    paths = (_path(nest, nest.by_name[x], _is_exp_below(nest, maximum)) for x in rescaling.sums)
    factors = dict.fromkeys(name for path in paths for name in _factors(nest, path))
    if not all(map(nest.is_elementwise, factors)):
        raise call.error("a term has a factor that only the products could show to be finite")
    tests = [x for name in factors for x in _negated(f"{name}_is_special", "isfinite", name)]
    added, from_pass = _counting(nest, maximum)
    tested = nest.changed(operations=(*nest.operations, *tests, *added))
    regions = tuple(staging(tested, each.name, nest.online.axis) for each in tests[1::2])
    return call.checked(
        "A block that would add only zeros is skipped.",
        operations=tested.operations,
        online=nest.online._replace(skip=Skip(added[-1].name, regions, from_pass)),
    )


# Which sums are proportional to which values?


def _path(nest: Nest, total: Operation, is_end: Callable[[Operation], bool]) -> Path:
    """Empty unless each term is such a value, times factors that wait for no pass."""
    waits = passes_needed(nest.operations)

    def search(each: Operation) -> Path:
        for at in _linear_in(nest, each, is_first=each is total):
            operand = nest.by_name[each.inputs[at]]
            others = each.inputs[:at] + each.inputs[at + 1 :]
            if waits[operand.name] and not any(map(waits.__getitem__, others)):
                if is_end(operand):
                    return [(each, at)]
                if rest := search(operand):
                    return [(each, at), *rest]
        return []

    return search(total) if total.is_float_sum else []


def _linear_in(nest: Nest, each: Operation, is_first: bool) -> Sequence[int]:
    """The operands that it is proportional to: twice the operand gives twice the result."""
    constants = [
        x.value if x.kind == CONSTANT else None for x in map(nest.by_name.get, each.inputs) if x
    ]
    if is_first or each.kind == "mul":
        return range(len(each.inputs))
    if each.kind == "div" and constants[1]:
        return [0] * bool(np.isfinite(constants[1]))
    return [at for at in (1, 2) if each.kind == "where" and constants[3 - at] == 0]


def _factors(nest: Nest, path: Path) -> Iterator[str]:
    return (each.inputs[1 - at] for each, at in path if each.kind in ("mul", "matmul"))


def _is_exp_below(nest: Nest, maximum: Operation) -> Callable[[Operation], bool]:
    def is_exp(each: Operation) -> bool:
        shifted = nest.by_name[each.inputs[0]] if each.kind == "exp" else each
        is_shifted = (shifted.kind, shifted.inputs) == ("sub", (maximum.inputs[0], maximum.name))
        return each.kind == "exp" and maximum.kind == "max" and is_shifted

    return is_exp


def _scale_position(nest: Nest, each: Operation) -> int | None:
    """In `e / total` and in `e * (1 / total)`, which operand is about softmax's denominator."""

    def is_denominator(name: str) -> bool:
        total = nest.by_name[name]
        is_exp = (_is_exp_below(nest, maximum) for maximum in nest.reductions)
        return total.kind == "sum" and any(test(nest.by_name[total.inputs[0]]) for test in is_exp)

    def is_reciprocal(scale: Operation) -> bool:
        is_of_total = scale.kind == "div" and is_denominator(scale.inputs[1])
        return is_of_total and nest.by_name[scale.inputs[0]].constant == _bytes(1, scale)

    if each.kind == "div" and is_denominator(each.inputs[1]):
        return 1
    operands = enumerate(map(nest.by_name.__getitem__, each.inputs))
    return next((at for at, x in operands if each.kind == "mul" and is_reciprocal(x)), None)


# The operations that these steps add.


def _rescaling(maximum: Operation, sums: Sequence[Operation]) -> tuple[list[Operation], Rescaling]:
    """The sums subtract a *base*: the maximum so far, but never -inf, since -inf - -inf is NaN."""
    top, dtype = maximum.name, maximum.dtype
    operations = [
        _constant("lowest", np.finfo(dtype).min, maximum),
        Operation("old_base", "copy", dtype, (top,)),  # Lowering reads it from a buffer.
        Operation("new_base", "maximum", dtype, (top, "old_base")),
        Operation("fall", "sub", dtype, ("old_base", "new_base")),
        Operation("factor", "exp", dtype, ("fall",)),
        Operation("zero_or_nan", "sub", dtype, (top, top)),
        Operation("one_or_nan", "exp", dtype, ("zero_or_nan",)),
    ]
    names = ("lowest", "old_base", "new_base", "factor", "one_or_nan")
    return operations, Rescaling(top, tuple(each.name for each in sums), *names)


def _counting(nest: Nest, maximum: Operation) -> tuple[list[Operation], int]:
    """A test of whether an element's `exp` may not be 0, and the first pass that it can spare."""

    def may_count(value: str) -> list[Operation]:
        nothing = np.floor(np.log(np.finfo(maximum.dtype).smallest_subnormal)) - 2  # exp gives 0.
        return [
            _constant("far_below", nothing, maximum),
            Operation("below", "sub", maximum.dtype, (value, maximum.name)),
            *_negated("has_weight", "less", "below", "far_below"),
        ]

    behind = nest.behind(maximum.inputs[0])
    for where in (each for each in behind[::-1] if each.kind == "where"):
        mask = where.inputs[0]
        for filler, test in (where.inputs[2], "copy"), (where.inputs[1], "logical_not"):
            # What would `x` be where the mask picks the filler?
            later = [x for x in behind if x != where and where in nest.behind(x.name)]
            copies = _copied(nest, later, {where.name: filler}, "masked")
            masked = copies[-1].name if copies else filler
            trial = nest.changed(operations=(*nest.operations, *copies))
            if trial.is_elementwise(masked) and nest.is_elementwise(mask):
                added = [*copies, *may_count(masked), Operation("unmasked", test, _BOOL, (mask,))]
                either = Operation("counts", "logical_or", _BOOL, ("unmasked", "has_weight"))
                return [*added, either], 0
    return may_count(maximum.inputs[0]), 1


def _copied(
    nest: Nest, operations: Sequence[Operation], instead: dict[str, str], suffix: str
) -> list[Operation]:
    """Copies that read one another, and some values `instead` of others."""
    names = instead | {each.name: f"{each.name}_{suffix}" for each in operations}
    return [
        each._replace(name=names[each.name], inputs=tuple(names.get(x, x) for x in each.inputs))
        for each in operations
    ]


def _negated(name: str, kind: str, *inputs: str) -> list[Operation]:
    """A comparison with NaN is false, so its opposite is not the opposite comparison."""
    test = Operation(f"not_{name}", kind, _BOOL, inputs)
    return [test, Operation(name, "logical_not", _BOOL, (test.name,))]


def _constant(name: str, number: Any, like: Operation) -> Operation:
    return Operation(name, CONSTANT, like.dtype, constant=_bytes(number, like))


def _bytes(number: Any, like: Operation) -> bytes:
    return np.asarray(number, like.dtype).tobytes()
