"""Run a fused graph: kernels on the device, and everything else in NumPy between them.

This plan is for a device that works in the host's own memory. resident.py has the other.
A call on small arrays is nothing but overhead, so all that can be settled beforehand is: each node
becomes an instruction, which finds its operands by their places in a list.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from minifuser.codegen.kernel import Kernel
from minifuser.ir import Graph, Node, Value
from minifuser.ir.memory import allocator, copy_in_layout, reinterpreted
from minifuser.ir.symbol import CONSTANT
from minifuser.memory.lifetimes import dead_after
from minifuser.memory.planner import plan_memory
from minifuser.memory.workspace import Workspace
from minifuser.ops.interpreter import run_node
from minifuser.ops.library import read_arguments
from minifuser.ops.record import Role
from minifuser.ops.table import base_of, is_view_at_offsets, lookup, role_of
from minifuser.ops.views import View
from minifuser.passes.view_chains import chain_to, footprint
from minifuser.runtime.opencl.devices import Device
from minifuser.runtime.opencl.driver import DriverUnavailable
from minifuser.runtime.opencl.launch import Launcher, Places
from minifuser.runtime.queueing import queued_together

Slots = dict[Value, int]
Instruction = Callable[[list[Any]], None]

_LARGEST_HALF = 65504  # No float dtype overflows below this.


class Plan:
    """A graph made ready to run on arguments of exactly its types. It holds no argument."""

    def __init__(
        self,
        graph: Graph,
        kernels: Sequence[Kernel],
        device: Device | DriverUnavailable,
        workspace: Workspace | None = None,
        in_place: Mapping[Node, Value] | None = None,
    ) -> None:
        """With a workspace, intermediate values go there, and are not allocated on each call.

        `in_place` has the `numpy::setitem` nodes that need no copy, and what each changes.
        """
        self.in_place = in_place or {}
        self.graph = graph
        self.problem = str(device) if kernels and not isinstance(device, Device) else None
        self.launchers = {
            k.group: Launcher(k, device) for k in kernels if isinstance(device, Device)
        }
        # For each array whose memory is reused in place, the node that writes over it.
        self.overwriters = {old: k.group for k in kernels for old in k.overwrites.values()}
        self.overwriters |= {node.inputs[0]: node for node in self.in_place}
        # A library call's result must be an array of its own if it is returned or overwritten.
        self._must_be_new = {base_of(value, graph.producers) for value in graph.outputs}
        self._must_be_new.update(self.overwriters)

        self._placed = workspace.allocators(plan_memory(graph, kernels)) if workspace else {}

        slots = {value: at for at, value in enumerate((*graph.inputs, *graph.producers))}
        known = {
            node: np.array(self.call_numpy(node, [])[0])
            for node in graph.nodes
            if node.kind in ("count", CONSTANT) and self._is_inner_number(node.output)
        }
        self._blanks = [known.get(node) for node in graph.producers.values()]
        self._outputs = [slots[value] for value in graph.outputs]
        # Kernels take any array as it is, but NumPy's scalars have no address, and its functions
        # would hand on the class of a memory-mapped array.
        self._instructions: list[Instruction] = [
            partial(_as_array, slots[value])
            for value in graph.inputs
            if not value.type.weak and not (value.type.rank and self._only_kernels_read(value))
        ]
        self.dead_after = dead_after(graph, self.overwriters)
        takes_pointers = (
            bool(self.launchers) and isinstance(device, Device) and device._takes_pointers
        )
        self._unmade = self._views_for_kernels_alone() if takes_pointers else set()
        can_queue = takes_pointers and len(self.launchers) > 1
        self._queued = queued_together(graph, self.launchers, self.dead_after) if can_queue else {}
        self._after_queued = set(self._queued.values())
        for node in graph.nodes:
            if node not in self._unmade and node not in known:
                self._instructions.append(self._instruction(node, slots))
            # An argument lives on anyway, and after the last node everything goes.
            dead = [slots[value] for value in self.dead_after[node] if value in graph.producers]
            if dead and node is not graph.nodes[-1]:
                self._instructions.append(partial(_forget, dead))

    def run(self, arguments: Sequence[Any]) -> list[Any]:
        """The last kernel may write an argument's update straight into it."""
        if self.problem:
            raise DriverUnavailable(self.problem)
        queued: list[Any] = []  # The arrays of the kernels that have not been waited for.
        undo: list[tuple[Any, Any, Any]] = []  # What was written over in the arguments.
        values = [*arguments, *self._blanks, undo, queued]
        try:
            for instruction in self._instructions:
                instruction(values)
        except BaseException:
            for array, key, before in reversed(undo):
                array[key] = before
            raise
        finally:
            if queued:  # Even after an error or Ctrl-C, the arrays must outlive the kernels.
                next(iter(self.launchers.values())).wait()
        return [values[at] for at in self._outputs]

    def update(self, argument: Any, new: Any) -> None:
        np.copyto(argument, new)  # NumPy sees at once if they are the same elements.

    def view(self, view: View, array: Any) -> Any:
        return view.of_array(array)

    def call_numpy(self, node: Node, operands: list[Any]) -> list[Any]:
        """Kernels trust the strides in the types, and callers that their results are new arrays."""
        results = run_node(node, operands)
        for at, (output, result) in enumerate(zip(node.outputs, results, strict=True)):
            if not output.type.weak:
                is_foreign = output in self._must_be_new and _is_foreign(node, result, operands)
                if is_foreign or not result.flags.aligned or not output.type.describes(result):
                    results[at] = copy_in_layout(result, output.type)
        return results

    def _view_at_offsets(self, node: Node, operands: list[Any]) -> list[Any]:
        """`x[i]` in a loop. The care that `call_numpy` takes would cost far more than the view."""
        (array, key), _ = read_arguments(node.attributes["arguments"], operands)
        view = array[key]
        if isinstance(view, np.ndarray) and node.output.type.describes(view):
            return [view]
        return self.call_numpy(node, operands)

    def _is_inner_number(self, value: Value) -> bool:
        return not (value.type.rank or value.type.weak or value in self._must_be_new)

    def _only_kernels_read(self, value: Value) -> bool:
        is_returned = value in self._must_be_new
        return not is_returned and all(node in self.launchers for node in self.graph.users[value])

    def _views_for_kernels_alone(self) -> set[Node]:
        """A kernel needs only an address, and a stencil's many views would take longer than it."""
        views: set[Node] = set()
        for node in reversed(self.graph.nodes):
            is_inner_view = role_of(node) is Role.VIEW and node.output not in self.graph.outputs
            if is_inner_view and all(
                user in self.launchers or user in views for user in self.graph.users[node.output]
            ):
                views.add(node)
        return views

    def _address(self, value: Value, slots: Slots) -> tuple[int, int]:
        """The slot of an array that holds the value, and how many elements in it starts."""
        if self.graph.producers.get(value) not in self._unmade:
            return slots[value], 0
        base, chain = chain_to(self.graph, value)
        return slots[base], footprint(base.type, chain).offset

    def _instruction(self, node: Node, slots: Slots) -> Instruction:
        inputs, outputs = ([slots[v] for v in side] for side in (node.inputs, node.outputs))
        if node in self.launchers:
            is_first, is_last = node not in self._after_queued, node not in self._queued
            launcher = self.launchers[node]
            operands = [self._address(value, slots) for value in launcher.operands]
            return _launch(launcher, operands, slots, self._placed, is_first, is_last)
        if node.kind == "matmul" and not node.attributes and node.output in self._placed:
            return partial(_call, partial(_multiply, self._placed[node.output]), inputs, outputs)
        if node in self.in_place:
            is_argument = self.in_place[node] not in self.graph.producers
            return partial(_set_item, node.attributes["arguments"], is_argument, inputs, outputs[0])
        if role_of(node) is Role.VIEW:
            view = partial(lookup(node.kind).numpy, **node.attributes.as_dict())
            return partial(_apply, view, inputs[0], outputs[0])
        if is_view_at_offsets(node) and node.output not in self._must_be_new:
            return partial(_call, partial(self._view_at_offsets, node), inputs, outputs)
        if node.kind == "from_python":
            return partial(_from_python, node.output.type.dtype, inputs[0], outputs[0])
        return partial(_call, partial(self.call_numpy, node), inputs, outputs)


def _launch(
    launcher: Launcher,
    operands: list[tuple[int, int]],
    slots: Slots,
    placed: Mapping[Value, Callable[[], Any]],
    is_first: bool,
    is_last: bool,
) -> Instruction:
    group, overwrites = launcher.kernel.group, launcher.kernel.overwrites
    fresh = [
        (slots[v], placed.get(v) or allocator(v.type)) for v in group.outputs if v not in overwrites
    ]
    reused = [(slots[new], slots[old], new.type) for new, old in overwrites.items()]
    bases, offsets = zip(*operands, strict=True)
    places = None
    if launcher.device._takes_pointers:
        distinct = tuple(dict.fromkeys(bases))
        bases, places = distinct, Places(tuple(map(distinct.index, bases)), offsets)

    def launch(values: list[Any]) -> None:
        for at, allocate in fresh:
            values[at] = allocate()
        for at, old, type in reused:
            values[at] = reinterpreted(values[old], type)
        arrays = [values[at] for at in bases]
        if not is_last:
            values[-1].append(arrays)
        launcher.run(arrays, is_first, is_last, places)
        if is_last:
            values[-1].clear()

    return launch


def _multiply(place: Callable[[], Any], operands: list[Any]) -> list[Any]:
    with np.errstate(all="ignore"):
        return [np.matmul(operands[0], operands[1], out=place())]


def _set_item(text: str, is_argument: bool, inputs: list[int], at: int, values: list[Any]) -> None:
    array, *others = [values[slot] for slot in inputs]
    # An index must stay as it is until the write is taken back, and a kernel may reuse its memory.
    others = [
        x.copy()
        if isinstance(x, np.ndarray) and (x.dtype.kind in "biu" or np.may_share_memory(x, array))
        else x
        for x in others
    ]
    (_, key, items), options = read_arguments(text, [array, *others])
    target = reduce(operator.getitem, options.get("through", ()), array)
    if is_argument:
        values[-2].append((target, key, target[key].copy()))
    with np.errstate(all="ignore"):
        target[key] = items
    values[at] = array


def _as_array(at: int, values: list[Any]) -> None:
    values[at] = np.asarray(values[at])


def _apply(view: Callable[[Any], Any], source: int, at: int, values: list[Any]) -> None:
    values[at] = view(values[source])


def _from_python(dtype: Any, source: int, at: int, values: list[Any]) -> None:
    if abs(values[source]) < _LARGEST_HALF:  # Silencing a warning takes longer than this test.
        values[at] = np.array(values[source], dtype)
    else:
        with np.errstate(all="ignore"):
            values[at] = np.array(values[source], dtype)


def _call(function: Any, inputs: list[int], outputs: list[int], values: list[Any]) -> None:
    for at, result in zip(outputs, function([values[at] for at in inputs]), strict=True):
        values[at] = result


def _forget(dead: list[int], values: list[Any]) -> None:
    for at in dead:
        values[at] = None


def _is_foreign(node: Node, result: Any, operands: list[Any]) -> bool:
    if node.kind.namespace == "numpy" and not result.flags.writeable:
        return True
    return bool(node.kind.namespace) and any(np.may_share_memory(result, x) for x in operands)
