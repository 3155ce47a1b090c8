"""A compilation as plain text, for a student to read."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import replace

from minifuser.codegen.kernel import Kernel
from minifuser.compile import Compilation
from minifuser.display.folding import folded_decisions, folded_kernels, folded_nodes, listed, times
from minifuser.display.memory import format_memory
from minifuser.display.names import kernel_title, region_title, value_labels
from minifuser.display.products import in_blas, is_placement, not_fused, placements
from minifuser.display.regions import causes, marked_source
from minifuser.display.schedules import MARKS_NOTE, Slide, slides_of
from minifuser.display.words import counted
from minifuser.errors import MinifuserError
from minifuser.ir import Node, Origin, Value
from minifuser.ir.symbol import CONSTANT
from minifuser.ops.library import library_of
from minifuser.ops.record import Role
from minifuser.ops.table import role_of
from minifuser.passes.decisions import Decision, format_bytes
from minifuser.passes.steps import Step

WIDTH = 96
MOST_LISTED = 24  # A report on a large program should still fit a few screens.


def format_report(compilation: Compilation) -> str:
    if compilation.regions:
        reports = [f"{region_title(at, x)}: {x}" for at, x in enumerate(compilation.regions)]
        more = _and_more(len(reports), "regions")
        return "\n\n".join([format_regions(compilation), *reports[:MOST_LISTED], *more])
    if fallback := compilation.fallback:
        text = f"{compilation.name} runs as plain NumPy.\n{fallback}"
        if compilation.steps:
            return f"{text}\n\nCompiled, it would be this.\n{replace(compilation, fallback=None)}"
        has_more = fallback._is_choice and compilation.breaks
        return "\n".join([text, "", *_causes(compilation)]) if has_more else text
    if compilation.path and not compilation.path.is_fused:
        return f"{compilation.name} runs in the interpreter, as its {compilation.path}"
    parts = (_replacements, _steps, _for_backward, _kernels, _library_calls, _products, _refusals)
    sections = [headline(compilation), *("\n".join(part(compilation)) for part in parts)]
    if compilation.path:
        sections += [f"Static path, {compilation.path}", format_memory(compilation)]
    return "\n\n".join(section for section in sections if section)


def format_regions(compilation: Compilation) -> str:
    """The source of a split function, with who runs each line, and why Python runs some."""
    excerpts = marked_source(compilation)
    width = max((len(line.mark) for lines in excerpts for line in lines), default=0)
    listings = [
        "\n".join(
            [
                str(lines[0].origin),
                *(f"  {x.mark:<{width}} {x.origin.line:>4}  {x.text}".rstrip() for x in lines),
            ]
        )
        for lines in excerpts
    ]
    return "\n\n".join([headline(compilation), *listings, "\n".join(_causes(compilation))]).strip()


def _causes(compilation: Compilation) -> Iterator[str]:
    if found := causes(compilation):
        yield "What Python runs, and why"
    for place, why in found[:MOST_LISTED]:
        yield _item(f"{place}: {why}")
    yield from _and_more(len(found), "breaks")


def headline(compilation: Compilation) -> str:
    if compilation.regions:
        regions, kernels = len(compilation.regions), len(compilation.kernels)
        parts = f"{counted(regions, 'compiled region')}, with {counted(kernels, 'kernel')}"
        return f"{compilation.name} is split: Python runs it around {parts}."
    first, last = compilation._unfused, compilation.steps[-1]
    result = counted(len(compilation.kernels), "kernel")
    if compilation.library_calls:
        result += f" and {counted(len(compilation.library_calls), 'library call')}"
    return (
        f"{compilation.name}: {counted(first.kernel_count, 'op')} to fuse, now {result}. "
        f"Bytes moved: {format_bytes(first.bytes_moved)} before, "
        f"{format_bytes(last.bytes_moved)} after."
    )


def totals(step: Step) -> str:
    """Until the fuser has run, each op counts as a kernel."""
    calls = sum(role_of(node) is Role.LIBRARY for node in step.graph.nodes)
    calls += len(in_blas(step.decisions))
    library = f"{counted(calls, 'library call')}, " if calls else ""
    return (
        f"{counted(step.kernel_count, 'kernel')}, {library}{format_bytes(step.bytes_moved)} moved"
    )


def fusion_note(compilation: Compilation) -> str:
    """What the list of refusals does not say: an empty list may mean that nobody tried to fuse."""
    last = compilation.steps[-1]
    if last.name != "fuse":
        return "Fusion was skipped, so each op is a kernel of its own."
    if last.replacement:
        return f"The function {last.replacement} fused this, and does not say what it left apart."
    return "" if not_fused(compilation.decisions) else "Nothing is left unfused."


def kernel_sources(compilation: Compilation) -> str:
    sources = [f"// Kernel {at}\n{each.source}" for at, each in enumerate(compilation.kernels)]
    return "\n".join(sources) or "// This program needs no kernel.\n"


def format_schedules(compilation: Compilation) -> str:
    parts = [
        "\n".join(_slide(number, slide))
        for number, kernel in enumerate(compilation.kernels)
        for slide in slides_of(kernel)
    ]
    return "\n\n".join([MARKS_NOTE, *parts]) if parts else "This program needs no kernel."


def origins_of(compilation: Compilation, decision: Decision) -> list[Origin]:
    """The lines of source that a decision is about, as far as they can be read."""
    origins = dict.fromkeys(compilation._origins.get(name) for name in decision.nodes)
    return [origin for origin in origins if origin and origin.text]


def causes_of(compilation: Compilation, decision: Decision) -> list[Decision]:
    """For a `view` refusal, the earlier refusals to lift that view."""
    earlier = compilation.decisions if decision.reason == "view" else ()
    return [each for each in earlier if each.is_refusal and each.nodes == decision.nodes[:1]]


def step_named(compilation: Compilation, name: str) -> Step:
    by_name = {"kernels": compilation.steps[-1]} | {step.name: step for step in compilation.steps}
    if name in by_name:
        return by_name[name]
    names = ", ".join(step.name for step in compilation.steps)
    raise MinifuserError(f"there is no step '{name}'; they are {names}")


def _steps(compilation: Compilation) -> Iterator[str]:
    yield f"{'Steps':<24}{'nodes':>6}{'kernels':>9}{'bytes moved':>13}  changes"
    for step in compilation.steps:
        changes = sum(not (each.is_refusal or is_placement(each)) for each in step.decisions)
        moved = format_bytes(step.bytes_moved)
        row = f"  {step.name:<22}{step.node_count:>6}{step.kernel_count:>9}{moved:>13}"
        yield f"{row}{changes:>9}" if changes else row


def _replacements(compilation: Compilation) -> Iterator[str]:
    if compilation._replacements:
        yield textwrap.fill(f"Replaced: {', '.join(compilation._replacements)}", WIDTH)


def _for_backward(compilation: Compilation) -> Iterator[str]:
    decisions = [each for each in compilation.decisions if each.step == "differentiate"]
    if decisions:
        yield "Forward values that the backward nodes need"
    for decision in sorted(decisions, key=lambda each: -each.bytes)[:MOST_LISTED]:
        yield _item(decision.sentence)
    yield from _and_more(len(decisions), "decisions")


def _kernels(compilation: Compilation) -> Iterator[str]:
    folds, labels = folded_kernels(compilation), value_labels(compilation)
    for number, *repeats in folds[:MOST_LISTED]:
        kernel = compilation.kernels[number]
        group = kernel.group
        ops = [node for node in group.subgraph.nodes if node.kind is not CONSTANT]
        title = kernel_title(number, ops) + times(1 + len(repeats))
        yield f"{title}: {counted(len(ops), 'op')}, {compilation.schedule} schedule"
        if repeats:
            yield _labelled("again as", [f"kernel{'s' * (len(repeats) > 1)} {listed(repeats)}"])
        yield _labelled("work", [kernel.summary])
        yield _labelled("steps", [slide.name for slide in slides_of(kernel)])
        yield from (_labelled("variant", [str(variant)]) for variant in kernel.variants)
        yield _labelled("reads", [_declared(value) for value in group.inputs])
        yield _labelled("computes", [node.kind for node in ops if not node.is_backward])
        if backward := [str(node.kind) for node in ops if node.is_backward]:
            yield _labelled("backward", backward)
        yield _labelled("writes", [_written(value, kernel, labels) for value in group.outputs])
    yield from _and_more(len(folds), "kernels")


def _slide(kernel: int, slide: Slide) -> Iterator[str]:
    yield f"Kernel {kernel}, step {slide.number}: {slide.name}"
    sentence = f"{slide.sentence} {slide.remark}"
    yield from textwrap.wrap(sentence, WIDTH, initial_indent="  ", subsequent_indent="  ")
    yield from (f"    nest = {call}" for call in slide.step.calls)
    yield ""
    yield from map(str, slide.loops)


def _library_calls(compilation: Compilation) -> Iterator[str]:
    if libraries := dict.fromkeys(map(library_of, compilation.library_calls)):
        who = f"{' and '.join(libraries)} run{'s' * (len(libraries) == 1)}"
        yield f"Library calls, which {who} between kernels"
    folds = folded_nodes(compilation.library_calls)
    for node, *repeats in folds[:MOST_LISTED]:
        yield f"  {node!r}{', backward' * node.is_backward}{times(1 + len(repeats))}{_place(node)}"
    yield from _and_more(len(folds), "library_calls")


def _products(compilation: Compilation) -> Iterator[str]:
    if found := placements(folded_decisions(compilation, compilation.decisions)):
        yield "Products"
    for each in found[:MOST_LISTED]:
        yield _indented(each._replace(names=each.names[:MOST_LISTED]).heading, 2)
        yield _indented(each.why, 4)
        yield from _and_more(len(each.names), "decisions")
    yield from _and_more(len(found), "decisions")


def _refusals(compilation: Compilation) -> Iterator[str]:
    refusals = folded_decisions(compilation, not_fused(compilation.decisions))
    yield from filter(None, [fusion_note(compilation), "Not fused" * bool(refusals)])
    for decision, *repeats in refusals[:MOST_LISTED]:
        names = " and ".join(f"%{name}" for name in decision.nodes) + times(1 + len(repeats))
        yield f"  {names}: {decision.reason} ({decision.verdict}, {format_bytes(decision.bytes)})"
        yield _indented(decision.sentence, 4)
        yield from map(_quoted, origins_of(compilation, decision))
    yield from _and_more(len(refusals), "decisions")


def _indented(text: str, depth: int) -> str:
    return textwrap.fill(text, WIDTH, initial_indent=" " * depth, subsequent_indent=" " * depth)


def _item(text: str) -> str:
    return textwrap.fill(text, WIDTH, initial_indent="  ", subsequent_indent="    ")


def _labelled(label: str, items: list[str]) -> str:
    shown = ", ".join(items[:MOST_LISTED]) + (", ..." if len(items) > MOST_LISTED else "")
    margin = f"  {label:<10}"
    return textwrap.fill(
        shown or "nothing", WIDTH, initial_indent=margin, subsequent_indent=" " * len(margin)
    )


def _declared(value: Value) -> str:
    return f"{value}:{value.type.brief()}"


def _written(value: Value, kernel: Kernel, labels: Mapping[str, str]) -> str:
    old, label = kernel.overwrites.get(value), labels.get(value.name, "")
    is_news = label not in ("", "result", value.name.partition(".")[0])
    return _declared(value) + (f" (over {old})" if old else f" ({label})" * is_news)


def _place(node: Node) -> str:
    return f"  # {node.origin}" if node.origin else ""


def _quoted(origin: Origin) -> str:
    return f"      {origin}: {origin.text}"


def _and_more(count: int, attribute: str) -> Iterator[str]:
    if count > MOST_LISTED:
        yield f"  ... and {count - MOST_LISTED:,} more, in .{attribute}"
