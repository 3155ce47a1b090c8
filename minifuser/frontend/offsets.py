"""`x[:, t]` and `x[i : i + 32]`, where the integer changes from call to call.

A `slice` node holds its start as a constant, so each `t` would need a trace of its own. But the
view has the same type for every `t`. So once `t` has been seen to change, NumPy makes the view when
the plan runs, and the kernels take it as they take any array. `x[:t]` changes shape, and is pinned.
"""

from __future__ import annotations

import operator
from typing import Any

from minifuser.frontend.operands import map_leaves, pinned, stand_ins
from minifuser.frontend.storage import LibraryView
from minifuser.frontend.trace import current_trace
from minifuser.frontend.tracer import StandIn, Tracer
from minifuser.ir import Attributes, TensorType, Value
from minifuser.ir.memory import allocate
from minifuser.ops.library import write_arguments


def view_at_offsets(x: Tracer, key: tuple[Any, ...]) -> Tracer | None:
    """None if the key holds no offset, or the view's shape follows one. The key has a `...`."""
    trace = current_trace()
    moving = [part for part in key if _moves(part)]
    if not moving or not all(_keeps_its_length(part) for part in moving if type(part) is slice):
        return None
    key = tuple(part if _moves(part) else _now(pinned(part, "an index")) for part in key)
    # NumPy checks the key on an array of which no element is touched, so it takes no memory.
    layout, stored = (TensorType.of(allocate(each)[_now(key)]) for each in (x.layout, x.value.type))
    slices = [_now(part) for part in moving if type(part) is slice]
    if any(each.stop - each.start not in layout.shape for each in slices):
        return None  # It reaches past the end, as the last of some batches may.

    inputs: list[Value] = []

    def number_of(operand: Any) -> int:
        inputs.append(operand.value)
        return len(inputs) - 1

    attributes = Attributes({"arguments": write_arguments((x, key), {}, number_of)})
    call = trace.emit_node("numpy::getitem", inputs, [trace.value("getitem", stored)], attributes)
    return x.viewed(LibraryView(call, 0, 0), layout)


def _moves(part: Any) -> bool:
    return any(current_trace().is_offset(each.value) for each in stand_ins(part))


def _now(key: Any) -> Any:
    """With the integers of this call."""

    def number(leaf: Any) -> Any:
        found = current_trace().evaluate(leaf.value) if isinstance(leaf, StandIn) else leaf
        return found if found is None or found is ... else operator.index(found)

    return map_leaves(number, key)


def _keeps_its_length(part: slice) -> bool:
    """A guess from the next step. If a call finds another length, it is traced again."""
    if part.step is not None or not (_moves(part.start) and _moves(part.stop)):
        return False
    start, stop = (current_trace().at_next_offsets(each.value) for each in (part.start, part.stop))
    return bool(stop - start == _now(part.stop) - _now(part.start))
