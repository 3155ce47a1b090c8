"""The table of operators. `torch.add`, `x.add`, `x + y` and `aten::add` are all one entry.

Parameters have PyTorch's names and order, so keywords work, and so do the printed IR's positions.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from minifuser.frontend.operands import leaves_of, map_leaves
from minifuser.pytorch.aten.aliasing import ROW_MAJOR, check_write, row_major
from minifuser.pytorch.aten.tensors import as_tensor, can_hold, is_tensor

Function = TypeVar("Function", bound=Callable[..., Any])

ON_TENSORS: dict[str, Callable[..., Any]] = {}
ON_OTHERS: dict[str, Callable[..., Any]] = {}  # For numbers and lists, as `aten::add(%i, %j)` is.
# The operators that write to their first operand, and have no plain twin such as `add_` has.
_ONLY_IN_PLACE = {"copy_": "copy", "zero_": "zeros_like", "fill_": "full_like"}


def op(*names: str) -> Callable[[Function], Function]:
    """Enter a function under these names, or else under its own."""

    def enter(function: Function) -> Function:
        ON_TENSORS.update(dict.fromkeys(names or [function.__name__], function))
        return function

    return enter


def _plain_twin(name: str) -> str | None:
    if name.startswith("__i") and f"__{name[3:]}" in ON_TENSORS:
        return f"__{name[3:]}"
    twin = _ONLY_IN_PLACE.get(name, name[:-1])
    is_in_place = name.endswith("_") and not name.endswith("__") and twin in ON_TENSORS
    # These would change a tensor's shape, or what it shows, and not its elements.
    changes_view = twin in ("t", "transpose", "squeeze", "unsqueeze", "swapaxes", "swapdims")
    return twin if is_in_place and not changes_view else None


def is_known(name: str) -> bool:
    return name in ON_TENSORS or name in ON_OTHERS or _plain_twin(name) is not None


def _is_on_tensors(first: Any = None, *others: Any) -> bool:
    """`2 * x` is, but `items[0] = x` is an operation on the list."""
    return not isinstance(first, list | tuple | dict) and any(map(is_tensor, (first, *others)))


def apply(name: str, /, *args: Any, **kwargs: Any) -> Any:
    if name in ON_OTHERS and not (name in ON_TENSORS and _is_on_tensors(*args, *kwargs.values())):
        return ON_OTHERS[name](*args, **kwargs)
    if name not in ON_TENSORS and (twin := _plain_twin(name)):
        result = apply(twin, *args, **kwargs)
        if type(args[0]) is list:  # `items += more` is printed as `aten::add_`.
            args[0][:] = result
            return args[0]
        return write_into(args[0], result) if is_tensor(args[0]) else result
    if (out := kwargs.pop("out", None)) is not None:
        return write_into(out, apply(name, *args, **kwargs))
    result = compute(name, *args, **kwargs)
    return map_leaves(row_major, result) if name in ROW_MAJOR else result


def compute(name: str, /, *args: Any, **kwargs: Any) -> Any:
    """In whatever layout NumPy gives it, which is enough for a graph with no writes."""
    result = ON_TENSORS[name](*args, **kwargs)
    if any(map(is_tensor, leaves_of(result))):  # NumPy gives a scalar where PyTorch has 0 axes.
        return map_leaves(lambda each: as_tensor(each) if is_tensor(each) else each, result)
    return result


def write_into(target: Any, result: Any) -> Any:
    if result.shape != target.shape:
        raise ValueError(f"a result of shape {result.shape} cannot replace one of {target.shape}")
    if not can_hold(target.dtype, result.dtype):
        raise TypeError(f"a {result.dtype} result cannot be written to a {target.dtype} tensor")
    if result is not target:
        check_write(target)
        target[...] = result
    return target
