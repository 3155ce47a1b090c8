"""Give each intermediate array an offset in one block of memory, and keep the block small.

A life is (first step, last step, bytes), with both steps included. Two buffers that are live at the
same step may not share a byte. Every offset is a multiple of 64. Return them in the order given.

The best packing is NP-hard. To pass, stay within 1.5 times the bytes of the busiest step, or do as
well as the compiler.

>>> offsets = place_buffers([(0, 1, 64), (1, 2, 64), (2, 3, 64)])
>>> offsets[0] == offsets[2] != offsets[1]
True
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import combinations
from random import Random
from typing import Any

import numpy as np

import minifuser as mf
from minifuser.ir.types import Array
from minifuser.memory.planner import ALIGNMENT, place_buffers
from minifuser_course.cases import numbers
from minifuser_course.exercise import Case, Exercise, Solution, Wrong

Life = tuple[int, int, int]


def _check(lives: list[Life], solution: Solution) -> None:
    offsets = solution(list(lives))
    if len(offsets) != len(lives) or any(at < 0 or at % ALIGNMENT for at in offsets):
        raise Wrong(f"a multiple of {ALIGNMENT} for each buffer", offsets)
    for (one, at), (other, other_at) in combinations(zip(lives, offsets, strict=True), 2):
        are_both_live = one[0] <= other[1] and other[0] <= one[1]
        if are_both_live and at < other_at + other[2] and other_at < at + one[2]:
            raise Wrong(f"{one} and {other} do not overlap", offsets)

    def total(offsets: list[int]) -> int:
        return max((at + life[2] for at, life in zip(offsets, lives, strict=True)), default=0)

    def live_bytes(step: int) -> int:
        return sum(size + -size % ALIGNMENT for first, last, size in lives if first <= step <= last)

    busiest = max((live_bytes(life[0]) for life in lives), default=0)
    if total(offsets) > (limit := max(busiest * 3 // 2, total(place_buffers(lives)))):
        raise Wrong(
            f"at most {limit} bytes, as the busiest step has {busiest}",
            f"{total(offsets)} bytes, with {offsets}",
        )


def _check_in_use(x: Array, w: Array, solution: Solution) -> None:
    def layers(x: Array, w: Array) -> Any:
        for _ in range(4):
            x = abs(x @ w - x) / 8
        return x

    # In BLAS, each product's operand and result must be in memory, however well the rest fuses.
    options = mf.Options(replace={"memory_planner": solution}, products="blas")
    jitted = mf.jit(layers, options=options)
    memory = mf.explain(jitted, x, w)._memory
    if memory.bytes >= memory.bytes_without_reuse:
        raise Wrong("some memory is reused", f"{memory.bytes} bytes")
    if mf.devices():
        got = mf.StaticRuntime(mf.StaticModule(jitted, [x, w]))(x, w)
        if not np.allclose(got, layers(x, w), atol=1e-5):
            raise Wrong(layers(x, w), got)


def cases(random: Random) -> Iterator[Case]:
    for count in [0, 1, 2, 3, 4, 6, 10, 25] * 30:
        firsts = random.choices(range(count + 1), k=count)
        lives = [(f, f + random.randint(0, 3), random.choice([4, 64, 100, 900])) for f in firsts]
        yield Case(f"place_buffers({lives})", partial(_check, lives))
    check = partial(_check_in_use, numbers(random, (5, 19)), numbers(random, (19, 19)))
    yield Case("four layers of a network, in a static runtime", check, is_whole_program=True)


EXERCISE = Exercise(
    "memory_planner",
    11,
    "hard",
    __doc__,
    (
        "Place one buffer at a time. Only those already placed whose lives meet its own matter.",
        "Small buffers fit in the gaps between large ones, so place the largest first.",
        "Go through those by offset. If it fits before one, stop; if not, move past its end.",
    ),
    place_buffers,
    cases,
    example="transformer_block --memory",
)
