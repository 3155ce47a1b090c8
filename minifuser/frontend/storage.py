"""Mutable arrays on top of an immutable graph.

A `Storage` stands for one block of memory, and points at the graph value that it holds just now.
An array is a storage seen through some views. Writing makes a new value for the whole storage, so
every other view of it sees the change:

    y[1:3] = v     becomes     y.1 = concatenate(y[:1], v, y[3:])
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from minifuser.frontend.trace import Trace, current_trace, refuse
from minifuser.ir import Attributes, Node, TensorType, Value
from minifuser.ir.types import Shape
from minifuser.ops.views import View


@dataclass(eq=False)
class Storage:
    value: Value
    layout: TensorType  # That of the real array.
    is_written: bool = False


@dataclass(frozen=True, eq=False)
class LibraryView:
    """A view that only its library call can make, such as `np.diagonal` or `x[x.argmax()]`."""

    call: Node
    operand: int  # Which input is looked at, and which result is the view.
    result: int

    def check_repeatable(self) -> None:
        """Most views follow from shapes alone. These would come out otherwise on other numbers."""
        kind = self.call.kind
        if kind.namespace == "user" or kind.unqualified in ("trim_zeros", "real_if_close"):
            refuse(f"{kind.unqualified} returns a view of an array that changes", "Copy the view")


AnyView = View | LibraryView


def read_view(trace: Trace, value: Value, view: AnyView) -> Value:
    if isinstance(view, View):
        return trace.view(value, view)
    call = view.call
    if call.inputs[view.operand] is not value:
        view.check_repeatable()
        inputs = _with(call.inputs, view.operand, value)
        outputs = [trace.value(output.name, output.type) for output in call.outputs]
        call = trace.emit_node(call.kind, inputs, outputs, call.attributes)
    return call.outputs[view.result]


def write(storage: Storage, views: Sequence[AnyView], new: Value) -> None:
    """Store `new` where these views look. Each view is undone in turn, the last one first."""
    trace = current_trace()
    sources = [storage.value]
    for view in views[:-1]:
        sources.append(read_view(trace, sources[-1], view))
    for source, view in reversed(list(zip(sources, views, strict=False))):
        new = _undo(trace, view, source, new)
    # Later results take their layout from this value, as NumPy's would from the real array.
    layout, storage.is_written = storage.layout.packed(), True
    is_alike = new.type.packed() == layout and new.type.nbytes == layout.nbytes  # No broadcast.
    storage.value = new if is_alike else trace.copy(new, layout)


def _undo_library_view(trace: Trace, view: LibraryView, source: Value, new: Value) -> Value:
    call = view.call
    if call.kind != "numpy::getitem":
        refuse(
            f"this writes through the view that {call.kind.unqualified} returned",
            "Assign to the array itself, by index",
        )
    arguments = Attributes({"arguments": f"{call.attributes['arguments']}, _{len(call.inputs)}"})
    result = trace.value("setitem", source.type.packed())
    trace.emit_node("numpy::setitem", (source, *call.inputs[1:], new), [result], arguments)
    return result


def _undo(trace: Trace, view: AnyView, source: Value, new: Value) -> Value:
    if isinstance(view, LibraryView):
        return _undo_library_view(trace, view, source, new)
    if view.kind == "transpose":
        axes = view.attributes["axes"]
        return trace.transpose(new, sorted(range(len(axes)), key=axes.__getitem__))
    if view.kind == "reshape":
        return trace.reshape(new, source.type.shape)
    if view.kind == "broadcast":
        raise ValueError("assignment destination is read-only")
    if not new.type.size:
        return source
    return _splice(trace, source, new, view.attributes["start"], view.attributes["step"])


def _splice(
    trace: Trace, old: Value, new: Value, start: Shape, step: Shape, axis: int = 0
) -> Value:
    """`old` with a slice replaced by `new`, one axis at a time."""
    if axis == old.type.rank:
        return new
    first, count, by = start[axis], new.type.shape[axis], step[axis]
    if axis + 1 < old.type.rank:
        new = _splice(trace, _cut(trace, old, axis, first, count, by), new, start, step, axis + 1)
    if by < 0:
        new = _cut(trace, new, axis, count - 1, count, -1)
        first, by = first + (count - 1) * by, -by
    size, middle = old.type.shape[axis], [new]
    stop = first + (count - 1) * by + 1
    if by > 1 and count > 1:
        # Whole rows of `by` fold best. If the last would stick out, its one element goes apart.
        rows = count if count * by <= size else count - 1
        begin = min(first, size - rows * by)
        stretch = _cut(trace, old, axis, begin, rows * by)
        middle = [_interleave(trace, stretch, _cut(trace, new, axis, 0, rows), axis, first - begin)]
        middle += [_cut(trace, new, axis, rows, 1)] if rows < count else []
        first, stop = begin, begin + rows * by + count - rows
    before = [_cut(trace, old, axis, 0, first)] if first else []
    after = [_cut(trace, old, axis, stop, size - stop)] if stop < size else []
    pieces = [*before, *middle, *after]
    if len(pieces) == 1:
        return pieces[0]
    return trace.emit("concatenate", *pieces, axis=axis, type=old.type.packed())


def _interleave(trace: Trace, old: Value, new: Value, axis: int, offset: int) -> Value:
    """Fold the axis into one row for each new element, and those elements are one column."""
    shape, step = new.type.shape, old.type.shape[axis] // new.type.shape[axis]
    folded = trace.reshape(old, (*shape[: axis + 1], step, *shape[axis + 1 :]))
    column = trace.reshape(new, (*shape[: axis + 1], 1, *shape[axis + 1 :]))
    start = _with((0,) * folded.type.rank, axis + 1, offset)
    joined = _splice(trace, folded, column, start, (1,) * folded.type.rank)
    return trace.reshape(joined, old.type.shape)


def _cut(trace: Trace, value: Value, axis: int, first: int, count: int, step: int = 1) -> Value:
    rank, shape = value.type.rank, value.type.shape
    start, steps = _with((0,) * rank, axis, first), _with((1,) * rank, axis, step)
    return trace.slice(value, start, _with(shape, axis, count), steps)


def _with(items: tuple[Any, ...], position: int, item: Any) -> tuple[Any, ...]:
    return (*items[:position], item, *items[position + 1 :])
