"""The derivatives of gathers and library calls. Most of those only pick or place elements.

Indexing, `take` and their kin need no rule each. Run the same call on an array of positions, and
it says where each element of its result came from. The gradient goes back there:

    y = x[[2, 0, 2]]      places = arange(x.size)[[2, 0, 2]]      d_x = bincount(places, weights=g)
"""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from minifuser.autodiff.derivatives import DERIVATIVES, Masked, matmul_rule
from minifuser.autodiff.linear_algebra import LINEAR_ALGEBRA
from minifuser.frontend.operands import map_leaves
from minifuser.ir import Node, TensorType
from minifuser.ops.builder import Var, call_library
from minifuser.ops.contractions import dot_letters
from minifuser.ops.library import library_functions, read_arguments

Pairs = list[tuple[Var, Var | Masked]]  # An operand, and a gradient for it.

# For each function, the parameters whose elements it moves.
# fmt: off
_MOVERS = {f"numpy::{name}": parameters.split() for name, parameters in {
    "getitem": "a", "setitem": "array items", "take": "a", "take_along_axis": "arr",
    "compress": "a", "extract": "arr", "select": "choicelist default", "choose": "choices",
    "delete": "arr", "insert": "arr values", "pad": "array constant_values", "block": "arrays",
    "repeat": "a", "tile": "A", "resize": "a", "rot90": "m",
    "diag": "v", "diagflat": "v", "diagonal": "a", "linalg.diagonal": "x",
    "fft.fftshift": "x", "fft.ifftshift": "x", "lib.stride_tricks.sliding_window_view": "x",
}.items()}
# fmt: on


def library_gradients(node: Node, g: Var, y: Var, operands: Sequence[Var]) -> Pairs:
    """An operand that is left out has no rule."""
    args, kwargs = read_arguments(node.attributes["arguments"], operands)
    match node.kind, args:
        case "numpy::dot", [Var() as a, Var() as b]:  # Only a graph from an old file has this.
            subscripts = str(dot_letters(a.ndim, b.ndim))
            return list(zip(args, matmul_rule(g, y, a, b, subscripts), strict=True))
        case "numpy::bincount", [places, *rest] if weights := (rest or [kwargs.get("weights")])[0]:
            if isinstance(weights, Var):
                picked = TensorType.make(g.dtype, weights.shape)
                return [(weights, call_library("numpy::take", [g, places], {}, picked))]
        case kind, _ if kind in LINEAR_ALGEBRA:
            named = _by_name(kind, args, kwargs)
            matrices = [named[name] for name in ("a", "b") if name in named]
            if all(isinstance(each, Var) for each in matrices):
                return list(zip(matrices, LINEAR_ALGEBRA[kind](g, y, **named), strict=True))
        case kind, _ if kind in _MOVERS:
            return _moved_back(kind, g, _by_name(kind, args, kwargs), by_position=len(args))
    return []


def _by_name(kind: str, args: list[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    parameters = inspect.signature(library_functions()[kind]).parameters
    return dict(zip(parameters, args, strict=False)) | kwargs


def gather_rule(g: Var, y: Var, table: Var, indices: Var, axis: int) -> tuple[Var, None]:
    places = g.builder.append("iota", shape=table.shape).gather(indices, axis=axis)
    return _added_up(places, g, table.size).reshape(shape=table.shape), None


# It is entered from here, since it needs `bincount`, which is a library call.
DERIVATIVES["gather"] = gather_rule


def _moved_back(kind: str, g: Var, arguments: dict[str, Any], by_position: int) -> Pairs:
    """Number the sources' elements from 1, and move the numbers as the call moved the elements.

    For `x[[2, 2, 0]]` that gives [3, 3, 1]. `bincount` then adds each gradient to the element with
    its number. A literal source is numbered 0, and what it collects is dropped.
    """
    if kind == "numpy::pad" and not _pad_only_copies(**arguments):
        return []
    sources: list[tuple[Var, int]] = []
    count = 1

    def numbered(source: Any) -> Any:
        nonlocal count
        if not isinstance(source, Var):
            return 0
        sources.append((source, count))
        count += source.size
        return g.builder.append("iota", shape=source.shape) + sources[-1][1]

    items = [
        (name, map_leaves(numbered, given) if name in _MOVERS[kind] else given)
        for name, given in arguments.items()
    ]
    args, kwargs = [given for _, given in items[:by_position]], dict(items[by_position:])
    places = call_library(kind, args, kwargs, TensorType.make(np.int64, g.shape))
    sums = _added_up(places, g, count)
    is_used = _added_up(places, None, count) > 0  # `x[x > 0]` leaves some out: see masks.py.
    return [
        (source, Masked(_share(sums, source, start), _share(is_used, source, start)))
        for source, start in sources
    ]


def _pad_only_copies(mode: str = "constant", reflect_type: str = "even", **_: Any) -> bool:
    return mode in ("constant", "edge", "reflect", "symmetric", "wrap") and reflect_type == "even"


def _added_up(places: Var, g: Var | None, count: int) -> Var:
    """The sum of `g` at each place. With no `g`, how often each place occurs."""
    rows = [each.reshape(shape=(places.size,)) for each in (places, g) if each is not None]
    type = TensorType.make(np.int64 if g is None else np.float64, (count,))
    return call_library("numpy::bincount", rows, {"minlength": count}, type)


def _share(of_all: Var, source: Var, start: int) -> Var:
    return of_all.slice(start=(start,), shape=(source.size,), step=(1,)).reshape(shape=source.shape)
