"""`y[mask]`, whose length depends on the data.

In `y[mask] *= 2` that length is never needed: the work can be done on all of `y`, and `where`
keeps the results that count. So a selection stays a whole array and a mask for as long as it can.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from minifuser.frontend.library_calls import record_library_call
from minifuser.frontend.trace import current_trace
from minifuser.frontend.tracer import Tracer
from minifuser.ir import Value
from minifuser.ir.types import DType
from minifuser.ops.table import is_literal

_SAME_MASK_DEPTH = 4  # Deep enough for `(abs(x) > 1) & (x < 5)` written out twice.


class Selection(Tracer):
    def __init__(self, whole: Value, mask: Value) -> None:
        self.whole, self.selected, self.is_scalar = whole, mask, False

    @property
    def is_lazy(self) -> bool:
        return "storage" not in self.__dict__

    @property
    def dtype(self) -> DType:
        return self.whole.type.dtype

    @property
    def ndim(self) -> int:
        return self.whole.type.rank - self.selected.type.rank + 1

    def __getattr__(self, name: str) -> Any:
        """Any other use needs the real elements, which a library call picks out."""
        if name not in ("storage", "views", "layout", "_last_read"):
            return super().__getattr__(name)
        operands = Tracer.new(self.whole), Tracer.new(self.selected)
        self.__dict__.update(record_library_call("numpy::getitem", operands, {}).__dict__)
        return self.__dict__[name]


def unselected(operands: Sequence[Any], like: Selection) -> list[Any] | None:
    """The operands as whole arrays, if each is selected as `like` is, or suits any row."""
    wholes = []
    for operand in operands:
        if isinstance(operand, Selection) and operand.is_lazy:
            if operand.ndim != like.ndim or not _same(
                operand.selected, like.selected, _SAME_MASK_DEPTH
            ):
                return None
            operand = Tracer.new(operand.whole)
        elif np.ndim(operand) >= like.ndim:
            return None
        wholes.append(operand)
    return wholes


def _same(one: Value, other: Value, depth: int) -> bool:
    """Whether two values are computed alike, as the masks in `y[y < 0] = -y[y < 0]` are."""
    if one is other:
        return True
    a, b = (current_trace().producers.get(value) for value in (one, other))
    if not depth or a is None or b is None or a.kind != b.kind or one.type != other.type:
        return False
    if is_literal(a):
        return bool(a.attributes["value"].tobytes() == b.attributes["value"].tobytes())
    is_plain = not a.kind.namespace and len(a.inputs) == len(b.inputs) > 0
    return (
        is_plain
        and a.attributes.as_dict() == b.attributes.as_dict()
        and all(_same(*pair, depth - 1) for pair in zip(a.inputs, b.inputs, strict=True))
    )
