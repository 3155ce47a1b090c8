"""Is a plan faster than NumPy? And can a function afford one more trace?

Both answers come from estimates, and never from a clock, so a program goes the same way on each run
and gives the same bits. The figures are rough, for a laptop's core, and err on NumPy's side.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from minifuser.compile import Compilation
from minifuser.frontend.fallbacks import NO_WORK, Fallback, Why
from minifuser.frontend.program import Program
from minifuser.ir import Graph, Node, Origin
from minifuser.ops.record import Role
from minifuser.ops.table import lookup, role_of
from minifuser.passes.costs import bytes_moved, graph_bytes
from minifuser.runtime.opencl.launch import Launcher
from minifuser.runtime.plan import Plan

# In microseconds.
NUMPY_CALL = 0.7
NUMPY_SCALAR_OP = 0.1  # Or one view.
NUMPY_ADDITION = 1.2e-5  # For each byte of the result. An expensive op takes that much longer.
BYTE = 2.5e-5
KERNEL_ADDITION = 1.5e-5
PLAN_CALL = 10.0  # To check the guards, and to put the result together.
UPDATE = 4.0
PLAN_STEP = {Role.LIBRARY: 8.0, Role.HOST: 3.0, Role.VIEW: 0.5}
LAUNCH, WOKEN_LAUNCH = 8.0, 25.0  # On the calling thread, and on the driver's own.
OPERAND, BUFFER = 0.5, 20.0  # To pass an array as a pointer, and in a buffer.
TRACE, TRACED_NODE = 2000.0, 300.0  # With the passes.

# A whole function that takes less than this stays compiled, so that small examples show kernels.
BRIEF, MOST_BRIEF_LAUNCHES = 750.0, 100
# So does one that loses less than this share. A sort or an FFT takes many passes over its array.
TOLERATED, LIBRARY_PASSES = 0.25, 10
# A function may spend this long on traces, and then this share of the time that its calls take.
TRACE_ALLOWANCE, REGION_ALLOWANCE, TRACE_SHARE = 400_000.0, 50_000.0, 0.05
FREE_TRACES = 3
MOST_EXTRA_BUILDS = 12  # Each takes a tenth of a second, or more.
ABANDONED_NODES = 50


def numpy_time(program: Program) -> float:
    graph = program.graph
    nodes = (node for at, node in enumerate(graph.nodes) if at not in program.bookkeeping)
    return sum(_in_numpy(node, graph) for node in nodes) + program.bytes_written * BYTE


def _in_numpy(node: Node, graph: Graph) -> float:
    role = role_of(node)
    if role is Role.CONSTANT:
        return 0.0
    if role is Role.VIEW or not any(value.type.rank for value in (*node.inputs, *node.outputs)):
        return NUMPY_SCALAR_OP
    cost = lookup(node.kind).cost - 1 if role is Role.ELEMENTWISE else 0
    return NUMPY_CALL + _traffic(node, graph) + cost * node.outputs[0].type.nbytes * NUMPY_ADDITION


def _traffic(node: Node, graph: Graph) -> float:
    picks = node.kind == "numpy::getitem"  # It reads no more than it returns.
    return BYTE * bytes_moved(() if picks else node.inputs, node.outputs, graph.producers)


def plan_time(program: Program, plan: Plan) -> float:
    graph, time = plan.graph, PLAN_CALL
    for node in graph.nodes:
        if launcher := plan.launchers.get(node):
            time += _launch_time(launcher, graph)
        elif node in plan.in_place:
            time += PLAN_STEP[Role.LIBRARY] + 3 * node.inputs[-1].type.nbytes * BYTE
        else:
            role = role_of(node)
            time += PLAN_STEP.get(role, 0.0)
            time += 0.0 if role in (Role.VIEW, Role.CONSTANT) else _traffic(node, graph)
    for output, position in program.updated_inputs.items():
        time += UPDATE
        if graph.inputs[position] not in plan.overwriters:
            time += 2 * graph.outputs[output].type.nbytes * BYTE
    return time


def _launch_time(launcher: Launcher, graph: Graph) -> float:
    device = launcher.device
    time = len(launcher.operands) * (OPERAND if device._takes_pointers else BUFFER)
    if launcher.is_tiny and device._immediate_queue:
        return time + LAUNCH + launcher.additions * KERNEL_ADDITION
    return time + WOKEN_LAUNCH + _traffic(launcher.kernel.group, graph) / 2  # On two cores.


def loss(program: Program, plan: Plan, origin: Origin, is_region: bool) -> Fallback | None:
    """Why NumPy should run it instead, if it should."""
    ours, theirs = plan_time(program, plan), numpy_time(program)
    if plan.problem or (plan.launchers and ours < 0.9 * theirs):
        return None
    graph = program.graph
    if not is_region:
        is_brief = theirs < BRIEF and len(plan.launchers) <= MOST_BRIEF_LAUNCHES
        calls = sum(_traffic(x, graph) for x in graph.nodes if role_of(x) is Role.LIBRARY)
        if is_brief or ours - theirs < TOLERATED * (theirs + LIBRARY_PASSES * calls):
            return None
    large = sum(
        time
        for at, node in enumerate(graph.nodes)
        if role_of(node) is Role.ELEMENTWISE and at not in program.bookkeeping
        if (time := _in_numpy(node, graph)) > 4 * NUMPY_CALL
    )
    cause = f"NumPy should take about {_spelt(theirs)}, and the compiled code {_spelt(ours)}"
    if is_region and not plan.launchers:
        cause = NO_WORK
    return Fallback(origin, cause, _why=Why.MIXED if large > 4 * PLAN_CALL else Why.PROFIT)


def too_many_builds(compilation: Compilation, origin: Origin) -> Fallback | None:
    """With `math.sin(step)` in its body, each turn of an unrolled loop has a kernel of its own."""
    kernels = compilation.kernels
    places = {frozenset(node.origin for node in each.group.subgraph.nodes) for each in kernels}
    if len(kernels) - len(places) <= MOST_EXTRA_BUILDS:
        return None
    builds = len({kernel.source for kernel in kernels})
    if builds - len(places) <= MOST_EXTRA_BUILDS:
        return None
    return Fallback(origin, f"unrolled, this would build {builds:,} kernels", _why=Why.MIXED)


def _spelt(microseconds: float) -> str:
    return f"{microseconds:.2g} us" if microseconds < 99 else f"{microseconds / 1000:,.1f} ms"


@dataclass
class TraceAccount:
    """A function whose shapes never repeat would trace on every call, at many times NumPy's cost.

    So each trace is paid for from an account, to which each call adds a little. While it is empty,
    a call with no plan runs as NumPy. One that settles on a shape gets its plan in the end.
    """

    allowance: float = TRACE_ALLOWANCE
    balance: float = math.inf  # It counts as no more than the allowance.
    income: float = 0.0  # For each call.
    traces: int = 0
    passes: float = 1.0  # The last trace's memory traffic, over the size of its largest argument.

    def can_pay(self, arrays: list[Any]) -> bool:
        """These may be far larger than the last trace's, and then the call adds that much more."""
        largest = max((array.nbytes for array in arrays), default=0)
        self.balance += max(TRACE_SHARE * BYTE * self.passes * largest - self.income, 0)
        return self.traces < FREE_TRACES or self.balance > 0

    def pay(self, program: Program | None) -> None:
        """A trace that gave up has no program."""
        nodes = len(program.graph.nodes) if program else ABANDONED_NODES
        self.balance = min(self.balance, self.allowance) - TRACE - nodes * TRACED_NODE
        self.traces += 1
        if program:
            largest = max((value.type.nbytes for value in program.graph.inputs), default=0)
            self.passes = graph_bytes(program.graph) / largest if largest else 1.0
            self.income = TRACE_SHARE * max(numpy_time(program), PLAN_CALL)
