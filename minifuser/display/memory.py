"""The memory planner's work as text: when each working buffer is live, and where it lies."""

from __future__ import annotations

from itertools import combinations

from minifuser.compile import Compilation
from minifuser.ir.symbol import FUSION_GROUP
from minifuser.memory.planner import Buffer, WorkingMemory
from minifuser.passes.decisions import format_bytes

MOST_BUFFERS, MOST_STEPS = 40, 48  # Beyond these, the chart would not fit a screen.


def memory_headline(memory: WorkingMemory) -> str:
    if not memory.buffers:
        return "No working memory is needed."
    if overlap := _first_overlap(memory):
        one, other = overlap
        return (
            f"✗ The plan is wrong: buffers ({buffer_name(one)}) and ({buffer_name(other)}) "
            f"share bytes, and both are live at step {other.first}."
        )
    saved = memory.bytes_without_reuse - memory.bytes
    return (
        f"Working memory: {format_bytes(memory.bytes)}, for intermediates that add up to "
        f"{format_bytes(memory.bytes_without_reuse)}. Reuse saves {format_bytes(max(saved, 0))}."
    )


def _first_overlap(memory: WorkingMemory) -> tuple[Buffer, Buffer] | None:
    """Only a planner that was replaced makes one. The buffers are in order of their first step."""
    for one, other in combinations(memory.buffers, 2):
        share_bytes = (
            one.offset < other.offset + other.bytes and other.offset < one.offset + one.bytes
        )
        if share_bytes and other.first <= one.last:
            return one, other
    return None


def buffer_name(buffer: Buffer) -> str:
    return ", ".join(map(str, buffer.values))


def step_labels(memory: WorkingMemory) -> list[str]:
    """K for a kernel, @ for a product in BLAS, and L for another library call."""
    return [{FUSION_GROUP: "K", "matmul": "@"}.get(node.kind, "L") for node in memory.steps]


def format_memory(compilation: Compilation) -> str:
    memory = compilation._memory
    if not memory.buffers:
        return memory_headline(memory)
    labels = step_labels(memory)[:MOST_STEPS]
    lines = [
        memory_headline(memory),
        f"  {'buffer':<24}{'bytes':>9}{'at':>9}{'steps':>8}  {''.join(labels)}",
    ]
    for buffer in memory.buffers[:MOST_BUFFERS]:
        life = "".join(
            "#" if buffer.first <= at <= buffer.last else "." for at in range(len(labels))
        )
        sizes = f"{format_bytes(buffer.bytes):>9}{format_bytes(buffer.offset):>9}"
        steps = f"{buffer.first}-{buffer.last}"
        lines.append(f"  {buffer_name(buffer)[:23]:<24}{sizes}{steps:>8}  {life}")
    if len(memory.buffers) > MOST_BUFFERS:
        lines.append(f"  ... and {len(memory.buffers) - MOST_BUFFERS:,} more")
    return "\n".join([*lines, "  K is a kernel, @ a product in BLAS, and L another library call."])
