"""Where the time goes, in words and as the rows of a table."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from minifuser.checks.profile import Cost, Profile
from minifuser.display.folding import folded, likeness
from minifuser.display.labels import library_of
from minifuser.display.names import functions_of
from minifuser.ops.table import is_literal
from minifuser.passes.decisions import format_bytes

TIME_HEADINGS = ("", "time", "share", "moved", "GB/s", "Gop/s", "roof", "of roof", "ops")
TIME_NOTE = (
    "Each is timed alone. Its roof is the slowest of a launch, its bytes at the best rate, and its "
    "arithmetic at the peak. One that only reads, or that skips work, can pass 100%."
)


class Heat(NamedTuple):
    text: str  # Such as "1.2 ms, 45%".
    strength: float  # From 0 to 1, which is that of the slowest.


def format_seconds(seconds: float) -> str:
    if seconds < 0.9995e-3:
        return f"{seconds * 1e6:.3g} µs"
    return f"{seconds * 1000:,.0f} ms" if seconds >= 0.1 else f"{seconds * 1000:.3g} ms"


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
