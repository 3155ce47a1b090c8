"""`minifuser explain`."""

from __future__ import annotations

import json
from typing import Any

from rich.text import Text

from minifuser import Compilation, MinifuserError
from minifuser.display.data import compilation_data, kernel_data, step_data
from minifuser.display.memory import format_memory
from minifuser.display.text import format_schedules, kernel_sources, step_named, totals
from minifuser.passes.steps import Step
from minifuser_tui.output import code, coloured_ir, console
from minifuser_tui.programs import Call


def explain_program(
    call: Call, step: str | None, only_kernels: bool, loops: bool, memory: bool, as_json: bool
) -> None:
    parts = {"--step": step, "--kernels": only_kernels, "--loops": loops, "--memory": memory}
    chosen = [flag for flag, is_given in parts.items() if is_given]
    if memory and (chosen[1:] or as_json):
        raise MinifuserError("--memory does not go with --step, --kernels, --loops or --json")
    if chosen[1:]:
        raise MinifuserError(f"give {chosen[0]} or {chosen[1]}, not both")
    is_one_graph = chosen or call.region is not None
    compilation = call.verification().compilation if is_one_graph else call.compilation()
    if as_json:
        print(json.dumps(_data(compilation, step, only_kernels or loops), indent=2))
    elif memory:
        console().print(coloured_ir(format_memory(compilation)))
    elif loops:
        _print_schedules(compilation)
    elif step:
        _print_step(step_named(compilation, step))
    elif only_kernels:
        console().print(code(kernel_sources(compilation), "c"))
    else:
        _print_report(compilation)


def _data(compilation: Compilation, step: str | None, only_kernels: bool) -> dict[str, Any]:
    if step:
        return step_data(step_named(compilation, step))
    if only_kernels:
        return {"kernels": [kernel_data(kernel) for kernel in compilation.kernels]}
    return compilation_data(compilation)


def _print_schedules(compilation: Compilation) -> None:
    text = Text(format_schedules(compilation))
    for start, style in (("Kernel", "bold"), (r"\+", "green"), ("-", "red")):
        text.highlight_regex(rf"(?m)^{start} .*", style)
    console().print(text)


def _print_step(step: Step) -> None:
    """All but the graph is comments, so the output is an .ir file."""
    notes = [f"{step.name}: {step.purpose}", f"Now {totals(step)}.", *map(str, step.decisions)]
    console().print("\n".join(f"# {note}" for note in notes), style="dim")
    console().print(coloured_ir(str(step.graph)))


def _print_report(compilation: Compilation) -> None:
    text = coloured_ir(str(compilation))
    text.highlight_regex(r"(?m)^\S.*", "bold")
    text.highlight_regex(r"\w+ \((?:illegal|unsupported|unprofitable), [^)]*\)", "yellow")
    console().print(text)
