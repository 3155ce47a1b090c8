"""The record of an op. Its derivative is in autodiff/, and its rewrites are in the passes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from minifuser.ir.attributes import AttributeKind
from minifuser.ir.types import DType, TensorType


class Role(Enum):
    """How an op takes part in fusion."""

    ELEMENTWISE = "elementwise"  # Each element of the result needs one element of each operand.
    REDUCTION = "reduction"  # Combines the elements along some axes.
    SCAN = "scan"  # A reduction along one axis that keeps each running total.
    GATHER = "gather"  # Reads its first operand wherever its second says.
    PRODUCT = "product"  # Multiplies the elements of two arrays, and sums along some axes.
    CONCAT = "concatenation"  # Stores each operand into a slice of the result.
    VIEW = "view"  # Moves no data: it only changes an offset and strides.
    CONSTANT = "constant"
    HOST = "host scalar"  # One number, which Python works out before the launch.
    LIBRARY = "library call"  # Has no kernel: NumPy runs it between kernels.
    GROUP = "fusion group"  # A subgraph that runs as one kernel.


KERNEL_ROLES = (Role.ELEMENTWISE, Role.REDUCTION, Role.SCAN, Role.GATHER, Role.PRODUCT, Role.CONCAT)


@dataclass(frozen=True)
class Op:
    """An op's type rule, its meaning in NumPy, its OpenCL, its role in fusion and its cost."""

    name: str
    role: Role
    arity: int | None  # None for any number of operands.

    # Both take the operands, then the attributes as keywords. `infer` is None where only running
    # the op can tell the type of its result.
    infer: Callable[..., TensorType] | None
    numpy: Callable[..., Any]
    attributes: Mapping[str, AttributeKind | None] = field(default_factory=dict)

    # OpenCL expressions, by the dtype kinds that they serve; elementwise.py explains them.
    opencl: Mapping[str, str] = field(default_factory=dict)
    cost: int = 1  # The time for one element, counted in additions.

    # Elementwise: from the operands' dtypes to those that it computes in, and last the result's.
    promote: Callable[..., tuple[DType, ...]] | None = None
    # Reduction, scan or product: the elementwise op that combines two terms, and the first value.
    combiner: str = ""
    identity: Callable[[DType], Any] | None = None

    is_exact: bool = True  # Whether a kernel gives NumPy's very bits, on floats too.
    optional: tuple[str, ...] = ()  # The attributes that a node may leave out.

    def expression(self, dtype: DType) -> str | None:
        """The OpenCL for operands of this dtype, if there is any."""
        for kinds, template in self.opencl.items():
            if dtype.kind in kinds:
                return template
        return None
