"""What the lessons use, as scripts and as notebooks alike."""

from __future__ import annotations

import importlib
import io
import statistics
import sys
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from minifuser.files import write_whole
from minifuser.runtime.opencl.devices import choose_device


def show(picture: Any, name: str) -> None:
    """Display a picture or a Matplotlib figure in a notebook. In a script, save it.

    In a notebook, the picture of a schedule plays.
    """
    if "ipykernel" in sys.modules:
        notebook = importlib.import_module("IPython.display")
        notebook.display(notebook.SVG(_svg_of(picture)) if hasattr(picture, "savefig") else picture)
        return
    path = Path("pictures", f"{name}.svg")
    path.parent.mkdir(exist_ok=True)
    write_whole(path, _svg_of(picture).encode())
    print(f"(Open the picture {path})")


def _svg_of(picture: Any) -> str:
    if not hasattr(picture, "savefig"):
        return str(picture._repr_svg_())
    picture.savefig(text := io.StringIO(), format="svg")
    return text.getvalue()


def median_seconds(function: Callable[..., Any], *args: Any) -> float:
    """The time of a call. One goes first that is not counted, since it may build a kernel."""
    return statistics.median(timeit.repeat(partial(function, *args), number=1, repeat=8)[1:])


def opencl_queue() -> Any:
    """A `pyopencl.CommandQueue` on the device that minifuser would use."""
    return choose_device()._queue
