"""OpenCL for an operation, from its entry in the op table."""

from __future__ import annotations

import numpy as np

from minifuser.codegen.context import Context
from minifuser.codegen.helpers import calls_in, replaces_op
from minifuser.codegen.spelling import literal, scalar_type, type_names
from minifuser.codegen.template import CodeTemplate
from minifuser.ir.symbol import CONSTANT
from minifuser.ir.types import DType
from minifuser.loops.operations import Operation
from minifuser.ops.table import lookup

# `x ** 3` as a product rounds twice, which is within the error of the far slower `pow`.
_SMALL_POWERS = {2: "$a * $a", 3: "$a * $a * $a", 4: "($a * $a) * ($a * $a)"}


def expression(context: Context, operation: Operation) -> str:
    if operation.kind == CONSTANT:
        return f"({context.type(operation.dtype)})({literal(operation.value, operation.dtype)})"
    operands = [context.nest.by_name[name] for name in operation.inputs]
    working = operands[1 if operation.kind == "where" else 0].dtype
    is_float_power = operation.kind == "pow" and operation.dtype.kind == "f"
    if is_float_power and operands[1].kind == CONSTANT and operands[1].value in _SMALL_POWERS:
        text = CodeTemplate(_SMALL_POWERS[operands[1].value]).format(a=operation.inputs[0])
    else:
        text = applied(context, operation.kind, working, *operation.inputs)
    return _as_result(context, operation, working, text)


def applied(context: Context, kind: str, dtype: DType, *operands: str) -> str:
    """An elementwise op on these operands."""
    scalar = scalar_type(dtype)
    template, types = lookup(kind).expression(dtype) or "", type_names(scalar, context.lanes)
    if replaces_op(kind, scalar, context.lanes, context.nest.target.has_own_functions):
        return context.call(kind, context.type(dtype), *operands)
    context.functions |= dict.fromkeys(calls_in(template, types))
    return CodeTemplate(template).format(types, **dict(zip("abc", operands, strict=False)))


def _as_result(context: Context, operation: Operation, working: DType, text: str) -> str:
    """Convert from the dtype that an op computes in to that of its result."""
    dtype, is_cast = operation.dtype, operation.kind == "cast"
    result, operand = context.type(dtype), context.type(working)
    if dtype.kind == "b" and is_cast:
        text += f" != ({operand})0"
    if dtype.kind == "b" and operation.kind not in ("copy", "where"):
        # A test gives -1 for true in a vector, and 1 in a scalar.
        return f"convert_{result}({text}) & ({result})1"
    if dtype == np.float16 and working.kind == "f":
        return context.call("round_to_half", operand if is_cast else result, text)  # Round once.
    if scalar_type(working) != scalar_type(dtype):
        text = f"convert_{result}({text})"
    return context.call("round_to_half", result, text) if dtype == np.float16 else text
