"""Operators that make a tensor, convert one, or ask about one. Devices and layouts are ignored."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from minifuser.frontend.operands import leaves_of
from minifuser.frontend.slopes import detached
from minifuser.pytorch.aten.table import op
from minifuser.pytorch.aten.tensors import (
    DTYPE_CODES,
    FLOAT,
    LONG,
    SHORT_NAMES,
    as_tensor,
    converted,
    dtype_for,
    is_number,
    is_tensor,
    numpy_call,
    result_type,
    sizes_of,
)

_IGNORED = {"layout", "device", "pin_memory", "memory_format", "requires_grad", "non_blocking"}


def _check_ignorable(options: dict[str, Any]) -> None:
    for name in options.keys() - _IGNORED:
        raise TypeError(f"there is no parameter '{name}'")


@op()
def full(size: Any, fill_value: Any, dtype: Any = None, *rest: Any, **options: Any) -> Any:
    _check_ignorable(options)
    fill = converted(fill_value, dtype_for(dtype, result_type(fill_value)))
    return numpy_call(np.full, sizes_of([size]), fill)


@op()
def full_like(input: Any, fill_value: Any, dtype: Any = None, *rest: Any, **options: Any) -> Any:
    _check_ignorable(options)
    fill = converted(fill_value, dtype_for(dtype, input.dtype))
    return numpy_call(np.full_like, input, fill, fill.dtype)


@op()
def new_full(
    input: Any, size: Any, fill_value: Any, dtype: Any = None, *rest: Any, **options: Any
) -> Any:
    return full(size, fill_value, code_of(input) if dtype is None else dtype, **options)


def _enter_filled(name: str, number: float) -> None:
    def sized(sizes: Any, size: Any, dtype: Any) -> tuple[Any, Any]:
        """In the printed IR, the dtype comes by position after the list of sizes."""
        if len(sizes) > 1 and isinstance(sizes[0], list | tuple):
            return sizes[0], sizes[1]
        return sizes_of(sizes or [size]), dtype

    @op(name)
    def new(*sizes: Any, size: Any = None, dtype: Any = None, **options: Any) -> Any:
        shape, dtype = sized(sizes, size, dtype)
        return full(shape, number, dtype, **options)

    @op(f"new_{name}")
    def of_same_dtype(
        input: Any, *sizes: Any, size: Any = None, dtype: Any = None, **options: Any
    ) -> Any:
        shape, dtype = sized(sizes, size, dtype)
        return new_full(input, shape, number, dtype, **options)

    @op(f"{name}_like")
    def alike(input: Any, dtype: Any = None, *rest: Any, **options: Any) -> Any:
        return full_like(input, number, dtype, **options)


_enter_filled("zeros", 0.0)
_enter_filled("ones", 1.0)
_enter_filled("empty", 0.0)


@op()
def arange(*bounds: Any, dtype: Any = None, **options: Any) -> Any:
    named = {name: options.pop(name) for name in ("start", "end", "step") if name in options}
    _check_ignorable(options)
    numbers = [each.item() if is_tensor(each) else each for each in (*bounds, *named.values())]
    if len(numbers) < (3 if "step" in named else 2 if "start" in named else 1):
        raise TypeError("give the end, or the start and the end, or those and the step")
    default = FLOAT if any(isinstance(each, float) for each in numbers) else LONG
    start, end, step = (0, *numbers, 1)[len(numbers) > 1 :][:3]
    if not step or (end - start) * step < 0 or not math.isfinite(end - start):
        raise ValueError(f"steps of {step} do not lead from {start} to {end}")
    kind, count = dtype_for(dtype, default), math.ceil((end - start) / step)
    if kind.kind != "f":  # The numbers become integers first, so a step of 1.5 is one of 1.
        start, step = int(start), int(step)
        count = len(range(start, int(end), step)) if kind == LONG else count
    places = numpy_call(np.arange, count)
    return converted(places if (start, step) == (0, 1) else start + places * step, kind)


@op()
def linspace(
    start: Any, end: Any, steps: int, dtype: Any = None, *rest: Any, **options: Any
) -> Any:
    _check_ignorable(options)
    if operator.index(steps) < 0:
        raise ValueError(f"the number of steps cannot be {steps}")
    kind, at = dtype_for(dtype, FLOAT), numpy_call(np.arange, steps)
    start, end = (converted(each, kind).astype(np.float64) for each in (start, end))
    if start.ndim or end.ndim:
        raise ValueError("the ends must be numbers, or tensors with no axes")
    step = (end - start) / max(steps - 1, 1)
    # The second half counts back from the end, so that the last element is exact.
    is_first_half = at < max(steps // 2, 1)
    return converted(
        np.where(is_first_half, start + at * step, end - (steps - 1 - at) * step), kind
    )


@op()
def eye(n: int, m: Any = None, dtype: Any = None, **options: Any) -> Any:
    _check_ignorable(options)
    is_diagonal = arange(n)[:, None] == arange(n if m is None else m)
    return converted(is_diagonal, dtype_for(dtype, FLOAT))


@op()
def scalar_tensor(number: Any, dtype: Any = None, *rest: Any, **options: Any) -> Any:
    return full([], number, DTYPE_CODES["float32"] if dtype is None else dtype, **options)


@op()
def tensor(data: Any, dtype: Any = None, *rest: Any, **options: Any) -> Any:
    _check_ignorable(options)
    default = result_type(*leaves_of(data)) if list(leaves_of(data)) else FLOAT
    return numpy_call(np.array, data, dtype_for(dtype, default))


@op("as_tensor")
def tensor_unless_it_is_one(data: Any, dtype: Any = None, *rest: Any, **options: Any) -> Any:
    return (to if is_tensor(data) else tensor)(data, dtype=dtype, **options)


@op()
def to(
    input: Any, *args: Any, dtype: Any = None, other: Any = None, copy: bool = False, **options: Any
) -> Any:
    """In all its forms, the dtype is the first integer or tensor, and `copy` the last bool."""
    _check_ignorable(options)
    given = [each for each in (*args, dtype, other) if each is not None]
    flags = [each for each in given if isinstance(each, bool)]
    wanted = (
        code_of(each) if is_tensor(each) else each
        for each in given
        if is_tensor(each) or (is_number(each) and not isinstance(each, bool))
    )
    is_copy = copy or (len(flags) > 1 and flags[-1])
    return input.astype(dtype_for(next(wanted, None), input.dtype), copy=is_copy)


@op("_to_copy")
def converted_copy(input: Any, dtype: Any = None, *rest: Any, **options: Any) -> Any:
    return to(input, dtype=dtype, copy=True, **options)


@op()
def type_as(input: Any, other: Any) -> Any:
    return converted(input, other.dtype)


def _enter_conversion(name: str) -> None:
    op(name)(lambda input, memory_format=None: converted(input, np.dtype(SHORT_NAMES[name])))


for _name in SHORT_NAMES:
    _enter_conversion(_name)


@op()
def copy(input: Any, src: Any, non_blocking: bool = False) -> Any:
    return np.broadcast_to(converted(src, input.dtype), input.shape)


@op()
def clone(input: Any, memory_format: Any = None) -> Any:
    return np.copy(input)


@op()
def contiguous(input: Any, memory_format: Any = None) -> Any:
    return input if input.flags.c_contiguous else input.copy()


@op("detach", "data")
def detach(input: Any) -> Any:
    return detached(input)


@op("cpu", "alias", "lift_fresh", "positive", "resolve_conj", "resolve_neg")
def itself(input: Any) -> Any:
    return input


@op("NumToTensor")
def number_to_tensor(number: Any) -> Any:
    return as_tensor(number)


@op("size", "shape")
def size(input: Any, dim: int | None = None) -> Any:
    return list(input.shape) if dim is None else input.shape[dim]


@op("dim", "ndim", "ndimension")
def dim(input: Any) -> int:
    return len(input.shape)


@op("numel", "nelement")
def numel(input: Any) -> int:
    return math.prod(input.shape)


@op("dtype")
def code_of(input: Any) -> int:
    return DTYPE_CODES[input.dtype.name]


@op("device")
def device(input: Any) -> str:
    return "cpu"


@op()
def is_floating_point(input: Any) -> bool:
    return bool(input.dtype.kind == "f")


@op("item", "ScalarImplicit")
def item(input: Any) -> Any:
    return input.item()
