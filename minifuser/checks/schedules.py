"""Run each step of a kernel's schedule: is it right, and what is it worth?

Every step is a whole kernel, and costs a build. So none of this is part of `Verification.checks`.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from minifuser.checks.differences import Difference
from minifuser.checks.timing import medians_in_turns
from minifuser.checks.trials import Trial, try_kernels
from minifuser.checks.verification import NO_DEVICE, Check, Verification
from minifuser.codegen.kernel import ScheduleStep
from minifuser.errors import MinifuserError
from minifuser.ir.types import Array
from minifuser.loops import interpret
from minifuser.loops.nest import Nest
from minifuser.passes.device_limits import MOST_FOR_ONE_WORK_ITEM
from minifuser.runtime.opencl.devices import Device
from minifuser.runtime.opencl.launch import Launcher

MOST_INTERPRETED = 4096  # Elements. Python takes about a third of a second for each step.
MOST_SECONDS = 5  # The timing of one schedule starts no round that would end later than this.


def check_schedules(
    verification: Verification, numbers: Sequence[int]
) -> dict[int, tuple[Check, ...]]:
    """For the kernels with these numbers, a check for each of `kernel.steps`."""
    compilation, device = verification.compilation, verification.device
    number_of = {compilation.kernels[number]: number for number in numbers}

    def check(trial: Trial) -> tuple[Check, ...]:
        kernel = f"kernel {number_of[trial.kernel]}"
        return tuple(
            _check_step(f"{kernel}, step {at} ({step.name})", step, trial, device)
            for at, step in enumerate(trial.kernel.steps)
        )

    graph = compilation.steps[-1].graph
    found = try_kernels(graph, verification.inputs, [*number_of], check, device)
    return dict(zip(numbers, found, strict=True))


def time_schedule(verification: Verification, number: int) -> tuple[float | None, ...]:
    """The median seconds of each step's kernel alone, or None for a step that is not run."""
    compilation, device = verification.compilation, verification.device
    if device is None:
        raise MinifuserError(NO_DEVICE)

    def time(trial: Trial) -> tuple[float | None, ...]:
        operands, steps = trial.operands(), trial.kernel.steps
        runs = {
            step: partial(trial.seconds, Launcher(step._kernel, device), operands)
            for step in steps
            if not _why_not_run(step, trial, device)
        }
        return tuple(map(medians_in_turns(runs, most_seconds=MOST_SECONDS).get, steps))

    kernel = compilation.kernels[number]
    return try_kernels(compilation.steps[-1].graph, verification.inputs, [kernel], time)[0]


def _check_step(subject: str, step: ScheduleStep, trial: Trial, device: Device | None) -> Check:
    if reason := _why_not_run(step, trial, device):
        return Check(subject, (), why_not_run=reason)
    run = Launcher(step._kernel, device).run if device else partial(interpret_step, step)
    try:
        return Check(subject, trial.differences(run))
    except MinifuserError as error:  # The driver could not build it, or the interpreter saw a race.
        return Check(subject, (Difference("the kernel", 1, problem=str(error)),))


def interpret_step(step: ScheduleStep, operands: list[Array]) -> None:
    arrays = dict(zip(step._kernel._names.arrays.values(), operands, strict=True))
    for nest in step.nests:
        for _ in interpret(nest, {name: arrays[name] for name in nest.types}):
            pass


def _why_not_run(step: ScheduleStep, trial: Trial, device: Device | None) -> str:
    """Empty if it can run."""
    if device is None:
        if any(nest.verbatim is not None for nest in step.nests):
            return "it was given as OpenCL text, and there is no device"
        if sum(map(_elements, step.nests)) > MOST_INTERPRETED:
            return f"with no device, only up to {MOST_INTERPRETED:,} elements are checked"
    elif device.kind != "cpu" and step is not trial.kernel.steps[-1]:  # `jit` runs the last anyway.
        share = max(_elements(nest) // max(nest.tasks * nest.workers, 1) for nest in step.nests)
        if share > MOST_FOR_ONE_WORK_ITEM:
            return f"one work item would do {share:,} elements, which could freeze a GPU"
    return ""


def _elements(nest: Nest) -> int:
    """A sum of nothing still has its zeros to store."""
    return max(nest.elements, nest.size(*nest.kept), 1)
