"""PyTorch's operators, written in NumPy. ATen is PyTorch's name for its library of them."""

from minifuser.pytorch.aten import (  # noqa: F401 (they fill the table)
    activations,
    attention,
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
from minifuser.pytorch.aten.table import apply, is_known

__all__ = ["apply", "is_known"]
