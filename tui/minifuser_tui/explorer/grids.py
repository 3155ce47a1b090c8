"""A step of a schedule at work, in a terminal. A character is two cells, one above the other."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from rich.cells import cell_len
from rich.style import Style
from rich.text import Text

from minifuser.display.accesses import NOBODY, AtWork, Scene, Summary
from minifuser_viz.shades import shades_of
from minifuser_viz.style import DARK, LIGHT, Theme

GAP = 2
KEY = "A hue for each task, first to last from dim to strong. ▪ is one access."


def grid_lines(work: AtWork, scene: Scene, width: int, is_dark: bool) -> list[Text]:
    """The grids go side by side as far as they fit, and then below."""
    theme = DARK if is_dark else LIGHT
    bands: list[list[list[Text]]] = [[]]
    for block in (list(_block(summary, theme)) for summary in scene.summaries):
        if bands[-1] and sum(_width(each) for each in (*bands[-1], block)) - GAP > width:
            bands.append([])
        bands[-1].append(block)
    lines = [Text.assemble((f"{scene.name}: ", "bold"), scene.totals)]
    for band in bands:
        widths = [*map(_width, band)]
        for row in zip_longest(*band, fillvalue=Text()):
            parts = zip(row, widths, strict=True)
            lines.append(Text().join(part + " " * (own - part.cell_len) for part, own in parts))
    return [
        *lines,
        *(Text(each, "dim") for each in (KEY, *work.note.replace(". ", ".\n").split("\n"))),
    ]


def _width(block: Sequence[Text]) -> int:
    return max(cell_len(line.plain) for line in block) + GAP


def _block(summary: Summary, theme: Theme) -> Iterator[Text]:
    grid, shades = summary.grid, shades_of(summary, theme)
    yield Text.assemble((grid.label, "bold"), f": {summary.caption}")
    for row in range(0, grid.rows, 2):
        line = Text()
        for upper in range(row * grid.columns, (row + 1) * grid.columns):
            lower = upper + grid.columns
            top, bottom = (
                shades[cell] if cell < len(shades) and summary.tasks[cell] != NOBODY else None
                for cell in (upper, lower)
            )
            if upper in summary.sample or lower in summary.sample:
                line.append("▪", Style(color=theme.ink, bgcolor=top or bottom))
            elif top or bottom:
                line.append("▀" if top else "▄", Style(color=top or bottom, bgcolor=top and bottom))
            else:
                line.append(" ")
        yield line
