"""What the panes list: the graph, the source, the kernels, and a schedule's loops."""

from __future__ import annotations

import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import PurePath

from rich.cells import cell_len
from rich.text import Text

from minifuser import Compilation
from minifuser.display.links import Link, kernel_links, link_of, nodes_in_line, repeats_by_step
from minifuser.display.names import kernel_title
from minifuser.display.schedules import MarkedLine
from minifuser.display.sources import Excerpt
from minifuser.display.stages import Stage
from minifuser.display.times import Heat
from minifuser.ir.printer import format_graph
from minifuser_tui.commands.bench import heat_style
from minifuser_tui.explorer.rows import Row
from minifuser_tui.explorer.wires import Gutter, draw_wires
from minifuser_tui.output import code, coloured_ir

HEAT_WIDTH = 13
_WIRE_COLOURS = ("cyan", "green", "yellow", "magenta")
_MARK_STYLES = {
    "+": "bold green",
    "-": "red",
    "~": "bold yellow",
    "*": "bold magenta",
    " ": "",
    "!": "bold yellow",
}


@dataclass(frozen=True)
class Listing:
    """Lines are coloured only as they come into view, so a long listing is as quick as a short."""

    keys: Sequence[str] = ()  # They let the cursor keep its place in the next listing.
    links: Sequence[Link] = ()
    width: int = 0
    line: Callable[[int], Text] = lambda at: Text()


def graph_listing(rows: Sequence[Row], heats: Mapping[str, Heat]) -> Listing:
    """Once there are `heats`, a margin has each row's time, and its colour."""
    gutters = draw_wires([row.wiring for row in rows])
    gutter_width = 2 * len(gutters[-1].values)
    widths: dict[int, int] = defaultdict(int)  # Of each box, and of all that is in none.
    for row in rows:
        widths[id(row.block)] = max(widths[id(row.block)], cell_len(row.text) + 1)

    def line(at: int) -> Text:
        row, wires = rows[at], _coloured_wires(gutters[at], gutter_width)
        mark = (row.mark, _MARK_STYLES[row.mark])
        return Text.assemble(
            _heat_margin(row, heats), mark, wires, _boxed(row, widths[id(row.block)] + 2)
        )

    width = gutter_width + max(widths.values()) + 8 + (HEAT_WIDTH + 2) * bool(heats)
    return Listing([row.key for row in rows], [row.link for row in rows], width, line)


def _heat_margin(row: Row, heats: Mapping[str, Heat]) -> Text:
    heat = heats.get(f"Kernel {row.block.kernel}" if row.block else f"%{row.key}")
    if heat is None:
        return Text(" " * (HEAT_WIDTH + 2) * bool(heats))
    text = "" if row.part in ("side", "bottom") else heat.text
    return Text.assemble((f"{text:>{HEAT_WIDTH}} █", heat_style(heat.strength)))


def _coloured_wires(gutter: Gutter, width: int) -> Text:
    cells = gutter.cells
    text = Text(cells.ljust(width))
    for lane, name in enumerate(gutter.values):
        if name:
            colour = _WIRE_COLOURS[zlib.crc32(name.encode()) % len(_WIRE_COLOURS)]
            text.stylize(colour, 2 * lane, 2 * lane + (1 if cells[2 * lane + 1] == "─" else 2))
    return text


def _boxed(row: Row, width: int) -> Text:
    body = Text.assemble((row.text, "yellow")) if row.mark == "!" else coloured_ir(row.text)
    frame = "bold blue"
    match row.part:
        case "top":
            return Text(f"╔ ▾ {row.text} ".ljust(width + 3, "═") + "╗", frame)
        case "bottom":
            return Text("╚".ljust(width + 3, "═") + "╝", frame)
        case "closed":
            reasons = ", ".join(dict.fromkeys(decision.reason for decision in row.refusals))
            refused = f"! an edge into it is not fused: {reasons}" * bool(reasons)
            return Text.assemble((f"[ ▸ {row.text} ] ", frame), (refused, "yellow"))
        case "fold":
            return Text(f"[ ⋮ {row.text} ]", "bold magenta")
        case "side":
            return Text.assemble(("║ ", frame), body, ("║".rjust(width - body.cell_len + 2), frame))
    return body


def text_listing(stage: Stage) -> Listing:
    graph = stage.step.graph
    lines = format_graph(graph, brief=True).splitlines()
    nodes = {node.name: node for node in (*graph.nodes, *graph.flat_nodes())}
    names = [found[1] if (found := re.search(r"%([\w.]+) :", line)) else "" for line in lines]
    links = [
        link_of([nodes[name]], stage.repeats) if name in nodes else Link((name,) * bool(name))
        for name in names
    ]
    return Listing(names, links, max(map(cell_len, lines)), lambda at: coloured_ir(lines[at]))


def source_listing(excerpts: Sequence[Excerpt]) -> Listing:
    lines: list[Text] = []
    links: list[Link] = []
    for excerpt in excerpts:
        if len({each.file for each in excerpts}) > 1:
            lines, links = [*lines, Text(PurePath(excerpt.file).name, "bold")], [*links, Link()]
        coloured = code("\n".join(excerpt.lines), excerpt.language).split("\n")
        for origin, line in zip(excerpt.origins, coloured, strict=False):
            lines.append(Text.assemble((f"{origin.line:>3} ", "dim"), line))
            links.append(Link(origins=(origin,)))
    if not lines:
        lines, links = [Text("There is no source to show.", "dim")], [Link()]
    return _of_lines([line.plain for line in lines], links, lines.__getitem__)


def kernel_listing(compilation: Compilation) -> Listing:
    """Each kernel comes before its helper functions, which are seldom what a reader is after."""
    lines: list[str] = []
    links: list[Link] = []
    for number, own_links in enumerate(kernel_links(compilation)):
        kernel = compilation.kernels[number]
        source, entry = kernel.source.splitlines(), kernel.entry_line
        lines += [
            f"// {kernel_title(number, kernel.group.subgraph.nodes)}",
            *source[entry:],
            "",
            "// Above it in the real source:",
        ]
        lines += source[:entry]
        links += [Link(), *own_links[entry:], *[Link()] * (2 + entry)]
    if not lines:
        lines, links = ["// This program needs no kernel."], [Link()]
    return _of_code(lines, links, "c")


def loops_listing(compilation: Compilation) -> Listing:
    lines: list[str] = []
    links: list[Link] = []
    repeats = repeats_by_step(compilation)[compilation.steps[-1]]
    for number, kernel in enumerate(compilation.kernels):
        legend, *loops = kernel.steps[0].loops.splitlines()
        title = kernel_title(number, kernel.group.subgraph.nodes)
        lines += [f"# {title}: {legend.removeprefix('# ')}", *loops]
        links += [Link(), *(link_of(nodes_in_line(kernel, line), repeats) for line in loops)]
    if not lines:
        lines, links = ["# This program needs no kernel."], [Link()]
    return _of_code(lines, links, "python")


def _of_code(lines: list[str], links: list[Link], language: str) -> Listing:
    """The keys differ by language, since line 3 of the loops is not line 3 of the OpenCL."""
    listing = _of_lines(lines, links, lambda at: code(lines[at], language))
    return replace(listing, keys=[f"{language} {key}" for key in listing.keys])


def marked_listing(lines: Sequence[MarkedLine], language: str) -> Listing:
    def line(at: int) -> Text:
        mark, text = lines[at]
        if mark == " ":
            return Text.assemble("  ", code(text, language))
        return Text.assemble((f"{mark} {text}", _MARK_STYLES[mark]))

    return _of_lines([*map(str, lines)], [Link()] * len(lines), line)


def plain_listing(lines: Sequence[Text]) -> Listing:
    return _of_lines([line.plain for line in lines], [Link()] * len(lines), lines.__getitem__)


def _of_lines(lines: list[str], links: list[Link], line: Callable[[int], Text]) -> Listing:
    keys = list(map(str, range(len(lines))))
    return Listing(keys, links, max(map(cell_len, lines), default=0), cache(line))
