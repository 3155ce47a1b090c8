"""Run a fused graph: kernels on the device, and everything else in NumPy between them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from minifuser.codegen.kernel import Kernel
from minifuser.ir import Graph, Node, TensorType, Value
from minifuser.ir.memory import allocate, copy_in_layout
from minifuser.ir.symbol import FUSED_CONCAT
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
        self._problem = str(device) if kernels and not isinstance(device, Device) else None
        self._launchers = {
            k.group: Launcher(k, device) for k in kernels if isinstance(device, Device)
        }
        self._results = {base_of(value, graph.producers) for value in graph.outputs}
        self._reused = {
            output: donor
            for group in self._launchers
            for output, donor in _reusable_inputs(graph, group).items()
        }

    def run(self, arguments: Sequence[Any]) -> list[Any]:
        if self._problem:
            raise DriverUnavailable(self._problem)
        graph = self.graph
        values: dict[Value, Any] = {
            value: np.asarray(argument) if not value.type.weak else argument
            for value, argument in zip(graph.inputs, arguments, strict=True)
        }
        for node in graph.nodes:
            self._run_node(node, values)
            for value in graph.last_uses[node]:
                del values[value]
        return [values[value] for value in graph.outputs]

    def _run_node(self, node: Node, values: dict[Value, Any]) -> None:
        operands = [values[value] for value in node.inputs]
        if node in self._launchers:
            for output in node.outputs:
                donor = self._reused.get(output)
                values[output] = values[donor] if donor else allocate(output.type)
            self._launchers[node](operands, [values[output] for output in node.outputs])
            return
        for output, result in zip(node.outputs, run_node(node, operands), strict=True):
            if not output.type.weak and not self._is_as_promised(node, output, result, operands):
                result = copy_in_layout(result, output.type)
            values[output] = result

    def _is_as_promised(self, node: Node, output: Value, result: Any, operands: list[Any]) -> bool:
        """Kernels trust the strides in the types, and callers that their results are new arrays."""
        must_be_new = node.kind.namespace and output in self._results
        if must_be_new and any(np.may_share_memory(result, operand) for operand in operands):
            return False
        return bool(result.flags.aligned) and TensorType.of(result) == output.type


def _reusable_inputs(graph: Graph, group: Node) -> dict[Value, Value]:
    """Outputs that can overwrite an input, as NumPy does with the temporary in `x @ w + b`.

    That is safe if each element is read before it is written, by the same work item: so the loop
    must cover the input just as it does the output, and no view of the input may exist.
    """
    inside = group.subgraph.nodes
    sizes = {value.type.size for node in inside for value in node.outputs}
    shapes = {output.type.shape for output in group.outputs if output.type.size > 1}
    if len(shapes) != 1 or any(node.kind is FUSED_CONCAT for node in inside):
        return {}

    def is_private(value: Value) -> bool:
        producer = graph.producers.get(value)
        return (
            producer is not None
            and _makes_new_arrays(producer)
            and all(map(_makes_new_arrays, graph.users[value]))
        )

    largest = max(sizes | {value.type.size for value in group.inputs})
    donors = [v for v in graph.last_uses[group] if v in group.inputs and is_private(v)]
    reused = {}
    for output in group.outputs:
        donor = next((value for value in donors if value.type == output.type), None)
        if donor and output.type.size == largest > 1:
            donors.remove(donor)
            reused[output] = donor
    return reused


def _makes_new_arrays(node: Node) -> bool:
    """Whether its results are sure to share no memory with its operands, or with anything else."""
    return node.kind in ("FusionGroup", "matmul")
