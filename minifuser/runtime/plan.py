"""Run a fused graph: kernels on the device, and everything else in NumPy between them.

This plan is for a device that works in the host's own memory. resident.py has the other.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from minifuser.codegen.kernel import Kernel
from minifuser.ir import Graph, Node, Value
from minifuser.ir.memory import allocate, copy_in_layout, reinterpreted
from minifuser.ir.types import DTYPES
from minifuser.ops.interpreter import run_node
from minifuser.ops.record import Role
from minifuser.ops.table import base_of, lookup, role_of
from minifuser.ops.views import View
from minifuser.runtime.devices import Device
from minifuser.runtime.driver import DriverUnavailable
from minifuser.runtime.launch import Launcher

Values = dict[Value, Any]
Instruction = Callable[[Values], None]  # Runs one node, and adds its results to the values.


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
        self.donors = {donor: k.group for k in kernels for donor in k.donors.values()}
        # A library call's result must be an array of its own if it is returned or overwritten.
        self.must_be_new = {base_of(value, graph.producers) for value in graph.outputs}
        self.must_be_new.update(self.donors)
        dying = _dying_values(graph, self.donors)
        self._instructions = [
            (_instruction(node, self.launchers.get(node), self.must_be_new), dying[node])
            for node in graph.nodes
        ]
        self._arrays = [value for value in graph.inputs if not value.type.weak]

    def run(self, arguments: Sequence[Any]) -> list[Any]:
        """The last kernel may write an argument's update straight into it."""
        if self.problem:
            raise DriverUnavailable(self.problem)
        values = dict(zip(self.graph.inputs, arguments, strict=True))
        for value in self._arrays:
            values[value] = np.asarray(values[value])
        for instruction, dying in self._instructions:
            instruction(values)
            for value in dying:
                del values[value]
        return [values[value] for value in self.graph.outputs]

    def update(self, argument: Any, new: Any) -> None:
        np.copyto(argument, new)  # NumPy sees at once if they are the same elements.

    def view(self, view: View, array: Any) -> Any:
        return view.of_array(array)


def _instruction(node: Node, launcher: Launcher | None, must_be_new: set[Value]) -> Instruction:
    """Whatever can be settled now is, because a call on small arrays is nothing but overhead."""
    if launcher:
        return partial(_launch, launcher)
    if role_of(node) is Role.VIEW:
        return partial(_look, node, partial(lookup(node.kind).numpy, **node.attributes.as_dict()))
    if node.kind == "from_python":
        return partial(_from_python, node, DTYPES[node.attributes["dtype"]])
    if node.kind == "count":
        return partial(_count, node.output, run_node(node, [])[0])
    return partial(call_numpy, node, must_be_new)


def _launch(launcher: Launcher, values: Values) -> None:
    group, donors = launcher.kernel.group, launcher.kernel.donors
    outputs = []
    for output in group.outputs:
        donor = donors.get(output)
        array = reinterpreted(values[donor], output.type) if donor else allocate(output.type)
        values[output] = array
        outputs.append(array)
    launcher([values[value] for value in group.inputs], outputs)


def _look(node: Node, view: Callable[[Any], Any], values: Values) -> None:
    values[node.outputs[0]] = view(values[node.inputs[0]])


def _from_python(node: Node, dtype: Any, values: Values) -> None:
    number = values[node.inputs[0]]
    if abs(number) < 65504:  # No float dtype overflows here, so NumPy has no warning to silence.
        values[node.outputs[0]] = np.array(number, dtype)
    else:
        (values[node.outputs[0]],) = run_node(node, [number])


def _count(output: Value, number: Any, values: Values) -> None:
    values[output] = number


def call_numpy(node: Node, must_be_new: set[Value], values: Values) -> None:
    """Kernels trust the strides in the types, and callers that their results are new arrays."""
    operands = [values[value] for value in node.inputs]
    for output, result in zip(node.outputs, run_node(node, operands), strict=True):
        if not output.type.weak:
            is_foreign = output in must_be_new and _is_foreign(node, result, operands)
            if is_foreign or not result.flags.aligned or not output.type.describes(result):
                result = copy_in_layout(result, output.type)
        values[output] = result


def _is_foreign(node: Node, result: Any, operands: list[Any]) -> bool:
    if node.kind.namespace == "numpy" and not result.flags.writeable:
        return True
    return bool(node.kind.namespace) and any(np.may_share_memory(result, x) for x in operands)


def _dying_values(graph: Graph, donors: dict[Value, Node]) -> dict[Node, list[Value]]:
    """What to let go of after each node. A donor is kept for its kernel to write over."""
    dying: dict[Node, list[Value]] = {node: [] for node in graph.nodes}
    for node, values in graph.last_uses.items():
        for value in values:
            dying[donors.get(value, node)].append(value)
    return dying
