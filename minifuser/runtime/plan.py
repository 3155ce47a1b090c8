"""Run a fused graph: kernels on the device, and everything else in NumPy between them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from minifuser.codegen.kernel import Kernel
from minifuser.ir import Graph, Node, TensorType, Value
from minifuser.ir.memory import allocate, copy_in_layout, reinterpreted
from minifuser.ops.interpreter import run_node
from minifuser.ops.table import base_of
from minifuser.runtime.devices import Device
from minifuser.runtime.driver import DriverUnavailable
from minifuser.runtime.launch import Launcher


class Plan:
    """A graph made ready to run on arguments of exactly its types. It holds no argument."""

    def __init__(
        self, graph: Graph, kernels: Sequence[Kernel], device: Device | DriverUnavailable
    ) -> None:
        self.graph = graph
        self.problem = str(device) if kernels and not isinstance(device, Device) else None
        self.launchers = {
            k.group: Launcher(k, device) for k in kernels if isinstance(device, Device)
        }
        # A library call's result must be an array of its own if it is returned or overwritten.
        self._must_be_new = {base_of(value, graph.producers) for value in graph.outputs}
        self._must_be_new.update(donor for kernel in kernels for donor in kernel.donors.values())
        self._dying = _dying_values(graph, kernels)

    def run(self, arguments: Sequence[Any]) -> list[Any]:
        if self.problem:
            raise DriverUnavailable(self.problem)
        graph = self.graph
        values: dict[Value, Any] = {
            value: np.asarray(argument) if not value.type.weak else argument
            for value, argument in zip(graph.inputs, arguments, strict=True)
        }
        for node in graph.nodes:
            self._run_node(node, values)
            for value in self._dying[node]:
                del values[value]
        return [values[value] for value in graph.outputs]

    def _run_node(self, node: Node, values: dict[Value, Any]) -> None:
        operands = [values[value] for value in node.inputs]
        if node in self.launchers:
            launch = self.launchers[node]
            for output in node.outputs:
                donor = launch.kernel.donors.get(output)
                values[output] = (
                    reinterpreted(values[donor], output.type) if donor else allocate(output.type)
                )
            launch(operands, [values[output] for output in node.outputs])
            return
        for output, result in zip(node.outputs, run_node(node, operands), strict=True):
            if not output.type.weak and not self._is_as_promised(node, output, result, operands):
                result = copy_in_layout(result, output.type)
            values[output] = result

    def _is_as_promised(self, node: Node, output: Value, result: Any, operands: list[Any]) -> bool:
        """Kernels trust the strides in the types, and callers that their results are new arrays."""
        if node.kind.namespace and output in self._must_be_new:
            is_shared = any(np.may_share_memory(result, operand) for operand in operands)
            if is_shared or (node.kind.namespace == "numpy" and not result.flags.writeable):
                return False
        return bool(result.flags.aligned) and TensorType.of(result) == output.type


def _dying_values(graph: Graph, kernels: Sequence[Kernel]) -> dict[Node, list[Value]]:
    """What to let go of after each node. A donor is kept for its kernel to write over."""
    donated = {donor: kernel.group for kernel in kernels for donor in kernel.donors.values()}
    dying: dict[Node, list[Value]] = {node: [] for node in graph.nodes}
    for node, values in graph.last_uses.items():
        for value in values:
            dying[donated.get(value, node)].append(value)
    return dying
