"""Apply an elementwise op as NumPy would, with each of its silent conversions made a node.

    i32 array * 0.5   becomes   mul(cast[dtype="f64"](%x), Constant[value=f64{0.5}])

After this, an op's operands have the dtype that it computes in, and kernels need no rules.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from minifuser.ir import Value
from minifuser.ir.types import PYTHON_SCALARS, DType
from minifuser.ops.emitter import Emitter
from minifuser.ops.layouts import elementwise_type
from minifuser.ops.table import lookup

Operand = Value | bool | int | float | complex

_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")


def apply_elementwise(emitter: Emitter, kind: str, operands: Sequence[Operand]) -> Value:
    promote = lookup(kind).promote
    assert promote is not None
    kinds = [promotion_kind(operand) for operand in operands]
    if kind in _COMPARISONS and all(np.dtype(each).kind in "iu" for each in kinds):
        return _compare_integers(emitter, kind, operands)
    *working, result = promote(*kinds)
    inputs = [convert(emitter, *pair) for pair in zip(operands, working, strict=True)]
    # A cast packs a broadcast operand, so the layout comes from the operands as they were.
    originals = tuple(operand.type for operand in operands if isinstance(operand, Value))
    return emitter.emit(kind, *inputs, type=elementwise_type(result, originals))


def promotion_kind(operand: Operand) -> Any:
    """A dtype, or for a weak operand the Python type, as `ufunc.resolve_dtypes` wants them."""
    if not isinstance(operand, Value):
        return np.dtype(bool) if type(operand) is bool else type(operand)
    dtype = operand.type.dtype
    return PYTHON_SCALARS[dtype.kind] if operand.type.weak and dtype.kind != "b" else dtype


def convert(emitter: Emitter, operand: Operand, dtype: DType) -> Value:
    if isinstance(operand, Value):
        return emitter.cast(operand, dtype)
    with np.errstate(over="ignore"):
        return emitter.constant(np.array(operand, dtype))


def _compare_integers(emitter: Emitter, kind: str, operands: Sequence[Operand]) -> Value:
    """NumPy compares integers exactly, even where no dtype holds both: `uint8(5) > -1`."""
    arrays = [
        each.type.dtype for each in operands if isinstance(each, Value) and not each.type.weak
    ]
    dtypes = [_holding(operand, arrays) for operand in operands]
    common = np.result_type(*dtypes)
    if common.kind in "iu":
        return emitter.emit(kind, *(convert(emitter, operand, common) for operand in operands))

    # One is uint64 and the other is signed. If that one is negative, the answer is known.
    values = [convert(emitter, *pair) for pair in zip(operands, dtypes, strict=True)]
    signed = next(value for value in values if value.type.dtype.kind == "i")
    if_negative = lookup(kind).numpy(*(-1 if value is signed else 0 for value in values))
    otherwise = emitter.emit(kind, *(emitter.cast(value, np.dtype(np.uint64)) for value in values))
    is_negative = apply_elementwise(emitter, "less", [signed, 0])
    return emitter.emit("where", is_negative, emitter.constant(if_negative), otherwise)


def _holding(operand: Operand, preferred: list[DType]) -> DType:
    """An integer dtype that holds this operand. A run-time Python int is taken as int64."""
    if isinstance(operand, Value):
        return operand.type.dtype
    for dtype in (*preferred, np.dtype(np.int64), np.dtype(np.uint64)):
        if np.iinfo(dtype).min <= operand.real <= np.iinfo(dtype).max:
            return dtype
    raise OverflowError(f"the Python integer {operand} needs more than 64 bits")
