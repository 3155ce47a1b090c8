"""Tell PyTorch's objects from others. If nobody has imported PyTorch, there are none."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from minifuser.errors import ScriptError
from minifuser.frontend.operands import leaves_of, map_leaves


def is_imported() -> bool:
    return sys.modules.get("torch") is not None  # None is how a program forbids an import.


def is_module(item: Any) -> bool:
    return is_imported() and isinstance(item, sys.modules["torch"].nn.Module)


def has_tensors(items: Any) -> bool:
    return is_imported() and any(map(_is_tensor, leaves_of(items)))


def with_arrays(items: Any) -> Any:
    """Each tensor becomes an array that shares its memory."""
    return map_leaves(_as_array, items) if has_tensors(items) else items


def _is_tensor(item: Any) -> bool:
    return isinstance(item, sys.modules["torch"].Tensor)


def _as_array(item: Any) -> Any:
    try:
        return np.from_dlpack(item.detach()) if _is_tensor(item) else item
    except (BufferError, RuntimeError) as error:
        problem = f"a tensor of {item.dtype} on {item.device} cannot be read as an array"
        raise ScriptError(f"{problem}. Call .float().cpu() on it first") from error
