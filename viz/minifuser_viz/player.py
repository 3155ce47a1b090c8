"""A schedule at work as a piece of a web page, where each step plays access by access."""

from __future__ import annotations

import base64
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from markupsafe import Markup

from minifuser.display.accesses import AtWork, Scene
from minifuser.display.words import one_line
from minifuser_viz.pages import TEMPLATES
from minifuser_viz.shades import shades_of
from minifuser_viz.style import DARK, LIGHT, Theme

_PLAYED = ("group", "grid", "cell", "task", "who", "is_write", "is_fetch")


def player_markup(work: AtWork, scenes: Sequence[Scene]) -> Markup:
    """The page also needs player.css and player.js."""
    cards = [(work.scenes.index(each), each, _data(work, each)) for each in scenes]
    template = TEMPLATES.get_template("player.html")
    return Markup(template.render(work=work, cards=cards, one_line=one_line))


def player_frame(work: AtWork, scenes: Sequence[Scene], theme: Theme) -> str:
    """For a notebook. In a frame, its script runs and its styles touch nothing else."""
    page = TEMPLATES.get_template("player_page.html").render(
        title=work.title,
        player=player_markup(work, scenes),
        theme="dark" if theme is DARK else "light",
    )
    frame = '<iframe title="{}" srcdoc="{}" style="width: 100%; height: 40rem; border: 0"></iframe>'
    return str(Markup(frame).format(work.title, page))


def _data(work: AtWork, scene: Scene) -> dict[str, Any]:
    grids = []
    for summary in scene.summaries:
        grid = summary.grid
        grids.append(
            {
                "label": grid.label,
                "isInMemory": grid.is_in_memory,
                "columns": grid.columns,
                "rows": grid.rows,
                "blocks": summary.blocks,
                "edges": summary.edges,
                "shades": _packed([int(each[1:], 16) for each in shades_of(summary, LIGHT)]),
            }
        )
    events = {name: _packed(scene.events[name]) for name in _PLAYED}
    return {"who": scene.who, "unit": work.model.unit, "grids": grids, "events": events}


def _packed(numbers: Any) -> str:
    """Loops are regular, so the differences between neighbours compress to almost nothing."""
    differences = np.diff(numbers, prepend=0).astype("<i4")
    return base64.b64encode(zlib.compress(differences.tobytes())).decode()
