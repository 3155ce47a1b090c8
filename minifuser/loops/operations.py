"""What a nest computes, whatever its loops: operations, their loads and stores, and passes."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from minifuser.ir.types import DType
from minifuser.loops.axes import Axis, Number
from minifuser.ops.record import Role
from minifuser.ops.table import OPS, lookup

_REDUCTIONS = {op.name for op in OPS.values() if op.combiner and op.role is not Role.SCAN}
_SCANS = {op.name for op in OPS.values() if op.role is Role.SCAN}


class Operation(NamedTuple):
    """A node of the group, or the load of an input. It is named after its op, as in `exp_3`."""

    name: str
    kind: str
    dtype: DType
    inputs: tuple[str, ...] = ()
    constant: bytes = b""  # As bytes, so that 0.0 and -0.0 differ, and a NaN equals itself.
    contracts: tuple[str, ...] = ()  # The dimensions that only this product sums over.
    # For a gather, the array that it reads. Its inputs are the index, and an `iota` for the *place*
    # that the other axes give. The numbers `gather_3_size` and `gather_3_step` are of its own axis.
    table: str = ""

    @property
    def outputs(self) -> tuple[str]:
        return (self.name,)

    @property
    def value(self) -> Any:
        """That of a constant."""
        return np.frombuffer(self.constant, self.dtype)[0]

    @property
    def identity(self) -> Any:
        """What a reduction starts from, such as 0 for a sum."""
        identity = lookup(self.kind).identity
        assert identity is not None
        return identity(self.dtype)

    @property
    def is_float_sum(self) -> bool:
        return self.kind in ("sum", "matmul") and self.dtype.kind == "f"

    @property
    def is_reduction(self) -> bool:
        return self.kind in _REDUCTIONS

    @property
    def is_scan(self) -> bool:
        """Its value at each element is its accumulator's, so a pass can go on to use it."""
        return self.kind in _SCANS

    @property
    def reduces_row(self) -> bool:
        return self.kind in _REDUCTIONS and not self.contracts

    def combines(self, axis: Axis) -> bool:
        """Whether the steps of an axis are terms of this reduction, and not other results."""
        return axis.dimension.name in self.contracts if self.contracts else axis.is_reduced


class Access(NamedTuple):
    """Where a value is loaded from or stored to: at `start`, plus each index times its stride."""

    name: str  # Its array's, or `piece_0` and so on for the pieces of a concatenation.
    array: str  # Empty for an `iota`, whose value is the position itself.
    value: str
    start: Number
    strides: tuple[tuple[str, Number], ...]  # By dimension. It is broadcast along any other.

    @property
    def dimensions(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self.strides)

    def stride(self, dimension: str) -> Number:
        return dict(self.strides).get(dimension, 0)


class Pass(NamedTuple):
    """One pass over the elements of a row. Softmax has three: maximum, sum and store."""

    reductions: tuple[Operation, ...]
    stores: tuple[Access, ...]
    others: tuple[str, ...] = ()  # Values that lowering wants for itself, as to fill a tile.

    @property
    def wanted(self) -> list[str]:
        """The values that it computes for each element."""
        terms = (name for each in self.reductions for name in each.inputs)
        return [*terms, *(each.value for each in self.stores), *self.others]
