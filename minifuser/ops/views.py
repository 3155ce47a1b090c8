"""The five views. Every other (squeeze, flip, split, indexing, ...) is made of these."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from minifuser.ir.attributes import AttributeKind
from minifuser.ir.types import Array, Shape, TensorType, padded
from minifuser.ops.layouts import broadcast_shape, reshaped_type
from minifuser.ops.record import Op, Role


def _transpose_type(x: TensorType, axes: Shape) -> TensorType:
    if sorted(axes) != list(range(x.rank)):
        raise ValueError(f"{list(axes)} is not an order of the {x.rank} axes of {x.brief()}")
    return TensorType.make(x.dtype, [x.shape[a] for a in axes], [x.strides[a] for a in axes])


def _slice_type(x: TensorType, start: Shape, shape: Shape, step: Shape) -> TensorType:
    if not len(start) == len(shape) == len(step) == x.rank:
        raise ValueError(f"start, shape and step each need {x.rank} numbers for {x.brief()}")
    for axis, (first, count, by) in enumerate(zip(start, shape, step, strict=True)):
        ends = (first, first + (count - 1) * by) if count else ()
        if count < 0 or by == 0 or not all(0 <= end < x.shape[axis] for end in ends):
            raise ValueError(f"the slice does not fit axis {axis} of {x.brief()}")
    return TensorType.make(x.dtype, shape, [a * b for a, b in zip(x.strides, step, strict=True)])


def _slice_key(start: Shape, shape: Shape, step: Shape) -> tuple[Any, ...]:
    key: list[Any] = []
    for first, count, by in zip(start, shape, step, strict=True):
        stop = first + count * by  # Going backwards, -1 would mean the last element.
        key.append(slice(first, stop if stop >= 0 else None, by) if count else slice(0))
    return (*key, ...)


def _slice(x: Array, start: Shape, shape: Shape, step: Shape) -> Array:
    view: Array = x[_slice_key(start, shape, step)]
    return view


def _broadcast_type(x: TensorType, shape: Shape) -> TensorType:
    if min(shape, default=0) < 0 or broadcast_shape(x.shape, shape) != shape:
        raise ValueError(f"the shape {x.shape} does not broadcast to {shape}")
    return TensorType.make(x.dtype, shape, padded(x.strides, len(shape), fill=0))


def _reshape_type(x: TensorType, shape: Shape) -> TensorType:
    if min(shape, default=0) < 0 or math.prod(shape) != x.size:
        raise ValueError(f"cannot reshape {x.brief()} to {shape}")
    result = reshaped_type(x, shape)
    if result is None:
        raise ValueError(f"no strides can show {x} as {shape}: copy it first")
    return result


def _window_type(x: TensorType, axes: Shape, sizes: Shape) -> TensorType:
    """Each window is a new last axis, with the stride of the axis that it slides along.

    So [a, b, c, d] with a window of 3 is [[a, b, c], [b, c, d]], whose strides are [1, 1].
    """
    if len(axes) != len(sizes):
        raise ValueError(f"each of the axes {list(axes)} needs one size, not {list(sizes)}")
    shape, strides = [*x.shape], [*x.strides]
    for axis, size in zip(axes, sizes, strict=True):
        if not 0 <= axis < len(shape) or not 0 <= size <= shape[axis]:
            raise ValueError(f"a window of {size} does not fit axis {axis} of {x.brief()}")
        shape[axis] -= size - 1
        shape.append(size)
        strides.append(strides[axis])
    return TensorType.make(x.dtype, shape, strides)


def _window(x: Array, axes: Shape, sizes: Shape) -> Array:
    for axis, size in zip(axes, sizes, strict=True):
        x = sliding_window_view(x, size, axis)
    return x


def _view(name: str, infer: Any, numpy: Any, *attributes: str) -> Op:
    return Op(
        name, Role.VIEW, 1, infer, numpy, dict.fromkeys(attributes, AttributeKind.INTS), cost=0
    )


VIEWS = (
    _view("transpose", _transpose_type, lambda x, axes: x.transpose(axes), "axes"),
    _view("slice", _slice_type, _slice, "start", "shape", "step"),
    _view("broadcast", _broadcast_type, np.broadcast_to, "shape"),
    _view("reshape", _reshape_type, lambda x, shape: x.reshape(shape), "shape"),
    _view("window", _window_type, _window, "axes", "sizes"),
)
READ_ONLY_VIEWS = ("broadcast", "window")  # They may show one element in several places.
_BY_NAME = {op.name: op for op in VIEWS}


class View(NamedTuple):
    """A view that is not yet applied to anything: a node's kind and attributes."""

    kind: str
    attributes: dict[str, Shape]

    def type_from(self, source: TensorType) -> TensorType:
        """Raises ValueError for a reshape that these strides cannot express."""
        infer = _BY_NAME[self.kind].infer
        assert infer is not None
        return infer(source, **self.attributes)

    def of_array(self, array: Array) -> Array:
        result: Array = _BY_NAME[self.kind].numpy(array, **self.attributes)
        return result

    def as_key(self, source: Shape) -> tuple[Any, ...] | None:
        """What to write between brackets for this view, if it only slices, squeezes and expands."""
        if self.kind == "slice":
            return _slice_key(**self.attributes)
        if self.kind != "reshape" or not only_unit_axes_differ(source, self.attributes["shape"]):
            return None
        key: list[Any] = []
        wanted = iter(self.attributes["shape"])
        for size in source:
            while size != 1 and next(wanted) == 1:
                key.append(None)
            key.append(0 if size == 1 else slice(None))
        return (*key, *(None for _ in wanted), ...)

    def then(self, second: View) -> View | None:
        """One view that does both, if they are of one kind."""
        a, b = self.attributes, second.attributes
        if self.kind != second.kind:
            return None
        if self.kind == "transpose":
            return transposing(tuple(a["axes"][axis] for axis in b["axes"]))
        if self.kind == "slice":
            axes = range(len(a["start"]))
            start = tuple(a["start"][i] + b["start"][i] * a["step"][i] for i in axes)
            return slicing(start, b["shape"], tuple(a["step"][i] * b["step"][i] for i in axes))
        if self.kind == "window":
            return windowing(a["axes"] + b["axes"], a["sizes"] + b["sizes"])
        return second


def transposing(axes: Shape) -> View:
    return View("transpose", {"axes": axes})


def slicing(start: Shape, shape: Shape, step: Shape) -> View:
    return View("slice", {"start": start, "shape": shape, "step": step})


def reshaping(shape: Shape) -> View:
    return View("reshape", {"shape": shape})


def broadcasting(shape: Shape) -> View:
    return View("broadcast", {"shape": shape})


def windowing(axes: Shape, sizes: Shape) -> View:
    return View("window", {"axes": axes, "sizes": sizes})


def only_unit_axes_differ(first: Shape, second: Shape) -> bool:
    """Whether a reshape between them is just squeezing and unsqueezing."""
    return [size for size in first if size != 1] == [size for size in second if size != 1]


def follow_unit_reshape(operand: Shape, before: Shape, after: Shape) -> Shape:
    """`operand` broadcasts to `before`. Give it the unit axes that make it broadcast to `after`."""
    pairs = zip(padded(operand, len(before)), before, strict=True)
    sizes = (size for size, full in pairs if full != 1)
    return tuple(1 if full == 1 else next(sizes) for full in after)
