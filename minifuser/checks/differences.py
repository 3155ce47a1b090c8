"""How far one array is from the one that NumPy gives, and whether that is too far."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from minifuser.ir import TensorType
from minifuser.ir.types import Array

WORST_KEPT = 5
# The upper ends of the histogram's bins, in ULP.
ULP_BINS = (0, 1, 2, 4, 16, 256, np.inf)


@dataclass(frozen=True)
class Element:
    index: tuple[int, ...]
    got: str
    expected: str
    ulps: float


@dataclass(frozen=True)
class Difference:
    """The largest errors in one array. An ULP is the gap between two neighbouring floats."""

    name: str
    mismatches: int  # Elements that are further off than rounding can explain.
    absolute: float = 0
    relative: float = 0
    ulps: float = 0  # For integers, the same as `absolute`.
    share: float = 0  # How much of its allowance an element uses. Above 1 is a mismatch.
    worst: tuple[Element, ...] = ()  # Mismatches first.
    histogram: tuple[int, ...] = (0,) * len(ULP_BINS)
    nans: int = 0  # Elements that are NaN in both, and so agree without showing much.
    problem: str = ""  # Set if the two cannot even be compared.

    @property
    def where(self) -> str:
        index = self.worst[0].index if self.worst else ()
        return f"{self.name} at {list(index)}" if index else self.name


def distance(got: Array, expected: Array) -> Array:
    """|got - expected| in float64. Two NaNs are 0 apart, and a NaN and a number infinitely far."""
    with np.errstate(all="ignore"):
        if expected.dtype.kind in "iu":  # Subtract first: float64 cannot hold every integer.
            larger, smaller = np.maximum(got, expected), np.minimum(got, expected)
            gap = larger.astype(np.uint64) - smaller.astype(np.uint64)
            return np.asarray(gap, np.float64)
        gap = abs(np.subtract(got, expected, dtype=np.promote_types(expected.dtype, np.float64)))
    agree = (got == expected) | (np.isnan(got) & np.isnan(expected))
    return np.where(agree, 0, np.where(np.isnan(gap), np.inf, gap))


def last_place(array: Array) -> Array:
    """The size of one ULP at each element."""
    if array.dtype.kind not in "fc":
        return np.ones(array.shape)
    limits = np.finfo(array.dtype)
    # The largest float has no neighbour above it, but half of it has the same digits.
    size = np.fmin(abs(array), limits.max)
    unit = np.where(size > 1, 2 * np.spacing(size / 2), np.spacing(np.fmin(size, 1)))
    return np.asarray(unit, np.float64)


def compare(name: str, got: Any, expected: Any, allowed: Array | float = 0) -> Difference:
    got, expected = np.asarray(got), np.asarray(expected)
    if (got.dtype, got.shape) != (expected.dtype, expected.shape):
        found, wanted = (TensorType.of(array).brief() for array in (got, expected))
        return Difference(name, max(expected.size, 1), problem=f"it is {found}, not {wanted}")

    errors = distance(got, expected)
    wrong = errors > allowed
    with np.errstate(all="ignore"):
        ulps = errors / last_place(expected)
        share = np.where(
            errors > 0, np.nan_to_num(np.divide(errors, allowed), nan=1, posinf=np.inf), 0
        )
        relative = np.where(np.isinf(errors), np.inf, errors / abs(expected * 1.0))
    return Difference(
        name,
        mismatches=int(np.count_nonzero(wrong)),
        absolute=float(errors.max(initial=0)),
        relative=float(relative.max(initial=0, where=errors > 0)),
        ulps=float(ulps.max(initial=0)),
        share=float(share.max(initial=0)),
        nans=int(np.count_nonzero(np.isnan(got) & np.isnan(expected))),
        worst=_worst(got, expected, np.where(wrong, ulps, 0) if wrong.any() else ulps),
        histogram=tuple(
            np.diff([0, *(np.count_nonzero(ulps <= end) for end in ULP_BINS)]).tolist()
        ),
    )


def _worst(got: Array, expected: Array, ulps: Array) -> tuple[Element, ...]:
    remaining, elements = np.array(ulps), []
    for _ in range(min(WORST_KEPT, int(np.count_nonzero(ulps)))):
        index = tuple(map(int, np.unravel_index(remaining.argmax(), remaining.shape)))
        elements.append(Element(index, str(got[index]), str(expected[index]), float(ulps[index])))
        remaining[index] = 0
    return tuple(elements)
