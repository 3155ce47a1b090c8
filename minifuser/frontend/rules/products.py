"""`@`, `dot`, `einsum` and their kin. Each rule only finds the letters of a `matmul` node.

NumPy runs the same call on tiny arrays first. That raises its own errors, and shows the dtype and
the layout of the result, which for `einsum` follows that of the operands.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from string import ascii_letters, ascii_lowercase, ascii_uppercase
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from minifuser.frontend.operands import as_tracer, cast, dummy, pinned, supported
from minifuser.frontend.rules.registry import Data, rule
from minifuser.frontend.trace import current_trace
from minifuser.frontend.tracer import Tracer
from minifuser.ir import TensorType, Value
from minifuser.ir.types import Array, Shape
from minifuser.ops.contractions import (
    accumulator_dtype,
    dot_letters,
    emit_product,
    tensordot_letters,
)
from minifuser.ops.products import Letters, read_letters

Term = tuple[Value, str]  # An operand, and a letter for each of its axes.

# With no limit given, `np.einsum_path` saves memory by taking three operands at once.
_ALWAYS_IN_PAIRS = ("greedy", 2**62)


def _probes(*arrays: Tracer) -> list[Array]:
    """Tiny arrays whose sizes and strides compare as these do: (500, 1, 64) becomes (3, 1, 2)."""
    sizes = sorted({0, 1, *(size for each in arrays for size in each.shape)})
    probes = []
    for each in arrays:
        steps = sorted({0, *map(abs, each.layout.strides)})
        shape = [sizes.index(size) for size in each.shape]
        strides = [steps.index(abs(step)) * each.dtype.itemsize for step in each.layout.strides]
        probes.append(as_strided(np.zeros(1 + sum(shape) * len(steps), each.dtype), shape, strides))
    return probes


def _layout_like(trial: Any, shape: Sequence[int]) -> TensorType:
    return TensorType.dense(supported(trial.dtype), tuple(shape), TensorType.of(trial).axis_order)


def _product(a: Tracer, b: Tracer, letters: Letters, trial: Any) -> Tracer:
    """`trial` is what NumPy gave for the probes."""
    sizes = letters.sizes(a.shape, b.shape)
    layout = _layout_like(trial, [sizes[x] for x in letters.result])
    value = emit_product(current_trace(), a.value, b.value, letters, layout)
    return Tracer.new(value, isinstance(trial, np.generic))


@rule(np.matmul, np.linalg.matmul)
def matmul(a: Tracer, b: Tracer, /, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    trial = np.matmul(*_probes(a, b), dtype=dtype, casting=casting)
    return _product(a, b, read_letters(a.ndim, b.ndim), trial)


@rule(np.dot)
def dot(a: Tracer, b: Tracer) -> Any:
    return _product(a, b, dot_letters(a.ndim, b.ndim), np.dot(*_probes(a, b)))


@rule(np.inner)
def inner(a: Tracer, b: Tracer, /) -> Any:
    trial, last = np.inner(*_probes(a, b)), [-1] if a.ndim and b.ndim else []
    return _product(a, b, tensordot_letters(a.ndim, b.ndim, last, last), trial)


@rule(np.tensordot, np.linalg.tensordot)
def tensordot(a: Tracer, b: Tracer, axes: Any = 2) -> Any:
    if a.ndim + b.ndim > len(ascii_letters):
        return NotImplemented
    left, right = _probes(a, b)
    trial = np.tensordot(left, right, axes)
    pairs = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    summed = [[*each] if np.iterable(each) else [each] for each in pairs]
    return _product(a, b, tensordot_letters(a.ndim, b.ndim, *summed), trial)


@rule(np.vdot)
def vdot(a: Tracer, b: Tracer, /) -> Any:
    if a.dtype.kind == "c":  # It would be conjugated, as in `vecdot` and `vecmat`.
        return NotImplemented
    if a.shape != b.shape:
        a, b = a.reshape(-1), b.reshape(-1)
    axes = ascii_letters[: a.ndim]
    return _product(a, b, Letters(axes, axes, ""), np.vdot(*_probes(a, b)))


@rule(np.vecdot, np.linalg.vecdot)
def vecdot(
    a: Tracer, b: Tracer, /, *, axis: int = -1, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    if a.dtype.kind == "c":
        return NotImplemented
    options: Any = {"axis": axis, "dtype": dtype, "casting": casting}
    trial = np.vecdot(*_probes(a, b), **options)
    letters = Letters(*spelled_out("...k,...k->...", [a.ndim, b.ndim]))
    # Move `k` from the end to `axis`.
    left, right = (x[: axis % len(x)] + "k" + x[axis % len(x) : -1] for x in letters[:2])
    return _product(a, b, Letters(left, right, letters.result), trial)


def _has_subscripts(function: Callable[..., Any], subscripts: str) -> None:
    @rule(function)
    def record(a: Tracer, b: Tracer, /, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
        if function is np.vecmat and a.dtype.kind == "c":
            return NotImplemented
        trial = function(*_probes(a, b), dtype=dtype, casting=casting)
        return _product(a, b, Letters(*spelled_out(subscripts, [a.ndim, b.ndim])), trial)


_has_subscripts(np.matvec, "...ik,...k->...i")
_has_subscripts(np.vecmat, "...k,...kj->...j")


@rule(np.einsum)
def einsum(*operands: Data, optimize: Any = False, **options: Any) -> Any:
    subscripts, arrays = subscripts_and_arrays(operands)
    if not arrays or options.get("order") in ("A", "a"):  # A probe is never contiguous.
        return NotImplemented
    # The order of the products depends on the real sizes, so the probes must be told it.
    dummies = [dummy(each) for each in arrays]
    path = optimize is not False and np.einsum_path(subscripts, *dummies, optimize=optimize)[0]
    trial = np.einsum(subscripts, *_probes(*arrays), optimize=path, **options)

    *parts, result = spelled_out(subscripts, [each.ndim for each in arrays])
    has_diagonal = any(len(set(part)) < len(part) for part in parts)
    # With a path, NumPy computes each step in that step's own dtype, where int8 may overflow.
    has_narrow_step = path and any(x.dtype.kind in "biu" and x.dtype != trial.dtype for x in arrays)
    if has_diagonal or has_narrow_step:
        return NotImplemented
    if len(arrays) == 1:
        return _sum_or_transpose(arrays[0], parts[0], result, trial)

    working = accumulator_dtype(trial.dtype)
    values = [cast(cast(each.value, trial.dtype), working) for each in arrays]
    path = path or np.einsum_path(subscripts, *dummies, optimize=_ALWAYS_IN_PAIRS)[0]
    (a, left), (b, right) = _last_pair([*zip(values, parts, strict=True)], result, path[1:])
    letters = Letters(left, right, result)
    product = _product(Tracer.new(a), Tracer.new(b), letters, trial.astype(working))
    return as_tracer(product, trial.dtype)


def subscripts_and_arrays(operands: Sequence[Any]) -> tuple[str, list[Tracer]]:
    """`einsum(a, [0, 1], b, [1], [0])` is another way to write `einsum("AB,B->A", a, b)`."""
    if not operands or isinstance(operands[0], str):
        return "".join(operands[:1]), [as_tracer(each) for each in operands[1:]]

    def written(numbers: Any) -> str:
        alphabet = ascii_uppercase + ascii_lowercase
        numbers = [*pinned(numbers, "einsum's subscripts")]
        if not all(x is ... or 0 <= x < len(alphabet) for x in numbers):
            raise ValueError(f"einsum's subscripts must be from 0 to {len(alphabet) - 1}")
        return "".join("..." if x is ... else alphabet[x] for x in numbers)

    arrow = f"->{written(operands[-1])}" if len(operands) % 2 and len(operands) > 1 else ""
    return ",".join(map(written, operands[1::2])) + arrow, [*map(as_tracer, operands[:-1:2])]


def spelled_out(subscripts: str, ranks: Sequence[int]) -> list[str]:
    """The letters of each operand, then the result's: `...ik,kj` may be `aik`, `kj` and `aij`."""
    given, arrow, result = subscripts.replace(" ", "").partition("->")
    if not arrow:  # The result has the letters that appear once, in the order of the alphabet.
        result = "..." + "".join(sorted(x for x in given if x.isalpha() and given.count(x) == 1))
    parts = given.split(",")
    counts = [rank - len(part.replace("...", "")) for part, rank in zip(parts, ranks, strict=True)]
    batch = "".join(x for x in ascii_letters if x not in given)[: max(counts)]
    pairs = zip([*parts, result], [*counts, len(batch)], strict=True)
    return [part.replace("...", batch[len(batch) - count :]) for part, count in pairs]


def _sum_or_transpose(a: Tracer, letters: str, result: str, trial: Any) -> Any:
    summed = tuple(axis for axis, x in enumerate(letters) if x not in result)
    order = [[x for x in letters if x in result].index(x) for x in result]
    if not summed:
        return a.transpose(order) if a.ndim else NotImplemented
    total = a.sum(summed, trial.dtype).transpose(order).value
    layout = _layout_like(trial, total.type.shape)
    value = total if total.type == layout else current_trace().copy(total, layout)
    return Tracer.new(value, isinstance(trial, np.generic))


def _last_pair(terms: list[Term], result: str, path: Sequence[Shape]) -> list[Term]:
    """Multiply terms until two are left. Each step of the path says which ones come next."""
    for step in path:
        taken = [terms.pop(position) for position in sorted(step, reverse=True)][::-1]
        while len(taken) > 1 and len(terms) + len(taken) > 2:
            (a, left), (b, right), *rest = taken
            needed = result + "".join(letters for _, letters in (*terms, *rest))
            kept = "".join(x for x in dict.fromkeys(left + right) if x in needed)
            taken = [(emit_product(current_trace(), a, b, Letters(left, right, kept)), kept), *rest]
        terms += taken
    return terms
