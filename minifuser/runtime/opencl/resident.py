"""Run a fused graph whose values live in a device's own memory, as on a GPU.

A value crosses over only when the other side needs it: to the device for a kernel, and to the host
for a library call or a result. So what one kernel leaves for the next never visits the host. If any
argument is a `pyopencl.array.Array`, the results stay on the device too.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

import numpy as np

from minifuser.codegen.kernel import Kernel
from minifuser.compile import kernel_for
from minifuser.ir import Attributes, Graph, Node, TensorType, Value
from minifuser.ir.memory import is_device_array
from minifuser.ir.symbol import Symbol
from minifuser.ops.record import Role
from minifuser.ops.table import role_of
from minifuser.ops.views import View
from minifuser.passes.fuse import fusion_group
from minifuser.passes.options import Target
from minifuser.passes.view_chains import chain_to, footprint
from minifuser.runtime.opencl.device_arrays import (
    Place,
    device_array,
    download,
    host_copy,
    new_place,
    place_of,
    upload,
    wait_for,
)
from minifuser.runtime.opencl.devices import Device
from minifuser.runtime.opencl.driver import driver_lock, opencl
from minifuser.runtime.opencl.launch import Launcher, LaunchError
from minifuser.runtime.plan import Plan


class ResidentPlan(Plan):
    """Only whole arrays are held. A view is its base, and an offset that is known beforehand."""

    def __init__(
        self, graph: Graph, kernels: Sequence[Kernel], device: Device, target: Target
    ) -> None:
        super().__init__(graph, kernels, device)
        self.device, self._target = device, target
        self.chains = {value: chain_to(graph, value) for value in (*graph.inputs, *graph.producers)}
        self.offsets = {
            value: footprint(base.type, chain).offset * base.type.dtype.itemsize
            for value, (base, chain) in self.chains.items()
        }

    def run(self, arguments: Sequence[Any]) -> list[Any]:
        given = [each for each in arguments if is_device_array(each)]
        memory = _Memory(self, given[0].allocator if given else None)
        with self._driving():
            for value, argument in zip(self.graph.inputs, arguments, strict=True):
                memory.add(value, argument)
        for node in self.graph.nodes:
            if node in self.launchers:
                with self._driving(wait=False):
                    memory.launch(self.launchers[node])
            elif role_of(node) is not Role.VIEW:
                with self._driving(wait=False):
                    operands = [memory.on_host(value) for value in node.inputs]
                memory.host.update(zip(node.outputs, self.call_numpy(node, operands), strict=True))
            for value in self.dead_after[node]:
                memory.forget(value)
        with self._driving():
            if not given:
                return [memory.on_host(value) for value in self.graph.outputs]
            return [self._device_result(memory, value, given[0]) for value in self.graph.outputs]

    def _device_result(self, memory: _Memory, value: Value, like: Any) -> Any:
        if value.type.weak:
            return memory.on_host(value)
        result = device_array(like, memory.on_device(value), value.type)
        if value.type.rank:
            return result
        # `x[0]` is a number of its own in NumPy, and stays as it is when `x` changes.
        place, size = memory.new_place(value.type), value.type.nbytes
        opencl().enqueue_copy(
            self.device._queue,
            place.buffer,
            result.base_data,
            src_offset=result.offset,
            byte_count=size,
        )
        return device_array(like, place, value.type)

    def update(self, argument: Any, new: Any) -> None:
        if not is_device_array(argument):
            np.copyto(argument, host_copy(new) if is_device_array(new) else new)
        elif argument.size and place_of(argument) != place_of(new):
            with self._driving():
                types = TensorType.of(new), TensorType.of(argument)
                copier = _copier(*types, self.device, self._target)
                launch_at(copier, [place_of(new), place_of(argument)])

    def view(self, view: View, array: Any) -> Any:
        if not is_device_array(array):
            return view.of_array(array)
        offset, type = footprint(TensorType.of(array), (view,))
        return device_array(
            array, Place(array.base_data, array.offset + offset * array.dtype.itemsize), type
        )

    @contextmanager
    def _driving(self, wait: bool = True) -> Iterator[None]:
        with driver_lock():
            try:
                yield
                if wait:
                    self.device._queue.finish()
            except opencl().Error as error:
                for launcher in self.launchers.values():
                    launcher.check_sizes()
                raise LaunchError(self.device, error) from error


class _Memory:
    """Where the arrays of one run are just now. One may be on both sides."""

    def __init__(self, plan: ResidentPlan, allocator: Any) -> None:
        self.plan = plan
        self.new_place = partial(new_place, plan.device._context, allocator)
        self.host: dict[Value, Any] = {}
        self.device: dict[Value, Place] = {}

    def add(self, value: Value, argument: Any) -> None:
        if is_device_array(argument):
            wait_for(argument)
            self.device[value] = place_of(argument)
        else:
            self.host[value] = argument if value.type.weak else np.asarray(argument)

    def forget(self, value: Value) -> None:
        self.host.pop(value, None)
        self.device.pop(value, None)

    def on_device(self, value: Value) -> Place:
        base, _ = self.plan.chains[value]
        if base not in self.device:
            self.device[base] = upload(self.plan.device._context, self.host[base])
        buffer, offset = self.device[base]
        return Place(buffer, offset + self.plan.offsets[value])

    def on_host(self, value: Value) -> Any:
        base, chain = self.plan.chains[value]
        if base not in self.host:
            self.host[base] = download(self.plan.device._queue, self.device[base], base.type)
        array = self.host[base]
        for view in chain:
            array = view.of_array(array)
        return array

    def launch(self, launcher: Launcher) -> None:
        for output in launcher.kernel.group.outputs:
            old = launcher.kernel.overwrites.get(output)
            self.device[output] = self.on_device(old) if old else self.new_place(output.type)
        launch_at(launcher, [self.on_device(value) for value in launcher.operands])


def launch_at(launcher: Launcher, places: Sequence[Place]) -> None:
    operands = zip(places, launcher.operands, strict=True)
    offsets = tuple(place.offset // value.type.dtype.itemsize for place, value in operands)
    launcher.enqueue(launcher.device._queue, [place.buffer for place in places], offsets)


@lru_cache(maxsize=64)
def _copier(
    source: TensorType, destination: TensorType, device: Device, target: Target
) -> Launcher:
    """A kernel that copies between two layouts."""
    old, new = Value("old", source), Value("new", destination)
    copy = Node(Symbol("copy"), (old,), (new,), Attributes())
    group = fusion_group(Graph((old,), (copy,), (new,)), [copy], (new,))
    return Launcher(kernel_for(group, target), device)
