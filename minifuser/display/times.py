"""Where the time goes, and what each step of a schedule gains, in words and as table rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from minifuser.checks.profile import Cost, Profile
from minifuser.display.folding import folded, likeness
from minifuser.display.names import functions_of
from minifuser.display.words import format_milliseconds, format_seconds
from minifuser.ops.library import library_of
from minifuser.ops.table import is_literal
from minifuser.passes.decisions import format_bytes

TIME_HEADINGS = ("", "time", "share", "moved", "GB/s", "Gop/s", "roof", "of roof", "ops")
TIME_NOTE = (
    "Each is timed alone. Its roof is the slowest of a launch, its bytes at the best rate, and its "
    "arithmetic at the peak. One that only reads, or that skips work, can pass 100%."
)
NOISE = 1.05  # Two timings of one kernel often differ by this factor.


class Heat(NamedTuple):
    text: str  # Such as "1.2 ms, 45%".
    strength: float  # From 0 to 1, which is that of the slowest.


def name_of(cost: Cost) -> str:
    return f"%{cost.node.name}" if cost.kernel is None else f"Kernel {cost.kernel}"


def roofline_sentence(profile: Profile) -> str:
    roofline = profile.roofline
    return (
        f"At best this device moves {roofline.memory_rate / 1e9:,.1f} GB/s from memory, "
        f"{roofline.cache_rate / 1e9:,.1f} GB/s from a cache, and does "
        f"{roofline.operations_per_second / 1e9:,.1f} Gop/s. "
        f"A launch takes {format_seconds(roofline.launch_seconds)}."
    )


def slowest_first(profile: Profile) -> list[Cost]:
    return sorted(profile.costs, key=lambda cost: -cost.seconds)


def heats(profile: Profile) -> dict[str, Heat]:
    """By `name_of`."""
    return _heats({name_of(cost): cost.seconds for cost in profile.costs})


def folded_heats(profile: Profile) -> dict[str, Heat]:
    """The first of the kernels that are alike has the time of them all."""
    folds = folded(profile.costs, lambda cost: likeness([cost.node]))
    return _heats({name_of(fold[0]): sum(cost.seconds for cost in fold) for fold in folds})


def _heats(seconds: Mapping[str, float]) -> dict[str, Heat]:
    longest, total = max(seconds.values(), default=0), sum(seconds.values())
    return {
        name: Heat(f"{format_seconds(own)}, {own / total:.0%}", own / longest)
        for name, own in seconds.items()
    }


def time_row(profile: Profile, cost: Cost) -> list[str]:
    """The cells under `TIME_HEADINGS`."""
    least, limit = cost.least or (0, "")
    return [
        name_of(cost),
        format_seconds(cost.seconds),
        f"{cost.seconds / profile.seconds:.0%}",
        format_bytes(cost.bytes),
        f"{cost.bytes / cost.seconds / 1e9:,.1f}",
        "" if cost.operations is None else f"{cost.operations / cost.seconds / 1e9:,.1f}",
        limit,
        f"{least / cost.seconds:.0%}" if least else "",
        _ops(cost),
    ]


def _ops(cost: Cost) -> str:
    if cost.kernel is None:
        return f"{cost.node.kind.unqualified}, in {library_of(cost.node)}"
    if functions := functions_of(cost.node.subgraph.nodes):
        return functions
    kinds = [*dict.fromkeys(node.kind for node in cost.node.subgraph.nodes if not is_literal(node))]
    return ", ".join(kinds[:4]) + ", …" * (len(kinds) > 4)


class StepTime(NamedTuple):
    duration: str
    gain: str = ""  # Over the step before.
    total_gain: str = ""  # Over the first step that was run.
    share: float = 0  # Of the longest time.


def step_times(seconds: Sequence[float | None]) -> list[StepTime]:
    """What each step is worth, from the times of all. One that was not run has None."""
    measured = [each for each in seconds if each]
    times = []
    for at, (before, now) in enumerate(pairwise([None, *seconds])):
        if not now:
            times.append(StepTime("not run"))
            continue
        gain = _gain(before, now) if before else ""
        total_gain = _gain(measured[0], now) if any(seconds[:at]) else ""
        times.append(StepTime(format_milliseconds(now), gain, total_gain, now / max(measured)))
    return times


def _gain(before: float, after: float) -> str:
    ratio = max(before, after) / min(before, after)
    if ratio < NOISE:
        return "no gain"
    return f"{ratio:.{int(ratio < 10)}f}x {'faster' if after < before else 'slower'}"
