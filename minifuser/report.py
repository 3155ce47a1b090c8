"""A compilation as plain text, for a student to read."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING

from minifuser.ir import Node, Origin, Value
from minifuser.ir.symbol import CONSTANT
from minifuser.passes.decisions import format_bytes

if TYPE_CHECKING:
    from minifuser.compilation import Compilation

WIDTH = 96
MOST_LISTED = 24  # A report on a large program should still fit a few screens.


def format_report(compilation: Compilation) -> str:
    if compilation.fallback:
        return f"{compilation.name} runs as plain NumPy.\n{compilation.fallback}"
    parts = (_steps, _kernels, _library_calls, _refusals)
    sections = [headline(compilation), *("\n".join(part(compilation)) for part in parts)]
    return "\n\n".join(section for section in sections if section)


def headline(compilation: Compilation) -> str:
    first, last = compilation.steps[0], compilation.steps[-1]
    result = counted(len(compilation.kernels), "kernel")
    if compilation.library_calls:
        result += f" and {counted(len(compilation.library_calls), 'library call')}"
    return (
        f"{compilation.name}: {counted(first.kernel_count, 'op')} to fuse, now {result}. "
        f"Bytes moved: {format_bytes(first.bytes_moved)} before, "
        f"{format_bytes(last.bytes_moved)} after."
    )


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _steps(compilation: Compilation) -> Iterator[str]:
    yield f"{'Steps':<24}{'nodes':>6}{'kernels':>9}{'bytes moved':>13}  changes"
    for step in compilation.steps:
        changes = sum(not decision.is_refusal for decision in step.decisions)
        moved = format_bytes(step.bytes_moved)
        row = f"  {step.name:<22}{step.node_count:>6}{step.kernel_count:>9}{moved:>13}"
        yield f"{row}{changes:>9}" if changes else row


def _kernels(compilation: Compilation) -> Iterator[str]:
    for number, kernel in enumerate(compilation.kernels[:MOST_LISTED]):
        group = kernel.group
        ops = [node for node in group.subgraph.nodes if node.kind is not CONSTANT]
        yield f"Kernel {number}: {counted(len(ops), 'op')}, {compilation.schedule} schedule"
        yield _labelled("work", [kernel.summary])
        yield _labelled("reads", [_declared(value) for value in group.inputs])
        yield _labelled("computes", [node.kind for node in ops])
        yield _labelled("writes", [_declared(value) for value in group.outputs])
    yield from _and_more(len(compilation.kernels), "kernels")


def _library_calls(compilation: Compilation) -> Iterator[str]:
    if compilation.library_calls:
        yield "Library calls, which NumPy runs between kernels"
    for node in compilation.library_calls[:MOST_LISTED]:
        yield f"  {node!r}{_place(node)}"
    yield from _and_more(len(compilation.library_calls), "library_calls")


def _refusals(compilation: Compilation) -> Iterator[str]:
    refusals = [decision for decision in compilation.decisions if decision.is_refusal]
    nodes = {
        v.name: n for step in compilation.steps for n in step.graph.flat_nodes() for v in n.outputs
    }
    yield "Not fused" if refusals else "Nothing is left unfused."
    for decision in refusals[:MOST_LISTED]:
        names = " and ".join(f"%{name}" for name in decision.nodes)
        yield f"  {names}: {decision.reason} ({decision.verdict}, {format_bytes(decision.bytes)})"
        yield textwrap.fill(
            decision.sentence, WIDTH, initial_indent="    ", subsequent_indent="    "
        )
        origins = dict.fromkeys(nodes[name].origin for name in decision.nodes if name in nodes)
        yield from (_quoted(origin) for origin in origins if origin and origin.text)
    yield from _and_more(len(refusals), "decisions")


def _labelled(label: str, items: list[str]) -> str:
    shown = ", ".join(items[:MOST_LISTED]) + (", ..." if len(items) > MOST_LISTED else "")
    margin = f"  {label:<10}"
    return textwrap.fill(
        shown or "nothing", WIDTH, initial_indent=margin, subsequent_indent=" " * len(margin)
    )


def _declared(value: Value) -> str:
    return f"{value}:{value.type.brief()}"


def _place(node: Node) -> str:
    return f"  # {node.origin}" if node.origin else ""


def _quoted(origin: Origin) -> str:
    return f"      {origin}: {origin.text}"


def _and_more(count: int, attribute: str) -> Iterator[str]:
    if count > MOST_LISTED:
        yield f"  ... and {count - MOST_LISTED:,} more, in .{attribute}"
