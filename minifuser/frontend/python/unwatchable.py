"""Things whose state no guard can see. Naming one is fine, and using it ends the trace."""

from __future__ import annotations

from enum import Enum
from typing import Any, NoReturn

import numpy as np

from minifuser.frontend.python.snapshot import MAX_CONTAINER_ITEMS
from minifuser.frontend.python.trusted import is_ufunc_method
from minifuser.frontend.trace import refuse
from minifuser.ir.types import DTYPE_NAMES, PLAIN_ARRAYS

_TORCH_COMPILE = 'torch.compile(model, backend="minifuser")'
# NumPy's functions that cannot be library calls, by the reason that the user is given.
_WRITES = {"at", "copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask"}
_CALLS_BACK = {"apply_along_axis", "apply_over_axes", "fromfunction", "piecewise", "vectorize"}


class Unwatchable:
    def __init__(self, real: Any, name: str) -> None:
        self.real, self.name = real, name

    def refuse(self) -> NoReturn:
        refuse(*_cause_and_advice(self.real, self.name))

    def attribute(self, name: str) -> Any:
        self.refuse()

    def special(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        self.refuse()

    def assign(self, name: str, item: Any) -> None:
        self.refuse()


def _cause_and_advice(real: Any, name: str) -> tuple[str, str]:
    kind = type(real)
    owner = getattr(real, "__self__", None) if callable(real) else real
    module = str((callable(real) and getattr(real, "__module__", None)) or type(owner).__module__)
    if kind in PLAIN_ARRAYS:
        is_numeric = real.dtype in DTYPE_NAMES
        problem = "is not aligned in memory" if is_numeric else f"has the dtype {real.dtype}"
        return f"the array {name} {problem}", "Copy it to a plain array, with astype"
    if isinstance(real, np.ndarray):
        return f"{name} is a {kind.__name__}, which has its own arithmetic", "Pass a plain ndarray"
    if hasattr(kind, "__dlpack__"):  # A tensor of PyTorch's, or an array of JAX's.
        is_torchs = hasattr(kind, "detach")
        advice = f"Pass np.from_dlpack({name}{'.detach()' * is_torchs}), which shares its memory"
        cause = f"{name} is a {kind.__name__}, which has its own arithmetic"
        return cause, advice + f", or use {_TORCH_COMPILE}" * is_torchs
    if module.startswith("torch.") or any(x.__module__.startswith("torch.") for x in kind.__mro__):
        return f"{name} is PyTorch's", f"Use {_TORCH_COMPILE}"
    if {"random", "_random"} & set(module.split(".")):
        return f"{name} draws new numbers on each call", "Draw them outside and pass them in"
    if kind in (list, tuple, dict) and len(real) > MAX_CONTAINER_ITEMS:
        return f"{name} has over {MAX_CONTAINER_ITEMS:,} items", "Make it an array"
    if real is print or module in ("logging", "time", "_warnings", "io", "_io"):
        return f"{name} has to run on each call", "Move it outside the jitted function"
    if issubclass(real if isinstance(real, type) else kind, Enum):
        return f"{name} is an enum with methods or mutable values", "Pass a string or a plain enum"
    if not callable(real):
        return (
            f"{name} is a {kind.__name__}, whose state cannot be watched",
            "Use it outside the jitted function, and pass arrays in",
        )
    numpy_name = getattr(real, "__name__", "") if module == "numpy" or is_ufunc_method(real) else ""
    if numpy_name in _WRITES:
        return f"{name} writes to an operand", "Assign with [], or use np.where or np.bincount"
    if numpy_name in _CALLS_BACK:
        return f"{name} calls back into Python", "Write it with operations on whole arrays"
    return (
        f"{name} cannot be traced",
        "If it has no side effects, wrap it in minifuser.library_call; if it has, call it outside",
    )
