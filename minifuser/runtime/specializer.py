"""Find the plan for a call, or make one. A plan is *specialised* to one kind of call.

1. Try the shortcuts of the plans that were used last. Most calls end here.
2. Take a snapshot of the arguments, and look their key up in the cache.
3. Trace the function, choose a device, compile the graph, and cache the new plan.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from minifuser.codegen.kernel import Kernel
from minifuser.compile import Compilation, check_options, compile_graph
from minifuser.errors import RecompileWarning
from minifuser.frontend.program import (
    Program,
    argument_names,
    definition_of,
    graph_call,
    trace_call,
)
from minifuser.frontend.python.snapshot import Snapshot
from minifuser.frontend.trace import Fallback, Liberties
from minifuser.ir import Graph, Origin
from minifuser.ir.memory import is_device_array, is_unaligned
from minifuser.memory.in_place import writes_in_place
from minifuser.memory.workspace import Workspace
from minifuser.parts import replaced
from minifuser.passes.options import Options, Target
from minifuser.runtime.opencl.device_arrays import host_copy
from minifuser.runtime.opencl.devices import (
    Device,
    DeviceChoice,
    choose_device,
    device_holding,
    target_for,
)
from minifuser.runtime.opencl.driver import DriverUnavailable
from minifuser.runtime.opencl.resident import ResidentPlan
from minifuser.runtime.plan import Plan
from minifuser.runtime.plan_cache import Entry, Found, Key, PlanCache
from minifuser.runtime.recompiling import RecompileWatch
from minifuser.runtime.specs import cache_key

Source = Callable[..., Any] | Graph


class Specializer:
    """A program, and the plans that it has so far. `Jitted` adds the call that runs them."""

    __name__: str
    __wrapped__: Any  # The program as plain Python.
    _program: Source

    def __init__(self, program: Source, device: DeviceChoice, options: Options) -> None:
        check_options(options)
        self._program, self._device, self._options = program, device, options
        self._plans, self._watch = PlanCache(), RecompileWatch()
        self._workspace: Workspace | None = None
        self._is_whole = False  # Whether its graph must serve for more than running it here.
        self._offsets: frozenset[str] = frozenset()
        self._warned: dict[Any, Any] = {}

    def _specialised(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], reuse: bool = True
    ) -> Found:
        call, keywords = (self.__wrapped__, *args, *kwargs.values()), tuple(kwargs)
        if reuse and (found := self._plans.find_recent(call, keywords)):
            return found
        with replaced(self._options.replace):
            return self._found_or_compiled(args, kwargs, reuse)

    def _found_or_compiled(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], reuse: bool
    ) -> Found:
        arguments, keywords = Snapshot(), tuple(kwargs)
        outline = arguments.add((self.__wrapped__, *args, *kwargs.values()))
        key = Key(outline, keywords, cache_key(arguments.arrays_from(0)))
        if reuse and (found := self._plans.find(key, arguments)):
            return found
        if isinstance(self._program, Graph):
            program, guards, snapshot = graph_call(self._program, arguments, key.outline, keywords)
        else:
            self._offsets = self._offsets.union(self._plans.changed_numbers(key, arguments))
            liberties = Liberties() if self._is_whole else Liberties(self._offsets, True)
            program, guards, snapshot = trace_call(
                self._program, args, kwargs, host_copy, liberties
            )
        if isinstance(program, Fallback):
            entry = Entry(guards, Compilation(self.__name__, fallback=program))
        else:
            inputs = [snapshot.objects[slot] for slot in program.input_slots]
            compilation, plan = self._compile(program, self._device_for(inputs), args, kwargs)
            entry = Entry(guards, compilation, program, plan, any(map(is_unaligned, inputs)))
        self._plans.add(key, entry)
        if complaint := self._watch.complaint(entry, snapshot.objects):
            self._warn(f"{self.__name__} {complaint}", RecompileWarning)
        return entry, snapshot.objects

    def _device_for(self, inputs: list[Any]) -> Device | DriverUnavailable:
        try:
            arrays = [*filter(is_device_array, inputs)]
            return device_holding(arrays) if arrays else choose_device(self._device)
        except DriverUnavailable as problem:
            return problem.with_traceback(None)  # `explain` can do without.

    def _compile(
        self,
        program: Program,
        device: Device | DriverUnavailable,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> tuple[Compilation, Plan]:
        """Only a static runtime, which overrides this, needs the arguments: it guards on them."""
        target = target_for(device if isinstance(device, Device) else None, self._options)
        compilation = self._compilation(program, target)
        if isinstance(device, Device) and device._inexact and compilation.kernels:
            faults = " and ".join(device._inexact)
            self._warn(f"{device} {faults}, so float32 results may not be NumPy's", RuntimeWarning)
        return compilation, self._plan(
            compilation.steps[-1].graph, compilation.kernels, device, target, program.updated_inputs
        )

    def _compilation(self, program: Program, target: Target) -> Compilation:
        return compile_graph(
            self.__name__, program.graph, target, self._options, program.updated_inputs
        )

    def _plan(
        self,
        graph: Graph,
        kernels: Sequence[Kernel],
        device: Device | DriverUnavailable,
        target: Target,
        updates: Mapping[int, int] | None = None,
    ) -> Plan:
        if isinstance(device, Device) and target.is_resident:
            return ResidentPlan(graph, kernels, device, target)
        in_place = {} if updates is None else writes_in_place(graph, updates)
        return Plan(graph, kernels, device, self._workspace, in_place)

    def _argument_names(self, args: tuple[Any, ...]) -> list[str]:
        if isinstance(self._program, Graph):
            return [value.name for value in self._program.inputs][: len(args)]
        return argument_names(self._program, args)

    def _warn(self, message: str, category: type[Warning], place: Origin | None = None) -> None:
        """Python shows the line itself, and by default shows each message once."""
        place = place or definition_of(self.__wrapped__)
        warnings.warn_explicit(message, category, place.file, place.line, registry=self._warned)
