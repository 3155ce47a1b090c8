"""Mutable arrays on top of an immutable graph.

A `Storage` stands for one block of memory, and points at the graph value that it holds just now.
An array is a storage seen through some views. Writing makes a new value for the whole storage, so
every other view of it sees the change:

    y[1:3] = v     becomes     y.1 = concatenate(y[:1], v, y[3:])
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from minifuser.frontend.trace import Trace, current_trace, refuse
from minifuser.ir import Attributes, Node, TensorType, Value
from minifuser.ops.splicing import splice, with_item
from minifuser.ops.views import READ_ONLY_VIEWS, View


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
        """Refuse a view that depends on the data: `np.trim_zeros(x)` moves when `x` changes."""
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
        inputs = with_item(call.inputs, view.operand, value)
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
    repeats_nothing = new.type.nbytes == layout.nbytes
    storage.value = (
        new if new.type.packed() == layout and repeats_nothing else trace.copy(new, layout)
    )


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
    if view.kind in READ_ONLY_VIEWS:
        raise ValueError("assignment destination is read-only")
    if not new.type.size:
        return source
    return splice(trace, source, new, view.attributes["start"], view.attributes["step"])
