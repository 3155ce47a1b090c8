"""`minifuser demo`: the LSTM cell at each stage, on one scroll of the terminal."""

from __future__ import annotations

import inspect

import typer
from rich.text import Text

from minifuser import MinifuserError
from minifuser.checks.timing import time_engines
from minifuser.display.checks import verdict
from minifuser.display.text import totals
from minifuser.runtime.opencl.devices import choose_device
from minifuser_tui.commands.bench import timing_table
from minifuser_tui.output import MISMATCH, code, coloured_ir, console, print_table, reporting_errors
from minifuser_tui.programs import Request


@reporting_errors()
def show_demo(device: str | None) -> None:
    out = console()

    def section(title: str, body: Text | None = None) -> None:
        out.print(f"\n{title}\n", style="bold underline")
        if body:
            out.print(body)

    call = Request("lstm_cell", device=device).load()
    verification = call.verification()
    (traced, *_, fused), (kernel,) = (
        verification.compilation.steps,
        verification.compilation.kernels,
    )

    section("1. Plain NumPy", code(inspect.getsource(call.jitted.__wrapped__), "python"))
    section(f"2. Traced into a graph: {totals(traced)}", coloured_ir(str(traced.graph)))
    section(f"3. Fused: {totals(fused)}", coloured_ir(str(fused.graph)))
    body = "\n".join(kernel.source.splitlines()[kernel.entry_line :])
    section("4. As OpenCL, without its helper functions", code(body, "c"))

    if not verification.can_launch:
        raise MinifuserError(
            "there is no working OpenCL device to run it on; run `minifuser doctor`"
        )
    section(f"5. Run on {choose_device(device)}")
    check = verification.whole
    outcome = (
        f"{verdict(verification, False)} The largest error is {check.largest('absolute'):.1e}."
    )
    out.print(outcome + "\n", style="green" if check.passed else "bold red")
    if not check.passed:
        raise typer.Exit(MISMATCH)
    print_table(timing_table(time_engines(call.jitted, call.args, engines=("NumPy", "fused"))))
    out.print("\nNext, step through the passes yourself: minifuser explore")
