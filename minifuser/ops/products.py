"""The one op for every product of two arrays: `@`, `dot`, `einsum`, `tensordot` and `inner`.

    %y = matmul(%a, %b)                              means   a @ b
    %y = matmul[subscripts="ij,i->j"](%a, %b)        means   np.einsum("ij,i->j", a, b)

Either is a *contraction*: it multiplies elements, and sums over each letter that the result lacks.
It stays one node. Written as a broadcast, a `mul` and a `sum`, NumPy would need an array of all the
terms, and those of two matrices of 1,000 by 1,000 fill 4 GB.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from string import ascii_letters
from typing import Any, NamedTuple

import numpy as np

from minifuser.ir import AttributeKind, Node, TensorType
from minifuser.ir.types import Array, Shape
from minifuser.ops.layouts import broadcast_shape
from minifuser.ops.record import Op, Role

_SUBSCRIPTS = re.compile(r"([a-zA-Z]*),([a-zA-Z]*)->([a-zA-Z]*)")
_BATCH_LETTERS = [letter for letter in ascii_letters if letter not in "ijk"]


class Letters(NamedTuple):
    """A letter for each axis. Axes with one letter have one size, or else 1, which broadcasts."""

    left: str
    right: str
    result: str

    @property
    def summed(self) -> str:
        return "".join(dict.fromkeys(x for x in self.left + self.right if x not in self.result))

    def sizes(self, left: Shape, right: Shape) -> dict[str, int]:
        sizes: dict[str, int] = {}
        for letter, size in zip(self.left + self.right, left + right, strict=True):
            if sizes.get(letter, 1) == 1:
                sizes[letter] = size
            elif size not in (1, sizes[letter]):
                raise ValueError(f"in {self}, {letter} has the sizes {sizes[letter]} and {size}")
        return sizes

    def __str__(self) -> str:
        return f"{self.left},{self.right}->{self.result}"


def letters_of(node: Node) -> Letters:
    left, right = (value.type.rank for value in node.inputs)
    return read_letters(left, right, **node.attributes.as_dict())


def sizes_of(node: Node) -> dict[str, int]:
    return letters_of(node).sizes(*(value.type.shape for value in node.inputs))


def multiplications(node: Node) -> int:
    return math.prod(sizes_of(node).values())


@lru_cache(maxsize=256)
def read_letters(left_rank: int, right_rank: int, subscripts: str | None = None) -> Letters:
    """Without subscripts, those of `@`: `ik,kj->ij`, with any batch axes in front."""
    if subscripts is None:
        batch = "".join(_BATCH_LETTERS[: max(left_rank, right_rank, 2) - 2])
        left = (batch + "ik")[-left_rank:]
        right = (batch + "kj")[-right_rank:] if right_rank > 1 else "k"
        return Letters(left, right, batch + "i" * (left_rank > 1) + "j" * (right_rank > 1))
    match = _SUBSCRIPTS.fullmatch(subscripts)
    if not match or any(len(set(each)) < len(each) for each in match.groups()):
        raise ValueError(f"{subscripts!r} must be like 'ik,kj->ij', with no letter twice in a part")
    letters = Letters(*match.groups())
    if (len(letters.left), len(letters.right)) != (left_rank, right_rank):
        raise ValueError(
            f"{subscripts!r} does not fit operands of {left_rank} and {right_rank} axes"
        )
    if not set(letters.result) <= set(letters.left + letters.right):
        raise ValueError(f"the result of {subscripts!r} has a letter that neither operand has")
    return letters


def _product_type(a: TensorType, b: TensorType, subscripts: str | None = None) -> TensorType:
    if subscripts is None:
        if not a.rank or not b.rank or a.shape[-1] != b.shape[max(b.rank - 2, 0)]:
            raise ValueError(f"cannot multiply matrices of shapes {a.shape} and {b.shape}")
        broadcast_shape(a.shape[:-2], b.shape[:-2])  # Raises if the batches do not fit.
    letters = read_letters(a.rank, b.rank, subscripts)
    sizes = letters.sizes(a.shape, b.shape)
    return TensorType.make(np.result_type(a.dtype, b.dtype), [sizes[x] for x in letters.result])


def _product(a: Array, b: Array, subscripts: str | None = None) -> Any:
    """`np.einsum` does not call BLAS. So make each operand a batch of matrices, which `@` takes."""
    if subscripts is None:
        return np.matmul(a, b)
    letters = read_letters(a.ndim, b.ndim, subscripts)
    sizes = letters.sizes(a.shape, b.shape)
    batch = [x for x in letters.result if x in letters.left and x in letters.right]
    rows = [x for x in letters.result if x not in letters.right]
    columns = [x for x in letters.result if x not in letters.left]

    def matrices(array: Array, own: str, *groups: Sequence[str]) -> Array:
        order = [x for group in (batch, *groups) for x in group]
        own += "".join(x for x in order if x not in own)
        turned = array[(..., *[None] * (len(own) - array.ndim))].transpose([*map(own.index, order)])
        shape = [*turned.shape[: len(batch)], *(sizes[x] for x in order[len(batch) :])]
        merged = (math.prod(sizes[x] for x in group) for group in groups)
        return np.broadcast_to(turned, shape).reshape(*shape[: len(batch)], *merged)

    left = matrices(a, letters.left, rows, letters.summed)
    right = matrices(b, letters.right, letters.summed, columns)
    order = [*batch, *rows, *columns]
    result = np.matmul(left, right).reshape([sizes[x] for x in order])
    return result.transpose([*map(order.index, letters.result)])


PRODUCT = Op(
    "matmul",
    Role.PRODUCT,
    2,
    _product_type,
    _product,
    {"subscripts": AttributeKind.STRING},
    optional=("subscripts",),
    combiner="add",
    identity=lambda dtype: 0,
    is_exact=False,
)
