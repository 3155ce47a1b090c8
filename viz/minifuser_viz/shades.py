"""The colours of a grid's cells: a hue for each task, which deepens as the task goes on."""

from __future__ import annotations

from minifuser.display.accesses import NOBODY, SEVERAL, Summary
from minifuser_viz.style import BLUE, GREEN, GREY, ORANGE, PURPLE, SKY, VERMILION, YELLOW, Theme

# Seven, so that in rows of 2, 4 or 8 blocks no block has the hue of the one above it.
TASK_HUES = (BLUE, ORANGE, GREEN, PURPLE, SKY, VERMILION, YELLOW)
FAINTEST = 0.25


def shade(task: int, order: float, theme: Theme) -> str:
    if task == NOBODY:
        return theme.paper
    hue = GREY if task == SEVERAL else TASK_HUES[task % len(TASK_HUES)]
    return theme.tint(hue, FAINTEST + (1 - FAINTEST) * order)


def shades_of(summary: Summary, theme: Theme) -> list[str]:
    cells = zip(summary.tasks.tolist(), summary.order.tolist(), strict=True)
    return [shade(task, order, theme) for task, order in cells]
