"""Mutable arrays on top of an immutable graph.

A `Storage` stands for one block of memory, and points at the graph value that it holds just now.
An array is a storage seen through some views. Writing makes a new value for the whole storage, so
every other view of it sees the change:

    y[1:3] = v     becomes     y.1 = concatenate(y[:1], v, y[3:])

That fuses with the ops around it. But for one row of a large argument, a kernel would copy all the
other rows. Such a write is the library call `numpy::setitem`, which a plan runs in place.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from minifuser.frontend.trace import Trace, current_trace, refuse
from minifuser.ir import Attributes, Node, TensorType, Value
from minifuser.ops.library import write_arguments
from minifuser.ops.splicing import splice, with_item
from minifuser.ops.views import READ_ONLY_VIEWS, View

# NumPy does a write if the array has this many bytes, and this many times the slice's elements.
LARGE_ARRAY, SMALL_SHARE = 1 << 18, 8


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

    def __eq__(self, other: object) -> bool:
        """Whether they show the same elements of whatever they look at."""
        return isinstance(other, LibraryView) and self._identity == other._identity

    @property
    def _identity(self) -> tuple[object, ...]:
        call = self.call
        others = with_item(call.inputs, self.operand, None)
        return call.kind, call.attributes.as_dict(), others, self.result

    @property
    def may_change_length(self) -> bool:
        """Whether a bound of a slice is an operand, as in `slice(None, _1, None)`."""
        return bool(re.search(r"slice\([^)]*_\d", self.call.attributes["arguments"]))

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
    """Store `new` where these views look."""
    trace = current_trace()
    first = len(trace.nodes)
    is_for_numpy = _is_for_numpy(trace, storage, views, new)
    if is_for_numpy and (written := _set_item(trace, storage.value, views, new)):
        # `x[i] = row` raises for a bad `i` just as `x[i]` does, so the view need not be made too.
        # But only the view `x[i:j]` notices that its length is no longer the one that was traced.
        library_views = (view for view in views if isinstance(view, LibraryView))
        trace.droppable.update(view.call for view in library_views if not view.may_change_length)
    else:
        written = _spliced(trace, storage, views, new)
    storage.value, storage.is_written = written, True
    trace.bookkeeping.update(trace.nodes[first:])
    trace.bytes_written += new.type.size * new.type.dtype.itemsize if views else 0


def _spliced(trace: Trace, storage: Storage, views: Sequence[AnyView], new: Value) -> Value:
    """Each view is undone in turn, the last one first."""
    sources = [storage.value]
    for view in views[:-1]:
        sources.append(read_view(trace, sources[-1], view))
    for source, view in reversed(list(zip(sources, views, strict=False))):
        new = _undo(trace, view, source, new)
    # Later results take their layout from this value, as NumPy's would from the real array.
    layout = storage.layout.packed()
    repeats_nothing = new.type.nbytes == layout.nbytes
    return new if new.type.packed() == layout and repeats_nothing else trace.copy(new, layout)


def _is_for_numpy(trace: Trace, storage: Storage, views: Sequence[AnyView], new: Value) -> bool:
    if storage.value.type.packed() != storage.layout.packed() or not trace.options.library_writes:
        return False
    if any(isinstance(view, LibraryView) for view in views):
        return True
    maker, size = trace.producers.get(storage.value), storage.layout.nbytes
    is_in_memory = maker is None or maker.kind == "numpy::setitem"  # No kernel passes over it.
    return (
        is_in_memory and size >= LARGE_ARRAY and new.type.size * SMALL_SHARE <= storage.layout.size
    )


def _set_item(trace: Trace, old: Value, views: Sequence[AnyView], new: Value) -> Value | None:
    """One `numpy::setitem` through all the views, if each can be written as a key."""
    inputs, keys, shape = [old], [], old.type.shape
    for view in views:
        if isinstance(view, LibraryView) and view.call.kind == "numpy::getitem":
            # The key's own operands are `_1`, `_2`, ... there, and come after the others here.
            key = view.call.attributes["arguments"].removeprefix("_0, ")
            keys.append(_renumbered(key, by=len(inputs) - 1))
            inputs += view.call.inputs[1:]
            shape = view.call.output.type.shape
        elif isinstance(view, View) and (parts := view.as_key(shape)):
            keys.append(write_arguments([parts], {}, id))
            shape = view.attributes["shape"]
        else:
            return None
    through = f", through=[{', '.join(keys[:-1])}]" if keys[:-1] else ""
    arguments = Attributes({"arguments": f"_0, {keys[-1]}, _{len(inputs)}{through}"})
    result = trace.value("setitem", old.type.packed())
    return trace.emit_node("numpy::setitem", (*inputs, new), [result], arguments).output


def _renumbered(text: str, by: int) -> str:
    return re.sub(r"(?<=_)\d+", lambda number: str(int(number[0]) + by), text)


def _undo(trace: Trace, view: AnyView, source: Value, new: Value) -> Value:
    """What `source` holds once `new` has been stored through this view of it."""
    if isinstance(view, LibraryView):
        if written := _set_item(trace, source, [view], new):
            return written
        cause = f"this writes through the view that {view.call.kind.unqualified} returned"
        refuse(cause, "Assign to the array itself, by index")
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
