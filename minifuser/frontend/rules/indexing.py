"""`x[key]` and `x[key] = items`. Slices are views, masks `where`, and index arrays gathers."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from minifuser.frontend.library_calls import record_library_call
from minifuser.frontend.offsets import view_at_offsets
from minifuser.frontend.operands import (
    as_operand,
    as_tracer,
    cast,
    depends_on_data,
    dummy,
    is_python_number,
    pinned,
)
from minifuser.frontend.rules.gathers import index_by_arrays
from minifuser.frontend.rules.registry import Data, rule
from minifuser.frontend.rules.ufuncs import elementwise
from minifuser.frontend.selection import Selection, unselected
from minifuser.frontend.trace import current_trace, refuse
from minifuser.frontend.tracer import Tracer
from minifuser.ir import Value
from minifuser.ir.types import DType, Shape, padded
from minifuser.ops.views import reshaping, slicing


@rule(operator.getitem)
def getitem(x: Tracer, key: Data) -> Any:
    if _is_mask_for(x, key):
        return Selection(x.value, key.value)
    basic = _as_basic(key)
    if basic is None:
        found = index_by_arrays(x, key if isinstance(key, tuple) else (key,))
        return record_library_call("numpy::getitem", (x, key), {}) if found is None else found
    view = _view(Tracer.new(x.value) if x.is_scalar else x, basic)
    picks_one_element = not view.ndim and not _has_ellipsis(basic)
    return Tracer.new(view.value, is_scalar=True) if picks_one_element else view


@rule(operator.setitem)
def setitem(x: Tracer, key: Data, items: Data) -> None:
    basic = _as_basic(key)
    if basic is not None and not x.is_scalar:
        target = _view(x, basic)
        if not _has_ellipsis(basic) and np.ndim(items) and not target.ndim:
            raise ValueError("setting an array element with a sequence.")
        _assign(target, items)
    elif _is_mask_for(x, key) and (wholes := unselected([items], Selection(x.value, key.value))):
        mask = key.reshape(key.shape + (1,) * (x.ndim - key.ndim))
        x.overwrite(
            elementwise("where", mask, Tracer.new(_fitted(wholes[0], x.dtype, x.shape)), x).value
        )
    else:
        x.overwrite(record_library_call("numpy::setitem", (x, key, items), {}).value)


@rule(np.copyto)
def copyto(dst: Data, src: Data, casting: Any = "same_kind", where: Data = True) -> None:
    if not isinstance(dst, Tracer) or (where is not True and as_tracer(where).dtype != bool):
        refuse("np.copyto is given no array to write to, or no boolean mask", "Assign with []")
    sample = src.__class__() if is_python_number(src) else np.empty(0, as_tracer(src).dtype)
    np.copyto(np.empty(0, dst.dtype), sample, casting)  # Raises if the cast is not allowed.
    if where is not True:
        src = np.where(
            np.broadcast_to(where, dst.shape), Tracer.new(_fitted(src, dst.dtype, dst.shape)), dst
        )
    _assign(dst, src)


def _assign(target: Tracer, items: Any) -> None:
    if isinstance(items, Tracer) and items.storage is target.storage:
        if items.views == target.views:
            return  # The second half of `x[1:] += y`.
        if _numpy_skips_its_copy(target, items):
            refuse("this assigns an array to itself at another step", "Copy the right side first")
    target.overwrite(_fitted(items, target.dtype, target.shape))


def _numpy_skips_its_copy(target: Tracer, items: Tracer) -> bool:
    """In `x[::2] = x[:5]` alone, NumPy reads elements that it has already overwritten."""
    if target.ndim != 1 or not items.ndim:
        return False
    reading, writing = items.layout.strides[-1], target.layout.strides[0]
    return reading != writing and reading * writing > 0


def _fitted(items: Any, dtype: DType, shape: Shape) -> Value:
    """Cast and broadcast as assignment does, which also drops leading axes of size 1."""
    trace = current_trace()
    source = as_operand(items) if is_python_number(items) else as_tracer(items, dtype).value
    value = cast(source, dtype)
    extra = value.type.rank - len(shape)
    if extra > 0 and value.type.shape == padded(value.type.shape[extra:], value.type.rank):
        value = trace.reshape(value, value.type.shape[extra:])
    return trace.broadcast(value, shape)


def _is_mask_for(x: Tracer, key: Any) -> bool:
    is_mask = isinstance(key, Tracer) and key.dtype == bool and key.ndim > 0
    return is_mask and key.shape == x.shape[: key.ndim]


def _as_basic(key: Any) -> tuple[Any, ...] | None:
    """The key as a tuple of ints, slices, `None` and `...`, if that is all that it holds."""
    parts = key if isinstance(key, tuple) else (key,)
    for part in parts:
        is_integer = isinstance(part, int | np.integer) and not isinstance(part, bool)
        if not (part is None or part is ... or is_integer or isinstance(part, slice)):
            return None
    if depends_on_data(parts):
        return None
    return parts


def _has_ellipsis(key: tuple[Any, ...]) -> bool:
    return any(part is ... for part in key)


def _view(x: Tracer, key: tuple[Any, ...]) -> Tracer:
    """One slice, then one reshape that drops and adds the axes of size 1."""
    if (moving := view_at_offsets(x, key if _has_ellipsis(key) else (*key, ...))) is not None:
        return moving
    key = tuple(int(p) if isinstance(p, np.integer) else p for p in pinned(key, "an index"))
    shape = dummy(x)[key].shape  # NumPy checks the key.
    parts = [part for part in key if part is not None]
    rest = parts.index(...) if ... in parts else len(parts)
    named = [part for part in parts if part is not ...]
    parts = [*named[:rest], *[slice(None)] * (x.ndim - len(named)), *named[rest:]]
    ranges = [
        range(size)[part] if isinstance(part, slice) else range(part % size, part % size + 1)
        for part, size in zip(parts, x.shape, strict=True)
    ]
    start = tuple(each.start if each else 0 for each in ranges)
    step = tuple(each.step if len(each) > 1 else 1 for each in ranges)
    sliced = x.viewed(slicing(start, tuple(map(len, ranges)), step))
    return sliced if sliced.shape == shape else sliced.viewed(reshaping(shape))
