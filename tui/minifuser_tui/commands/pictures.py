"""`minifuser draw` and `minifuser report`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import typer

from minifuser.display.checks import verdict
from minifuser.files import write_whole
from minifuser_tui.output import MISMATCH, check_output, console
from minifuser_tui.programs import Call
from minifuser_viz import draw
from minifuser_viz.drawing import draw_divergence
from minifuser_viz.report import make_report


def draw_program(call: Call, output: Path | None, **options: Any) -> None:
    """A replaced part may be wrong, so it is checked first. `options` are those of `draw`."""
    is_in_doubt = (
        call.jitted._options.replace and not options["memory"] and options["kernel"] is None
    )
    if is_in_doubt and (verification := call.verification()).first_divergence:
        picture = draw_divergence(
            verification, *(options[x] for x in ("step", "dark", "slide", "types"))
        )
        console(stderr=True).print(verdict(verification), style="bold red")
    else:
        picture = draw(call.graph_call.compilation(), **options)
    if str(output) == "-":
        print(picture._render("dot").decode(), end="")
        return
    output = output or Path(f"{call.graph_call.name}.svg")
    picture.save(output)
    console().print(f"Wrote {output}")


def report_program(call: Call, output: Path | None) -> None:
    """On a mismatch the report is still written, since it shows where that starts."""
    output = output or Path(f"{call.name}.html")
    check_output(output, ".html", ".htm")
    report = make_report(call.verification(), call.compilation(), call.region or 0, timed=True)
    write_whole(output, report.html.encode(errors="replace"))
    console().print(f"Wrote {output}")
    if not report.passed:
        console(stderr=True).print(report.verdict, style="bold red")
        raise typer.Exit(MISMATCH)
