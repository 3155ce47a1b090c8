"""What shares memory in a script. That follows from layouts, and NumPy's are not always PyTorch's.

PyTorch's `softmax(x.t())` is row-major, so `.view(-1)` of it is a view. NumPy's keeps the order of
`x.t()`, and the same reshape is a copy, so a write to it would be lost. There are two defences:
the operators below get PyTorch's layout, and a write is refused after a `view` that still copies.
"""

from __future__ import annotations

import weakref
from contextvars import ContextVar
from typing import Any

import numpy as np

from minifuser.errors import ScriptError
from minifuser.frontend.trace import current_trace, is_tracing
from minifuser.frontend.tracer import Tracer
from minifuser.pytorch.aten.tensors import is_tensor

# fmt: off
ROW_MAJOR = {
    "softmax", "log_softmax", "F.softmax", "F.log_softmax", "_softmax", "_log_softmax",
    "cat", "concat", "concatenate", "stack", "hstack", "vstack", "pad", "constant_pad_nd", "roll",
    "tril", "triu", "topk", "gather", "index_select", "repeat_interleave", "cumsum", "cumprod",
    "sum", "mean", "prod", "amax", "amin", "var", "std", "logsumexp", "layer_norm",
    "native_layer_norm", "matmul", "bmm", "linear", "masked_fill", "nonzero",
}
# fmt: on

# The memory on both sides of each `view` of this run that had to copy. No write may go there.
_copied: ContextVar[list[weakref.ref[Any]] | None] = ContextVar("copied", default=None)


def row_major(tensor: Any) -> Any:
    """A batch of images with the channels last stays so, as in PyTorch."""
    if not is_tensor(tensor) or tensor.flags.c_contiguous:
        return tensor
    is_channels_last = tensor.ndim == 4 and tensor.transpose(0, 2, 3, 1).flags.c_contiguous
    return tensor if is_channels_last else tensor.copy()


def start_run() -> None:
    _copied.set([])


def note_view(original: Any, view: Any) -> None:
    if (copied := _copied.get()) is not None and view.size and _owner(view) is not _owner(original):
        copied += (weakref.ref(_owner(each)) for each in (original, view))


def check_write(target: Any) -> None:
    if any(each() is _owner(target) for each in _copied.get() or ()):
        problem = (
            "an earlier `view` of this tensor had to copy it, so this write would reach only one "
            "of the two. Call .contiguous() before .view(), or use .reshape() for a copy"
        )
        raise ScriptError(f"{current_trace().here()}: {problem}" if is_tracing() else problem)


def _owner(tensor: Any) -> Any:
    if isinstance(tensor, Tracer):
        return tensor.storage
    return tensor.base if isinstance(tensor.base, np.ndarray) else tensor
