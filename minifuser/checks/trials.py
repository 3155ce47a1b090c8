"""Try one kernel alone, on the operands that NumPy computes for it.

So an error is blamed on the kernel that makes it, and not on those that read its results.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from minifuser.checks.differences import Difference
from minifuser.checks.tolerance import Tolerance
from minifuser.codegen.kernel import Kernel
from minifuser.ir import Graph, Node, Value
from minifuser.ir.memory import copy_in_layout, reinterpreted
from minifuser.ir.types import Array
from minifuser.ops.interpreter import run_graph, run_node
from minifuser.passes.view_chains import chain_to
from minifuser.runtime.opencl.devices import Device, arithmetic_of
from minifuser.runtime.opencl.launch import Launcher
from minifuser.runtime.opencl.stopwatch import seconds_for_launch

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Trial:
    """What a kernel is given, and what it should give. Running it changes none of these arrays."""

    kernel: Kernel
    graph: Graph  # The whole program's.
    inputs: Sequence[Any]
    old_contents: dict[Value, Any]  # Of the arrays that the kernel writes over.
    expected: Sequence[Any]
    device: Device | None  # Without one, it must compute as NumPy does.

    def differences(self, run: Callable[[list[Array]], None]) -> tuple[Difference, ...]:
        """`run` takes the inputs and then the outputs, as a launch does."""
        run(operands := self.operands())
        names = map(str, self.kernel.group.outputs)
        got = dict(zip(names, operands[len(self.inputs) :], strict=True))
        return self._tolerance.compare(got, self.expected)

    def operands(self) -> list[Array]:
        """An output that is written in place shares its memory with an input here too."""
        group, overwrites = self.kernel.group, self.kernel.overwrites
        copies = {old: copy_in_layout(x, old.type) for old, x in self.old_contents.items()}
        inputs = [
            self._input(value, array, copies)
            for value, array in zip(group.inputs, self.inputs, strict=True)
        ]
        outputs = [
            reinterpreted(copies[overwrites[value]], value.type)
            if value in overwrites
            else copy_in_layout(_unlike(expected), value.type)
            for value, expected in zip(group.outputs, self.expected, strict=True)
        ]
        return [*inputs, *outputs]

    def seconds(self, launcher: Launcher, operands: Sequence[Array]) -> float:
        """Time one launch. What the last one wrote in place is undone first."""
        outputs = operands[len(self.inputs) :]
        for value, array in zip(self.kernel.group.outputs, outputs, strict=True):
            if old := self.kernel.overwrites.get(value):
                reinterpreted(array, old.type)[...] = self.old_contents[old]
        return seconds_for_launch(launcher, operands)

    def _input(self, value: Value, array: Array, copies: dict[Value, Array]) -> Array:
        base, views = chain_to(self.graph, value)
        if base in copies:
            array = copies[base]
            for view in views:
                array = view.of_array(array)
        return array if value.type.describes(array) else copy_in_layout(array, value.type)

    @cached_property
    def _tolerance(self) -> Tolerance:
        return Tolerance(self.kernel.group.subgraph, self.inputs, arithmetic_of(self.device))


def try_kernels(
    graph: Graph,
    inputs: Sequence[Any],
    kernels: Sequence[Kernel],
    use: Callable[[Trial], Result],
    device: Device | None = None,
) -> list[Result]:
    """Run a fused graph in NumPy, and call `use` on the way for each of these kernels."""
    by_group = {kernel.group: kernel for kernel in kernels}
    overwritten = {old for kernel in kernels for old in kernel.overwrites.values()}
    contents: dict[Value, Any] = {}
    results: dict[Node, Result] = {}

    def remember(values: Sequence[Value], arrays: Sequence[Any]) -> None:
        contents.update(pair for pair in zip(values, arrays, strict=True) if pair[0] in overwritten)

    def run(node: Node, operands: Sequence[Any]) -> list[Any]:
        expected = run_node(node, operands)
        if kernel := by_group.get(node):
            old_contents = {old: contents.pop(old) for old in kernel.overwrites.values()}
            results[node] = use(Trial(kernel, graph, operands, old_contents, expected, device))
        remember(node.outputs, expected)
        return expected

    if kernels:
        remember(graph.inputs, inputs)
        run_graph(graph, inputs, run)
    return [results[kernel.group] for kernel in kernels]


def _unlike(expected: Array) -> Array:
    """What an output starts as, so that a missing store shows.

    New memory would not do: it may be that of the run before, with the right answer still in it.
    """
    return np.where(np.isnan(expected), 0, np.nan) if expected.dtype.kind == "f" else ~expected
