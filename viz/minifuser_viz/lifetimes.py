"""The memory planner's work as a picture: time goes across, and addresses go up.

Each working buffer is a rectangle, so a good plan is a tight packing.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from graphviz import Digraph

from minifuser import Compilation, MinifuserError
from minifuser.display.memory import buffer_name, memory_headline, step_labels
from minifuser.display.names import functions_of, value_labels
from minifuser.ir.symbol import FUSION_GROUP
from minifuser.memory.planner import Buffer, WorkingMemory
from minifuser.passes.decisions import format_bytes
from minifuser_viz.picture import Picture
from minifuser_viz.style import FONT, Theme, bold, escaped, font, heading, label, shortened, tooltip

MOST_BUFFERS = 5000  # More would each be thinner than a pixel.
WIDTH, HEIGHT = 840, 380  # Of the plot, in points. With its words, it has the shape of a slide.
LINE, LETTER = 14, 7  # The room that a line of text and a letter need, in points.
_KEY = "K is a kernel, @ a product in BLAS, and L another library call."


@dataclass(frozen=True)
class _Canvas:
    """Graphviz's `neato` leaves a node where it is put, if its position ends with `!`."""

    dot: Digraph
    theme: Theme

    def put(self, x: float, y: float, width: float, height: float, text: str, **look: str) -> None:
        """`x` and `y` are its lower left corner."""
        size = {"width": f"{width / 72:.4f}", "height": f"{height / 72:.4f}", "fixedsize": "shape"}
        place = f"{(x + width / 2) / 72:.4f},{(y + height / 2) / 72:.4f}!"
        self.dot.node(str(len(self.dot.body)), text, pos=place, **size, **look)

    def rule(self, x: float, y: float, width: float, height: float) -> None:
        self.put(x, y, width, height, "", color=self.theme.faint, style="filled", penwidth="0")

    def write(self, x: float, y: float, *lines: str) -> None:
        """`x` and `y` are its middle."""
        text = label(*(font(escaped(line), 11, self.theme.ink) for line in lines))
        self.put(x, y, 0, 0, text, shape="none")


def draw_lifetimes(compilation: Compilation, theme: Theme) -> Picture:
    memory = compilation._memory
    if len(memory.buffers) > MOST_BUFFERS:
        raise MinifuserError(f"{len(memory.buffers):,} buffers are too many to draw")
    dot = Digraph("minifuser")
    caption = f"{memory_headline(memory)}\n{_KEY}" if memory.buffers else memory_headline(memory)
    dot.attr(label=heading(compilation.name, 18, caption, theme), labelloc="t", tooltip=" ")
    dot.attr(layout="neato", fontname=FONT, bgcolor=theme.paper, pad="0.15")
    dot.attr("node", shape="box", margin="0", fontname=FONT, tooltip=" ")
    if memory.bytes:
        canvas, labels = _Canvas(dot, theme), value_labels(compilation)
        _draw_addresses(canvas, memory)
        _draw_steps(canvas, memory)
        for buffer in memory.buffers:
            _draw_buffer(canvas, memory, buffer, labels)
    return Picture(dot.source)


def _draw_addresses(canvas: _Canvas, memory: WorkingMemory) -> None:
    """A mark where a buffer starts, unless that is too near the mark above it."""
    canvas.rule(-4, 0, 0, HEIGHT)
    canvas.write(-40, HEIGHT + 1.5 * LINE, "address")
    above: float = HEIGHT + LINE
    for address in sorted({memory.bytes, *(each.offset for each in memory.buffers)}, reverse=True):
        y = HEIGHT * address / memory.bytes
        if not address or LINE <= y <= above - LINE:
            canvas.rule(-10, y, 6, 0)
            canvas.write(-42, y, format_bytes(address))
            above = y


def _draw_steps(canvas: _Canvas, memory: WorkingMemory) -> None:
    """Under each step are its functions and the bytes that are live, as far as there is room."""
    width, kernels = WIDTH / len(memory.steps), 0
    letters = int(width / LETTER)
    every = 1 + int(4 * LETTER / width)
    canvas.rule(-4, -4, WIDTH + 4, 0)
    for at, (node, kind) in enumerate(zip(memory.steps, step_labels(memory), strict=True)):
        is_kernel = node.kind is FUSION_GROUP
        lines = [f"{kind}{kernels}" if is_kernel else kind]
        kernels += is_kernel
        live = format_bytes(sum(b.bytes for b in memory.buffers if b.first <= at <= b.last))
        if len(f"{live} live") <= letters:
            functions = functions_of(node.subgraph.nodes if is_kernel else [node])
            lines += [shortened(functions, letters) or " ", f"{live} live"]
        if at % every == 0:
            canvas.write((at + 0.5) * width, -8 - len(lines) * LINE / 2, *lines)


def _draw_buffer(
    canvas: _Canvas, memory: WorkingMemory, buffer: Buffer, labels: Mapping[str, str]
) -> None:
    theme, step, byte = canvas.theme, WIDTH / len(memory.steps), HEIGHT / memory.bytes
    width, height = (buffer.last - buffer.first + 1) * step, buffer.bytes * byte
    name, size = buffer_name(buffer), format_bytes(buffer.bytes)
    variable, letters = labels.get(buffer.values[-1].name, ""), int(width / LETTER)
    lines = [font(escaped(each), 11, theme.ink) for each in (name, size) if len(each) <= letters]
    if variable and f"%{variable}" not in name and len(variable) <= letters:
        lines.insert(0, font(bold(variable), 11, theme.ink))
    colour = theme.kernel(buffer.first)
    canvas.put(
        *(buffer.first * step, buffer.offset * byte, width, height),
        label(*lines[: int(height / LINE)]),
        style="filled",
        color=colour,
        fillcolor=theme.tint(colour, 0.3),
        tooltip=tooltip(f"{name}: {size} at {format_bytes(buffer.offset)}"),
    )
