"""`minifuser export`."""

from __future__ import annotations

from pathlib import Path

from minifuser import export
from minifuser.display.words import counted
from minifuser_tui.output import check_output, console
from minifuser_tui.programs import Call


def export_program(call: Call, output: Path | None) -> None:
    output = output or Path(f"{call.name}.mfz")
    check_output(output, ".mfz")
    function = export(call.jitted, *call.args)
    function.save(output)
    inputs = counted(len(function.input_specs), "input")
    console().print(
        f"Wrote {output}, with {inputs} and {counted(len(function.parameters), 'parameter')}"
    )
