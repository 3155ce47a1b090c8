"""DOT text, and the images that the Graphviz inside pygraphviz's wheel makes of it."""

from __future__ import annotations

import os
import threading
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

import pygraphviz

from minifuser.errors import MinifuserError
from minifuser.files import FilePath, write_whole

FORMATS = ("svg", "png", "pdf", "dot")
PNG_DPI = 144  # Sharp on a projector.
MOST_PNG_PIXELS = 8000  # Along either side. Beyond that, a picture is scaled down.
SLIDE_WIDTH, SLIDE_HEIGHT = 960, 540  # In points, so a slide's PNG is 1920 by 1080.
MOST_ZOOM = 2  # A picture of three boxes should not be all letters.

_graphviz_lock = threading.Lock()  # Graphviz keeps its state in globals.


@dataclass(frozen=True, repr=False)
class Picture:
    """What `draw` returns. In a notebook it shows itself."""

    source: str  # The DOT text.

    def save(self, path: FilePath) -> None:
        """Write SVG, PNG, PDF or DOT, as the name's ending says."""
        write_whole(path, self._render(_format_of(path)))

    def _render(self, format: str) -> bytes:
        if format == "dot":
            return self.source.encode()
        with _graphviz_lock:
            _load_fonts()
            graph = pygraphviz.AGraph(string=self.source)
            if format == "png":
                graph.graph_attr.update(dpi=PNG_DPI, size=MOST_PNG_PIXELS / PNG_DPI)
            image: bytes = graph.draw(format=format, prog="dot")
        return image

    def _repr_svg_(self) -> str:
        text = self._render("svg").decode()
        return text[text.index("<svg") :]

    def __repr__(self) -> str:
        return "<Picture: .save('name.svg') writes it, and .source is its DOT>"


@dataclass(frozen=True, repr=False)
class Slide(Picture):
    zoom: float  # How much it was enlarged, to fit.


def on_slide(*layouts: Picture) -> Slide:
    """Whichever layout of one picture can be shown largest, in the middle of a slide."""
    zooms = {picture: _zoom_to_fit(picture) for picture in layouts}
    best = max(zooms, key=zooms.__getitem__)
    viewport = f'\tviewport="{SLIDE_WIDTH},{SLIDE_HEIGHT},{zooms[best]:.3f}"\n'
    return Slide(best.source.removesuffix("}\n") + viewport + "}\n", zooms[best])


def _zoom_to_fit(picture: Picture) -> float:
    svg = ElementTree.fromstring(picture._repr_svg_())
    width, height = (float(svg.attrib[side].removesuffix("pt")) for side in ("width", "height"))
    return min(SLIDE_WIDTH / width, SLIDE_HEIGHT / height, MOST_ZOOM)


def _format_of(path: FilePath) -> str:
    format = Path(path).suffix.lower().removeprefix(".")
    if format not in FORMATS:
        raise MinifuserError(f"cannot write {path}: end its name with .svg, .png, .pdf or .dot")
    return format


@cache
def _load_fonts() -> None:
    """The wheel's Fontconfig warns once about most systems' newer settings. Hide that."""
    standard_error = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
            pygraphviz.AGraph(string="digraph { a }").draw(format="svg", prog="dot")
    finally:
        os.dup2(standard_error, 2)
        os.close(standard_error)
