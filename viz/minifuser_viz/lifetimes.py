"""The memory planner's work as a picture: a bar for each working buffer, over the steps."""

from __future__ import annotations

from graphviz import Digraph

from minifuser import Compilation, MinifuserError
from minifuser.display.memory import buffer_name, memory_headline, step_labels
from minifuser.passes.decisions import format_bytes
from minifuser_viz.picture import Picture
from minifuser_viz.style import FONT, Theme, escaped, font, heading, shortened

MOST_CELLS = 40_000  # Graphviz takes some seconds over a table of this many.
_KEY = (
    "K is a kernel, @ a product in BLAS, and L another library call.\n"
    "Buffers at the same place in memory have the same colour."
)


def draw_lifetimes(compilation: Compilation, theme: Theme) -> Picture:
    memory = compilation._memory
    count = len(memory.steps)
    if count * len(memory.buffers) > MOST_CELLS:
        raise MinifuserError(
            f"{len(memory.buffers):,} buffers over {count:,} steps are too many to draw"
        )

    def cell(text: str = "", attributes: str = "") -> str:
        return f"<td {attributes}>{font(escaped(text), 11, theme.ink)}</td>"

    places = sorted({buffer.offset for buffer in memory.buffers})
    steps = [cell(label, 'width="56"') for label in step_labels(memory)]
    rows = [[cell("buffer", 'align="left"'), cell("at", 'align="right"'), *steps]]
    for buffer in memory.buffers:
        colour = theme.kernel(places.index(buffer.offset))
        span = f'colspan="{buffer.last - buffer.first + 1}"'
        bar = f'{span} border="1" color="{colour}" bgcolor="{theme.tint(colour)}"'
        rows.append(
            [
                cell(shortened(buffer_name(buffer)), 'align="left"'),
                cell(format_bytes(buffer.offset), 'align="right"'),
                *[cell()] * buffer.first,
                cell(format_bytes(buffer.bytes), bar),
                *[cell()] * (count - 1 - buffer.last),
            ]
        )
    live = (sum(b.bytes for b in memory.buffers if b.first <= at <= b.last) for at in range(count))
    rows.append(
        [cell("live", 'align="left"'), cell(), *(cell(format_bytes(each)) for each in live)]
    )

    dot = Digraph("minifuser")
    caption = f"{memory_headline(memory)}\n{_KEY}"
    dot.attr(label=heading(compilation.name, 18, caption, theme), labelloc="t", tooltip=" ")
    dot.attr(fontname=FONT, bgcolor=theme.paper, pad="0.15")
    table = "".join(f"<tr>{''.join(row)}</tr>" for row in rows)
    dot.node(
        "lifetimes",
        f'<<table border="0" cellspacing="3">{table}</table>>',
        shape="plain",
        fontname=FONT,
        tooltip=" ",
    )
    return Picture(dot.source)
