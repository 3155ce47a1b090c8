"""A picture that Matplotlib draws, for what is not a graph."""

from __future__ import annotations

import io
import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from minifuser.errors import MinifuserError
from minifuser_viz.picture import PNG_DPI, SLIDE_HEIGHT, SLIDE_WIDTH, Picture

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SETTINGS = {
    "text.parse_math": False,  # A user's `$` stays a dollar sign.
    "svg.hashsalt": "minifuser",  # The same picture is the same file each time.
    "image.composite_image": False,
}
_NO_DATE = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}

_matplotlib_lock = threading.Lock()  # Its settings are globals.


@dataclass(frozen=True, repr=False)
class Chart(Picture):
    """It is the size of a slide. It has no DOT text, so its `source` is empty."""

    paint: Callable[[Figure], None]
    page: Callable[[], str] | None = None  # What a notebook shows instead, if it runs scripts.

    def _render(self, format: str) -> bytes:
        if format == "dot":
            raise MinifuserError(
                "this picture is no graph, so it has no DOT: use .svg, .png or .pdf"
            )
        import matplotlib.style  # It takes half a second, which a graph need not wait for.
        from matplotlib.figure import Figure

        image = io.BytesIO()
        settings = matplotlib.style.context(_SETTINGS, after_reset=True)
        with _matplotlib_lock, settings, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            figure = Figure(figsize=(SLIDE_WIDTH / 72, SLIDE_HEIGHT / 72))
            self.paint(figure)
            figure.savefig(image, format=format, dpi=PNG_DPI, metadata=_NO_DATE.get(format))
        return image.getvalue()

    def _repr_html_(self) -> str | None:
        return self.page() if self.page else None

    def __repr__(self) -> str:
        return "<Picture: .save('name.svg') writes it>"
