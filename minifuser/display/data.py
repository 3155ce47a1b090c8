"""A compilation as plain data, ready for JSON. docs/commands.md lists the keys."""

from __future__ import annotations

from typing import Any

from minifuser.codegen.kernel import Kernel, ScheduleStep
from minifuser.compile import Compilation
from minifuser.passes.decisions import Decision
from minifuser.passes.steps import Step


def compilation_data(compilation: Compilation) -> dict[str, Any]:
    fallback = compilation.fallback
    return {
        "name": compilation.name,
        "schedule": compilation.schedule,
        "fallback": fallback
        and {"origin": str(fallback.origin), "cause": fallback.cause, "advice": fallback.advice},
        "steps": [step_data(step) for step in compilation.steps],
        "decisions": [decision_data(decision) for decision in compilation.decisions],
        "kernels": [kernel_data(kernel) for kernel in compilation.kernels],
        "library_calls": [repr(node) for node in compilation.library_calls],
        "lines": [str(line) for line in compilation.lines],
        "regions": [compilation_data(each) for each in compilation.regions],
        "breaks": [compilation_data(each) for each in compilation.breaks],
    }


def step_data(step: Step) -> dict[str, Any]:
    return {
        "name": step.name,
        "purpose": step.purpose,
        "nodes": step.node_count,
        "kernels": step.kernel_count,
        "bytes_moved": step.bytes_moved,
        "graph": str(step.graph),
    }


def decision_data(decision: Decision) -> dict[str, Any]:
    keys = ("step", "verdict", "reason", "nodes", "bytes", "sentence")
    return {key: getattr(decision, key) for key in keys}


def kernel_data(kernel: Kernel) -> dict[str, Any]:
    return {
        "inputs": [value.name for value in kernel.group.inputs],
        "outputs": [value.name for value in kernel.group.outputs],
        "summary": kernel.summary,
        "variants": [{"name": each.name, "reason": each.reason} for each in kernel.variants],
        "steps": [schedule_step_data(step) for step in kernel.steps],
        "source": kernel.source,
    }


def schedule_step_data(step: ScheduleStep) -> dict[str, Any]:
    return {key: getattr(step, key) for key in ("name", "sentence", "calls", "loops")}
