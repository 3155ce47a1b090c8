"""Time one call three ways: in NumPy, as one kernel for each op, and fused."""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from minifuser.checks.verification import put_back
from minifuser.runtime.jitted import Jitted
from minifuser.schedules.given import SCHEDULE_PART

Key = TypeVar("Key")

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
    options, plain = jitted._options, jitted.__wrapped__
    # A user's schedule is written for the fused loops, and may name axes that one op lacks.
    parts = {name: each for name, each in options.replace.items() if name != SCHEDULE_PART}
    unfused = replace(options, skip=(*options.skip, "fuse"), forbid=(), replace=parts)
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

    medians = medians_in_turns({each: partial(seconds, each) for each in engines}, on_progress)

    def timing(engine: str) -> Timing:
        median = medians[engine]
        if engine == "NumPy":
            return Timing(engine, median, None, entry.compilation._unfused.bytes_moved)
        compilation = compiled[engine]._specialised(args, {})[0].compilation
        return Timing(engine, median, len(compilation.kernels), compilation.steps[-1].bytes_moved)

    return [timing(engine) for engine in engines]


def medians_in_turns(
    runs: Mapping[Key, Callable[[], float]],
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    most_seconds: float = math.inf,
) -> dict[Key, float]:
    """Each run returns its seconds. They take turns, so that drift in speed hits them all alike."""
    for run in runs.values():
        run()  # This one builds the kernels.
    deadline = time.perf_counter() + most_seconds
    samples = {key: [run()] for key, run in runs.items()}
    round_seconds = CALLS_PER_ROUND * sum(first for (first,) in samples.values())
    rounds = min(max(round(SECONDS / round_seconds), FEWEST_ROUNDS), MOST_ROUNDS)
    for done in range(rounds):
        if time.perf_counter() + round_seconds > deadline:
            break
        for key, run in runs.items():
            samples[key] += [run() for _ in range(CALLS_PER_ROUND)]
        on_progress(done + 1, rounds)
    return {key: statistics.median(each) for key, each in samples.items()}
