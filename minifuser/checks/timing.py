"""Time one call three ways: in NumPy, as one kernel for each op, and fused."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from minifuser.checks.verification import put_back
from minifuser.runtime.jitted import Jitted

ENGINES = ("NumPy", "one kernel an op", "fused")
CALLS_PER_ROUND = 3
# Enough rounds to fill about this long, so that a fast program is measured as well as a slow one.
SECONDS = 1.0
FEWEST_ROUNDS, MOST_ROUNDS = 3, 200


@dataclass(frozen=True)
class Timing:
    engine: str
    seconds: float  # The median of whole calls, which allocate their results.
    kernels: int | None  # None for NumPy.
    bytes_moved: int  # By the compiler's count, which for NumPy is that of the traced graph.

    @property
    def gigabytes_per_second(self) -> float:
        return self.bytes_moved / self.seconds / 1e9


def time_engines(
    jitted: Jitted,
    args: tuple[Any, ...],
    engines: tuple[str, ...] = ENGINES,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> list[Timing]:
    """The engines take turns, so that drift in the machine's speed hits them all alike."""
    options, plain = jitted._options, jitted.__wrapped__
    unfused = replace(options, skip=(*options.skip, "fuse"), forbid=())
    compiled = {
        "one kernel an op": Jitted(jitted, jitted._device, strict=True, options=unfused),
        "fused": Jitted(jitted, jitted._device, strict=True, options=options),
    }
    calls: dict[str, Callable[..., Any]] = {"NumPy": plain, **compiled}
    # A function that updates its arguments would drift, perhaps into slow subnormal numbers.
    entry, objects = jitted._specialised(args, {})
    updated = [objects[slot] for slot in (entry.program.updates if entry.program else ())]

    def seconds(engine: str) -> float:
        with put_back(updated), np.errstate(all="ignore"):
            start = time.perf_counter()
            calls[engine](*args)
            return time.perf_counter() - start

    for engine in engines:
        seconds(engine)  # This one builds the kernels.
    round_seconds = CALLS_PER_ROUND * sum(map(seconds, engines))
    rounds = min(max(round(SECONDS / round_seconds), FEWEST_ROUNDS), MOST_ROUNDS)
    samples: dict[str, list[float]] = {engine: [] for engine in engines}
    for done in range(rounds):
        for engine in engines:
            samples[engine] += [seconds(engine) for _ in range(CALLS_PER_ROUND)]
        on_progress(done + 1, rounds)

    def timing(engine: str) -> Timing:
        median = statistics.median(samples[engine])
        if engine == "NumPy":
            return Timing(engine, median, None, entry.compilation._unfused.bytes_moved)
        compilation = compiled[engine]._specialised(args, {})[0].compilation
        return Timing(engine, median, len(compilation.kernels), compilation.steps[-1].bytes_moved)

    return [timing(engine) for engine in engines]
