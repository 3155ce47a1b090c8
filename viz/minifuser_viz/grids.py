"""A schedule at work as one slide: a card for each step, and on it a grid for each array."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from minifuser import MinifuserError
from minifuser.display.accesses import NOBODY, SEVERAL, TREE, AtWork, Scene, Summary
from minifuser.display.words import one_line
from minifuser_viz.chart import Chart
from minifuser_viz.picture import SLIDE_HEIGHT, SLIDE_WIDTH
from minifuser_viz.player import player_frame
from minifuser_viz.shades import shade, shades_of
from minifuser_viz.style import Theme, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# All in points.
MARGIN, TOP, BOTTOM = 22, 62, 36
GAP = 9  # Between two grids. Two cards have three times that.
MOST_LETTERS = 9  # Of a label that is wider than its grid.
HEADING, SENTENCE, LABEL = 32, 11, 14  # The heights of a card's texts.
LARGEST_CELL, NUMBERED_FROM = 22, 6.5
MOST_CARDS = 6
LETTER = 5.3  # About the width of one, in a label.


def draw_grids(work: AtWork, step: str | None, theme: Theme) -> Chart:
    scenes = [each for each in work.scenes if each.name == step] if step else work.telling_scenes()
    if not scenes:
        names = ", ".join(each.name for each in work.scenes)
        raise MinifuserError(f"this schedule has no step '{step}'; they are {names}")
    on_slide = scenes if step else work.telling_scenes(MOST_CARDS)
    return Chart(
        "", partial(_paint, work, on_slide, theme), partial(player_frame, work, scenes, theme)
    )


@dataclass(frozen=True)
class _Canvas:
    """Its units are points, from the top left."""

    axes: Axes
    theme: Theme

    def text(self, x: float, y: float, text: str, size: float, **style: Any) -> None:
        self.axes.text(x, y, text, size=size, **{"color": self.theme.ink, "va": "top", **style})

    def line(self, xs: Sequence[float], ys: Sequence[float], width: float, colour: str) -> None:
        self.axes.plot(xs, ys, linewidth=width, color=colour, solid_capstyle="projecting")

    def box(
        self, x: float, y: float, across: float, down: float, width: float, colour: str
    ) -> None:
        self.line([x, x + across, x + across, x, x], [y, y, y + down, y + down, y], width, colour)

    def cells(self, x: float, y: float, side: float, colours: Sequence[str], columns: int) -> None:
        pixels = np.array([list(bytes.fromhex(each[1:])) for each in colours], np.uint8)
        extent = x, x + columns * side, y + len(colours) // columns * side, y
        self.axes.imshow(pixels.reshape(-1, columns, 3), extent=extent, interpolation="nearest")


def _paint(work: AtWork, scenes: Sequence[Scene], theme: Theme, figure: Figure) -> None:
    figure.set_facecolor(theme.paper)
    axes = figure.add_axes(
        (0, 0, 1, 1), xlim=(0, SLIDE_WIDTH), ylim=(SLIDE_HEIGHT, 0), autoscale_on=False
    )
    axes.set_axis_off()
    canvas = _Canvas(axes, theme)
    canvas.text(MARGIN, 14, shortened(work.title, 80), 18, weight="bold")
    canvas.text(MARGIN, 39, work.note, 10.5, color=theme.faint)

    across = max(range(1, len(scenes) + 1), key=lambda count: _cell_side(scenes, count))
    side, (width, height) = _cell_side(scenes, across), _card_size(len(scenes), across)
    sentence_lines, texts = _room_for_texts(across)
    for at, scene in enumerate(scenes):
        x, y = MARGIN + at % across * (width + 3 * GAP), TOP + at // across * (height + GAP)
        canvas.line([x, x + width], [y, y], 0.6, theme.tint(theme.faint))
        title = f"{work.scenes.index(scene)}. {shortened(scene.name)}"
        canvas.text(x, y + 4, title, 12.5, weight="bold")
        canvas.text(x, y + 19, scene.totals, 10.5, color=theme.alarm)
        sentence = one_line(scene.step.sentence)
        lines = textwrap.wrap(
            sentence, int(width / 4.7), max_lines=sentence_lines, placeholder=" …"
        )
        canvas.text(x, y + HEADING + 2, "\n".join(lines), 8.5, color=theme.faint)
        for summary in scene.summaries:
            room = _room(summary, side)
            _grid(canvas, summary, scene.who, x, y + texts - LABEL, side, room)
            x += room + GAP
    _legend(canvas, work, scenes)


def _room(summary: Summary, side: float) -> float:
    """A thin grid still needs room for its label and its count."""
    letters = max(min(len(summary.grid.label), MOST_LETTERS), len(summary.caption), 3)
    return max(summary.grid.columns * side, (letters + 1) * LETTER - GAP / 2)


def _room_for_texts(across: int) -> tuple[int, float]:
    """The lines of a card's sentence, and the height of all its texts."""
    lines = max(across, 2)
    return lines, HEADING + lines * SENTENCE + 2 * LABEL + 4


def _card_size(count: int, across: int) -> tuple[float, float]:
    down = math.ceil(count / across)
    width = (SLIDE_WIDTH - 2 * MARGIN + 3 * GAP) / across - 3 * GAP
    return width, (SLIDE_HEIGHT - TOP - BOTTOM + GAP) / down - GAP


def _cell_side(scenes: Sequence[Scene], across: int) -> float:
    """The largest that lets every card fit, with this many cards across the slide."""
    width, height = _card_size(len(scenes), across)
    _, texts = _room_for_texts(across)

    def fits(side: float, scene: Scene) -> bool:
        needed = sum(_room(summary, side) + GAP for summary in scene.summaries) - GAP
        return needed <= width and all(grid.rows * side <= height - texts for grid in scene.grids)

    sides = np.arange(LARGEST_CELL, 0, -0.25).tolist()
    return next((side for side in sides if all(fits(side, each) for each in scenes)), 0.1)


def _grid(
    canvas: _Canvas, summary: Summary, who: str, x: float, y: float, side: float, room: float
) -> None:
    grid, theme = summary.grid, canvas.theme
    across, down = grid.columns * side, grid.rows * side
    letters = int((room + GAP) / LETTER)
    label = grid.heading if len(grid.heading) < letters else shortened(grid.label, letters)
    canvas.text(x, y - 3, label, 9, va="baseline")
    canvas.text(x, y + down + 3, summary.caption, 9, color=theme.alarm)
    canvas.cells(x, y, side, shades_of(summary, theme), grid.columns)

    def corner(cell: int) -> tuple[float, float]:
        return x + cell % grid.columns * side, y + cell // grid.columns * side

    for edge in summary.edges:
        (x0, y0), (x1, y1) = map(corner, edge)
        canvas.line([x0 + side / 2, x1 + side / 2], [y0 + side, y1], 0.6, theme.ink)
    if grid.name == TREE:
        touched = np.flatnonzero(summary.tasks != NOBODY).tolist()
        marked = {cell: cell % grid.columns for cell in touched}
    else:
        marked = summary.sample
        canvas.box(x, y, across, down, 0.5, theme.faint)
    rows, columns = summary.blocks
    for at in range(rows, grid.rows, rows) if rows else ():
        canvas.line([x, x + across], [y + at * side] * 2, 0.5, theme.faint)
    for at in range(columns, grid.columns, columns) if columns else ():
        canvas.line([x + at * side] * 2, [y, y + down], 0.5, theme.faint)
    for cell, number in marked.items():
        left, top = corner(cell)
        canvas.box(left, top, side, side, min(side / 6, 1), theme.ink)
        if who and side >= NUMBERED_FROM:
            centred = {"ha": "center", "va": "center_baseline"}
            canvas.text(left + side / 2, top + side / 2, str(number), side * 0.62, **centred)


def _legend(canvas: _Canvas, work: AtWork, scenes: Sequence[Scene]) -> None:
    theme, x, y = canvas.theme, float(MARGIN), SLIDE_HEIGHT - 24
    tasks = {task for scene in scenes for each in scene.summaries for task in each.tasks.tolist()}
    group = "a warp's workers" if work.model.unit == "transaction" else "a vector's lanes"
    entries = [
        ([shade(task, 0.7, theme) for task in range(4)], "a hue for each task", False),
        ([shade(0, at / 3, theme) for at in range(4)], "first to last", False),
        *[([shade(SEVERAL, 0.5, theme)], "several tasks", False)] * (SEVERAL in tasks),
        ([theme.paper] * 3, f"one access, by {group}", True),
    ]
    for colours, text, is_outlined in entries:
        canvas.cells(x, y, 10, colours, len(colours))
        for at in range(len(colours) * is_outlined):
            canvas.box(x + 10 * at, y, 10, 10, 1, theme.ink)
        canvas.text(x + 10 * len(colours) + 5, y + 1, text, 10)
        x += 10 * len(colours) + LETTER * len(text) + 22
    note = f"under each array: the {work.model.unit}s that it costs"
    canvas.text(SLIDE_WIDTH - MARGIN, y + 1, note, 10, color=theme.alarm, ha="right")
