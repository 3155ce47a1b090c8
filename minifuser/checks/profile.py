"""Where a program's time goes: each kernel and library call, timed alone on its real operands."""

from __future__ import annotations

import time
import timeit
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from minifuser.checks.roofline import Limit, Roofline, measure_roofline
from minifuser.checks.timing import medians_in_turns
from minifuser.checks.trials import Trial, try_kernels
from minifuser.checks.verification import NO_DEVICE, Verification
from minifuser.errors import MinifuserError
from minifuser.ir import Node
from minifuser.ir.symbol import FUSION_GROUP
from minifuser.ops.interpreter import run_graph, run_node
from minifuser.ops.products import multiplications
from minifuser.ops.record import Role
from minifuser.ops.table import lookup
from minifuser.passes.costs import bytes_moved
from minifuser.runtime.opencl.devices import Device, choose_device
from minifuser.runtime.opencl.launch import Launcher

SECONDS_EACH = 0.05  # A model has hundreds of kernels.
# Seconds. After a product, BLAS's threads spin for a while, and would take cores from a kernel.
BLAS_SPINS = 0.2


@dataclass(frozen=True)
class Cost:
    node: Node
    kernel: int | None  # None for a library call.
    seconds: float
    bytes: int
    operations: int | None  # Nobody knows how many a call such as `sort` does.
    # The roofline's bound, and which. A library call has none unless it is a product on the device.
    least: tuple[float, Limit] | None


@dataclass(frozen=True)
class Profile:
    device: Device
    roofline: Roofline
    costs: tuple[Cost, ...]  # In the order in which they run.

    @property
    def seconds(self) -> float:
        return sum(cost.seconds for cost in self.costs)


def profile_of(verification: Verification) -> Profile:
    if not verification.can_launch:
        raise MinifuserError(NO_DEVICE)
    compilation, device = verification.compilation, verification.device or choose_device(None)
    graph, roofline = compilation.steps[-1].graph, measure_roofline(device)
    numbers = {kernel.group: number for number, kernel in enumerate(compilation.kernels)}
    trials = try_kernels(graph, verification.inputs, compilation.kernels, lambda trial: trial)
    time.sleep(BLAS_SPINS)
    seconds = {trial.kernel.group: _time_kernel(device, trial) for trial in trials}
    seconds |= _time_library_calls(verification)

    def cost(node: Node) -> Cost:
        bytes = bytes_moved(node.inputs, node.outputs, graph.producers)
        operations = operations_in(node)
        least = None
        if operations is not None and (node in numbers or device.kind == "cpu"):
            least = roofline.least_seconds(bytes, operations)
        return Cost(node, numbers.get(node), seconds[node], bytes, operations, least)

    return Profile(device, roofline, tuple(cost(node) for node in graph.nodes if node in seconds))


def operations_in(node: Node) -> int | None:
    """What the graph asks for, in additions. A schedule may repeat some, or skip some."""
    if node.kind is FUSION_GROUP:
        return sum(operations_in(member) or 0 for member in node.subgraph.nodes)
    op = lookup(node.kind)
    match op.role:
        case Role.PRODUCT:
            return 2 * multiplications(node)
        case Role.ELEMENTWISE:
            return op.cost * node.output.type.size
        case Role.REDUCTION | Role.SCAN:
            return node.inputs[0].type.size
    return None


def _time_kernel(device: Device, trial: Trial) -> float:
    return _median(partial(trial.seconds, Launcher(trial.kernel, device), trial.operands()))


def _time_library_calls(verification: Verification) -> dict[Node, float]:
    compilation, found = verification.compilation, {}

    def run(node: Node, operands: Sequence[Any]) -> list[Any]:
        if node in compilation.library_calls:
            found[node] = _median(
                partial(timeit.timeit, partial(run_node, node, operands), number=1)
            )
        return run_node(node, operands)

    if compilation.library_calls:
        with np.errstate(all="ignore"):
            run_graph(compilation.steps[-1].graph, verification.inputs, run)
    return found


def _median(run: Callable[[], float]) -> float:
    return medians_in_turns({"": run}, most_seconds=SECONDS_EACH)[""]
