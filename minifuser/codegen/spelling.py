"""How dtypes and constants are spelled in OpenCL C.

Beware: OpenCL's `float16` is a vector of 16 floats. NumPy's float16 is OpenCL's `half`, which many
devices can store but not compute with, so kernels compute it as `float` and round after each op.
"""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from minifuser.codegen.template import TemplateEnv
from minifuser.ir.printer import format_number
from minifuser.ir.types import DType

_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long"}


def scalar_type(dtype: DType) -> str:
    """The type that a value of this dtype has in a register."""
    if dtype.kind == "f":
        return "double" if dtype.itemsize == 8 else "float"
    return ("" if dtype.kind == "i" else "u") + _INTEGERS[dtype.itemsize]


def memory_type(dtype: DType) -> str:
    return "ushort" if dtype == np.float16 else scalar_type(dtype)


def vector_type(scalar: str, lanes: int) -> str:
    return scalar if lanes == 1 else f"{scalar}{lanes}"


@cache
def type_names(scalar: str, lanes: int) -> TemplateEnv:
    """The types that an op's expression or a helper may name."""
    signed = {"float": "int", "double": "long"}.get(scalar, scalar.removeprefix("u"))
    return TemplateEnv(
        E=scalar,
        N=vector_type("", lanes),
        T=vector_type(scalar, lanes),
        S=vector_type(signed, lanes),
        U=vector_type(f"u{signed}", lanes),
        W=vector_type("ulong" if signed == "long" else "uint", lanes),
        BITS=str(8 * next(size for size, name in _INTEGERS.items() if name == signed)),
        FRACTION="52" if scalar == "double" else "23",
        BIAS="1023" if scalar == "double" else "127",
        F="" if scalar == "double" else "f",
    )


def kind_of(scalar: str) -> str:
    """NumPy's letter for a C type."""
    return "f" if scalar in ("float", "double") else "u" if scalar.startswith("u") else "i"


def literal(number: Any, dtype: DType) -> str:
    """C text for exactly this number."""
    if dtype.kind == "f":
        real = np.float64(number) if dtype.itemsize == 8 else np.float32(number)
        if not np.isfinite(real):
            return "NAN" if np.isnan(real) else "INFINITY" if real > 0 else "-INFINITY"
        return format_number(real) + ("" if dtype.itemsize == 8 else "f")
    whole = int(number)
    if whole == -(2**63):
        return "LONG_MIN"  # C reads -n as the negation of n, and this n does not fit.
    return str(whole) + ("UL" if whole >= 2**63 else "")
