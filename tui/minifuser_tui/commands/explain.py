"""`minifuser explain`."""

from __future__ import annotations

import json

from minifuser import Compilation, MinifuserError
from minifuser.display.data import compilation_data, kernel_data, step_data
from minifuser.display.memory import format_memory
from minifuser.display.text import kernel_sources, step_named, totals
from minifuser.passes.steps import Step
from minifuser_tui.output import code, coloured_ir, console
from minifuser_tui.programs import Call


def explain_program(
    call: Call, step: str | None, only_kernels: bool, memory: bool, as_json: bool
) -> None:
    if step and only_kernels:
        raise MinifuserError("give --step or --kernels, not both")
    if memory:
        if step or only_kernels or as_json:
            raise MinifuserError("--memory does not go with --step, --kernels or --json")
        console().print(coloured_ir(format_memory(call.verification().compilation)))
        return
    compilation = call.verification().compilation if step or only_kernels else call.compilation()
    if as_json:
        data = compilation_data(compilation)
        if step:
            data = step_data(step_named(compilation, step))
        elif only_kernels:
            data = {"kernels": [kernel_data(kernel) for kernel in compilation.kernels]}
        print(json.dumps(data, indent=2))
    elif step:
        _print_step(step_named(compilation, step))
    elif only_kernels:
        console().print(code(kernel_sources(compilation), "c"))
    else:
        _print_report(compilation)


def _print_step(step: Step) -> None:
    """All but the graph is comments, so the output is an .ir file."""
    notes = [f"{step.name}: {step.purpose}", f"Now {totals(step)}.", *map(str, step.decisions)]
    console().print("\n".join(f"# {note}" for note in notes), style="dim")
    console().print(coloured_ir(str(step.graph)))


def _print_report(compilation: Compilation) -> None:
    text = coloured_ir(str(compilation))
    text.highlight_regex(r"(?m)^\S.*", "bold")
    text.highlight_regex(r"\w+ \((?:illegal|unprofitable), [^)]*\)", "yellow")
    console().print(text)
