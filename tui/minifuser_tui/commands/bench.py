"""`minifuser bench`."""

from __future__ import annotations

from collections.abc import Sequence

import typer
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from minifuser import MinifuserError
from minifuser.checks.timing import Timing, time_engines
from minifuser.display.checks import verdict
from minifuser.passes.decisions import format_bytes
from minifuser.runtime.opencl.devices import choose_device
from minifuser_tui.output import MISMATCH, console, print_table, table_of
from minifuser_tui.programs import Call

BAR_WIDTH = 16


def bench_program(call: Call) -> None:
    verification, errors = call.verification(), console(stderr=True)
    call = call.graph_call
    if not verification.can_launch:
        raise MinifuserError("there is no working OpenCL device; run `minifuser doctor`")
    with Progress(console=errors, transient=True, disable=not errors.is_terminal) as progress:
        task = progress.add_task("Checking and building", total=None)
        if not verification.whole.passed:
            errors.print(verdict(verification), style="bold red")
            raise typer.Exit(MISMATCH)

        def advance(done: int, total: int) -> None:
            progress.update(task, description="Timing", completed=done, total=total)

        timings = time_engines(call.jitted, call.args, on_progress=advance)
    console().print(f"{call.name} on {choose_device(call.jitted._device)}", style="bold")
    print_table(timing_table(timings))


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
