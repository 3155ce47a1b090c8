"""Draw programs and shapes from the seed, so that answers learned by heart do not pass."""

from __future__ import annotations

from collections.abc import Sequence
from random import Random

from minifuser.ir.types import Shape

# None of these overflows or jumps, so an inexact device still agrees with NumPy.
_FUNCTIONS = ("np.tanh({})", "abs({})", "mf.sigmoid({})", "np.sin({})")
# No `np.minimum`: in a loop that sums `minimum_float(row_value, element)`, Intel's CPU driver can
# compile right code wrongly.
_OPERATORS = "+-*"


def random_shape(random: Random, rank: int) -> Shape:
    """Its sizes all differ, so a mistake that swaps two axes shows."""
    return (*random.sample(range(2, 10), rank - 1), random.randint(10, 40))


def broadcast_from(random: Random, shape: Shape) -> Shape:
    """A smaller shape that broadcasts to this one."""
    kept = shape[random.randrange(len(shape)) :]
    stretched = random.randrange(len(kept))
    return tuple(1 if axis == stretched else size for axis, size in enumerate(kept))


def random_expression(random: Random, first: str, others: Sequence[str]) -> str:
    """Elementwise ops on `first`, on each of the others, and on a number."""
    operands = [*others, f"{random.uniform(0.1, 0.9):.2f}"]
    text = first
    for operand in random.sample(operands, len(operands)):
        left, right = random.sample([text, operand], 2)
        text = f"({left} {random.choice(_OPERATORS)} {right})"
        if random.random() < 0.5:
            text = random.choice(_FUNCTIONS).format(text)
    return text
