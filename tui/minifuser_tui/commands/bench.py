"""`minifuser bench`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import typer
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from minifuser import Compilation, MinifuserError
from minifuser.checks.profile import Profile, profile_of
from minifuser.checks.timing import Timing, time_engines
from minifuser.display.checks import verdict
from minifuser.display.times import (
    TIME_HEADINGS,
    TIME_NOTE,
    heats,
    roofline_sentence,
    slowest_first,
    time_row,
)
from minifuser.passes.decisions import format_bytes
from minifuser.runtime.opencl.devices import choose_device
from minifuser_tui.models import time_model
from minifuser_tui.output import MISMATCH, check_output, console, print_table, table_of
from minifuser_tui.programs import Call

BAR_WIDTH = 16
HEAT_STYLES = ("blue", "cyan", "yellow", "bold red")  # From the quickest to the slowest.


def bench_program(call: Call, kernels: bool, output: Path | None) -> None:
    if output and not kernels:
        raise MinifuserError("-o draws where the time goes, so it needs --kernels")
    if output:
        check_output(output, ".svg", ".png", ".pdf")
    verification, errors = call.verification(), console(stderr=True)
    whole, call = call, call.graph_call
    if not verification.can_launch:
        raise MinifuserError("there is no working OpenCL device; run `minifuser doctor`")
    with Progress(console=errors, transient=True, disable=not errors.is_terminal) as progress:
        task = progress.add_task("Checking and building", total=None)
        if not verification.whole.passed:
            errors.print(verdict(verification), style="bold red")
            raise typer.Exit(MISMATCH)

        def advance(done: int, total: int) -> None:
            progress.update(task, description="Timing", completed=done, total=total)

        found = (
            profile_of(verification)
            if kernels
            else time_engines(call.jitted, call.args, on_progress=advance)
        )
    console().print(f"{call.name} on {choose_device(call.jitted._device)}", style="bold")
    if not isinstance(found, Profile):
        print_table(timing_table(found))
        if whole.is_model:
            console().print("\nThe whole model, as PyTorch calls it", style="bold")
            print_table(model_table(time_model(whole.jitted, whole.args)))
        return
    print_table(profile_table(found))
    console().print(f"\n{roofline_sentence(found)}\n{TIME_NOTE}")
    if output:
        _draw_profile(verification.compilation, found, output)


def _draw_profile(compilation: Compilation, profile: Profile, output: Path) -> None:
    from minifuser_viz.drawing import draw_hot_graph  # These are slow to import.
    from minifuser_viz.times import draw_roofline

    beside = output.with_stem(f"{output.stem}_roofline")
    for draw, path in ((draw_roofline, beside), (draw_hot_graph, output)):
        draw(compilation, profile).save(path)
        console().print(f"Wrote {path}")


def heat_style(strength: float) -> str:
    return HEAT_STYLES[round(strength * (len(HEAT_STYLES) - 1))]


def profile_table(profile: Profile, with_ops: bool = True) -> Table:
    """The slowest come first."""
    columns, heat_of = slice(None if with_ops else -1), heats(profile)
    rows: list[list[str | Text]] = []
    for cost in slowest_first(profile):
        name, *cells = time_row(profile, cost)[columns]
        rows.append([Text(name, heat_style(heat_of[name].strength)), *cells])
    return table_of(TIME_HEADINGS[columns], rows, align="<>>>>><><"[columns])


def model_table(seconds: dict[str, float]) -> Table:
    baseline = next(iter(seconds.values()))
    rows = [
        (name, f"{baseline / each:.2f}x", f"{each * 1000:.3f}") for name, each in seconds.items()
    ]
    return table_of(("", "speed", "ms"), rows, align="<>>")


def timing_table(timings: Sequence[Timing]) -> Table:
    """The first is the baseline."""
    slowest = max(timing.seconds for timing in timings)
    rows = [
        (
            timing.engine,
            "" if timing.kernels is None else str(timing.kernels),
            format_bytes(timing.bytes_moved),
            f"{timing.gigabytes_per_second:.1f}",
            f"{timings[0].seconds / timing.seconds:.2f}x",
            f"{timing.seconds * 1000:.3f}",
            Text("█" * max(round(BAR_WIDTH * timing.seconds / slowest), 1), "cyan"),
        )
        for timing in timings
    ]
    return table_of(("", "kernels", "moved", "GB/s", "speed", "ms", ""), rows, align="<>>>>><")
