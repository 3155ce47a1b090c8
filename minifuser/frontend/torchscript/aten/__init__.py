"""PyTorch's operators, written in NumPy. ATen is PyTorch's name for its library of them."""

from minifuser.frontend.torchscript.aten import (  # noqa: F401 (they fill the table)
    activations,
    creation,
    indexing,
    layers,
    pointwise,
    products,
    reductions,
    scalars,
    views,
    windows,
)
from minifuser.frontend.torchscript.aten.table import apply, is_known

__all__ = ["apply", "is_known"]
