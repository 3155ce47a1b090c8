"""Matrix products. Each becomes the op `matmul`, and elementwise ops around it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from minifuser.pytorch.aten.pointwise import mul, scaled
from minifuser.pytorch.aten.table import op
from minifuser.pytorch.aten.tensors import converted


def check_same_dtype(input: Any, other: Any) -> None:
    if input.dtype != other.dtype:
        raise TypeError(f"both must have one dtype, but they have {input.dtype} and {other.dtype}")


@op()
def matmul(input: Any, other: Any) -> Any:
    check_same_dtype(input, other)
    if not (input.ndim and other.ndim) or input.shape[-1] != other.shape[-min(other.ndim, 2)]:
        raise ValueError(f"the shapes {input.shape} and {other.shape} cannot be multiplied")
    return input @ other


def _product(name: str, *ranks: int) -> Callable[..., Any]:
    @op(name)
    def product(input: Any, mat2: Any) -> Any:
        if (input.ndim, mat2.ndim) != ranks:
            raise ValueError(f"expected the ranks {ranks}, not {input.ndim, mat2.ndim}")
        return matmul(input, mat2)

    return product


mm, bmm = _product("mm", 2, 2), _product("bmm", 3, 3)
mv, dot = _product("mv", 2, 1), _product("dot", 1, 1)


def _added(input: Any, product: Any, beta: Any, alpha: Any) -> Any:
    """With a `beta` of 0, even a NaN in `input` is ignored."""
    if beta == 0:
        return scaled(product, alpha)
    if np.broadcast_shapes(input.shape, product.shape) != product.shape:
        raise ValueError(f"the shape {input.shape} cannot be added to one of {product.shape}")
    return scaled(input, beta) + scaled(product, alpha)


@op()
def addmm(input: Any, mat1: Any, mat2: Any, beta: Any = 1, alpha: Any = 1) -> Any:
    return _added(input, mm(mat1, mat2), beta, alpha)


@op()
def baddbmm(input: Any, batch1: Any, batch2: Any, beta: Any = 1, alpha: Any = 1) -> Any:
    return _added(input, bmm(batch1, batch2), beta, alpha)


@op()
def addmv(input: Any, mat: Any, vec: Any, beta: Any = 1, alpha: Any = 1) -> Any:
    return _added(input, mv(mat, vec), beta, alpha)


@op()
def outer(input: Any, vec2: Any) -> Any:
    return mul(input[:, None], vec2)


@op()
def linear(input: Any, weight: Any, bias: Any = None) -> Any:
    product = matmul(input, weight.T)
    return product if bias is None else product + converted(bias, product.dtype)


@op()
def einsum(equation: str, *operands: Any) -> Any:
    """In the printed IR, the operands come as a list, and then a path that is only a hint."""
    tensors = operands[0] if isinstance(operands[0], list | tuple) else operands
    if any(each.dtype.kind != "f" for each in tensors):
        raise TypeError("only floats are supported")  # For integers, the dtype follows the path.
    return np.einsum(equation, *tensors)
