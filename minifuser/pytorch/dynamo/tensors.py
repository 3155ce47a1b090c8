"""Between tensors and arrays, which share their memory, and between their types."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import compress
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from minifuser.frontend.tracer import Tracer
from minifuser.ir import TensorType
from minifuser.ir.types import DTYPE_NAMES

NUMPY_DTYPES = {getattr(torch, dtype.name): dtype for dtype in DTYPE_NAMES}
SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


def as_array(item: Any) -> Any:
    if not isinstance(item, torch.Tensor):
        return item
    if isinstance(item, torch.nn.Parameter) and item.data_ptr() % item.element_size():
        # `from_pretrained` maps a file, in which a float may start at any byte. Kernels would need
        # a copy on every call. So move it once, as `Module.to` would.
        item.data = item.data.clone()
    return item.numpy(force=True)


def as_tensor(array: Any) -> torch.Tensor:
    """PyTorch has no read-only tensors. That is safe here, since no operator of a graph writes."""
    if not array.flags.writeable:
        interface = array.__array_interface__ | {"data": (array.ctypes.data, False)}
        array = np.asarray(SimpleNamespace(__array_interface__=interface, owner=array))
    return torch.from_numpy(array)


def layout_of(array: Any) -> TensorType:
    return array.layout if isinstance(array, Tracer) else TensorType.of(array)


class Sizes:
    """Once a size has changed, Dynamo makes it a symbol. This has their values in one call."""

    def __init__(self, declared: Iterable[Any], given: Iterable[Any]) -> None:
        self._values: dict[Any, Any] = {}
        for symbolic, real in zip(declared, given, strict=True):
            pairs: Any = [(symbolic, real)]
            if isinstance(symbolic, torch.Tensor) and real is not None:
                # The stride of an axis of size 1 may be anything.
                strides = zip(symbolic.stride(), layout_of(real).strides, strict=True)
                pairs = [*zip(symbolic.shape, real.shape, strict=True)]
                pairs += compress(strides, (size > 1 for size in real.shape))
            for size, number in pairs:
                if isinstance(size, torch.SymInt) and size.node.expr.is_Symbol:
                    self._values.setdefault(size.node.expr, int(number))

    def number(self, item: Any) -> Any:
        if not isinstance(item, SYMBOLIC):
            return item
        return item.node.pytype(item.node.expr.xreplace(self._values))

    def type_of(self, declared: torch.Tensor) -> TensorType:
        shape, strides = (map(self.number, each) for each in (declared.shape, declared.stride()))
        return TensorType.make(NUMPY_DTYPES[declared.dtype], [*shape], [*strides])
