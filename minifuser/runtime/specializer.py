"""Find the plan for a call, or make one. A plan is *specialised* to one kind of call.

1. Try the shortcuts of the plans that were used last. Most calls end here.
2. Take a snapshot of the arguments, and look their key up in the cache.
3. Trace the function, choose a device, compile the graph, and cache the new plan.

The outcome may be that NumPy should run the call, or its parts. That is cached too.
"""

from __future__ import annotations

import math
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import Any

from minifuser.codegen.kernel import Kernel
from minifuser.compile import Compilation, check_options, compile_graph
from minifuser.errors import FallbackWarning, RecompileWarning
from minifuser.frontend.breaks.source import CannotSplit, source_of
from minifuser.frontend.fallbacks import Fallback, Why
from minifuser.frontend.program import (
    Program,
    argument_names,
    definition_of,
    graph_call,
    package_of,
    trace_call,
)
from minifuser.frontend.python.ownership import users_function
from minifuser.frontend.python.snapshot import Snapshot
from minifuser.frontend.trace import TraceOptions
from minifuser.ir import Graph, Origin
from minifuser.ir.memory import has_device_arrays, is_device_array, is_unaligned
from minifuser.memory.in_place import writes_in_place
from minifuser.memory.workspace import Workspace
from minifuser.parts import replaced
from minifuser.passes.options import Options, Target
from minifuser.runtime.device_warnings import lack_of_float64, news_of_arithmetic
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
from minifuser.runtime.profit import TraceAccount, loss, too_many_builds
from minifuser.runtime.recompiling import RecompileWatch
from minifuser.runtime.specs import cache_key

Source = Callable[..., Any] | Graph

# A trace gives up after this many nodes, which take about a second to compile, and the function is
# split. Its regions get less, since their loops are best left to Python.
BUDGET, REGION_BUDGET = 2000, 500


class Mode(Enum):
    FUNCTION = auto()  # It may be split, or left to NumPy where that is faster.
    REGION = auto()  # A part of one that was split. It is compiled only if that gains something.
    GRAPH = auto()  # One graph, for PyTorch, which runs the call itself if shapes keep changing.
    STRICT = auto()  # One graph, whatever that costs.
    PORTABLE = auto()  # The same, for a graph that must serve other sizes or processes too.


class KeepsChanging(Exception):
    """The call has no plan, and the function has spent enough on traces for now."""


class Specializer:
    """A program, and the plans that it has so far. `Jitted` adds the call that runs them."""

    __name__: str
    __wrapped__: Any  # The program as plain Python.
    _program: Source

    def __init__(self, program: Source, device: DeviceChoice, options: Options, mode: Mode) -> None:
        check_options(options)
        self._program, self._device, self._options, self._mode = program, device, options, mode
        self._plans, self._watch, self._account = PlanCache(), RecompileWatch(), TraceAccount()
        self._workspace: Workspace | None = None
        self._changes: Counter[str] = Counter()  # How often each pinned number caused a trace.
        # Once a trace has been too long, every call is split: the parts serve any number of steps.
        self._split_entry: Entry | None = None
        self._last_declined: Key | None = None
        self._warned: dict[Any, Any] = {}

    def _specialised(
        self,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        reuse: bool = True,
        may_decline: bool = False,
    ) -> Found:
        """With `may_decline`, it raises `KeepsChanging` if one more trace would not pay."""
        if self._split_entry:
            return self._split_entry, []
        call, keywords = (self.__wrapped__, *args, *kwargs.values()), tuple(kwargs)
        if reuse and (found := self._plans.find_recent(call, keywords)):
            return found
        with replaced(self._options.replace):
            return self._found_or_compiled(args, kwargs, reuse, may_decline)

    def _found_or_compiled(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], reuse: bool, may_decline: bool
    ) -> Found:
        arguments, keywords = Snapshot(), tuple(kwargs)
        call = (self.__wrapped__, *args, *kwargs.values())
        key = Key(arguments.add(call), keywords, cache_key(arguments.arrays_from(0)))
        if reuse and (found := self._plans.find(key, arguments)):
            return found
        may_decline &= self._mode not in (Mode.STRICT, Mode.PORTABLE)
        if may_decline and not self._account.can_pay(arguments.arrays_from(0)):
            self._complain(self._watch.declined() if key != self._last_declined else None)
            self._last_declined = key
            raise KeepsChanging
        entry, objects = self._new_entry(key, arguments, args, kwargs)
        self._plans.add(key, entry)
        self._complain(self._watch.complaint(entry, objects))
        return entry, objects

    @property
    def _is_whole(self) -> bool:
        return self._mode in (Mode.GRAPH, Mode.STRICT, Mode.PORTABLE)

    def _new_entry(
        self, key: Key, arguments: Snapshot, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Found:
        if isinstance(self._program, Graph):
            program, guards, snapshot = graph_call(
                self._program, arguments, key.structure, key.keywords
            )
        else:
            self._changes.update(self._plans.changed_numbers(key, arguments))
            program, guards, snapshot = trace_call(
                self._program, args, kwargs, host_copy, self._trace_options()
            )
        if isinstance(program, Fallback):
            self._account.pay(None)
            cause = self._too_long(program) if program._why is Why.LENGTH else program
            entry = Entry(guards, Compilation(self.__name__, fallback=cause))
            if cause._why is Why.LENGTH:
                self._split_entry = entry
            return entry, snapshot.objects

        inputs = [snapshot.objects[slot] for slot in program.input_slots]
        device = self._device_for(inputs)
        compilation, plan = self._compile(program, device, args, kwargs)
        self._account.pay(program)
        origin = definition_of(self.__wrapped__)
        lack = lack_of_float64(compilation, device, origin) if isinstance(device, Device) else None
        fallback = None if compilation.kernels or self._mode is Mode.PORTABLE else lack
        if not fallback and not self._is_whole and not has_device_arrays(inputs):
            is_region = self._mode is Mode.REGION
            slower = loss(program, plan, origin, is_region) or too_many_builds(compilation, origin)
            # If NumPy is faster and the device lacks float64, report the lack, which has a cure.
            fallback = slower and (lack or slower)
        if fallback:
            return Entry(guards, replace(compilation, fallback=fallback)), snapshot.objects
        if lack:
            message = f"{self.__name__} runs partly in NumPy: {lack.origin}: {lack._sentences}"
            self._warn(message, FallbackWarning, lack.origin)
        entry = Entry(guards, compilation, program, plan, any(map(is_unaligned, inputs)))
        return entry, snapshot.objects

    def _trace_options(self) -> TraceOptions:
        if self._mode is Mode.PORTABLE:
            return TraceOptions()
        budget = {Mode.FUNCTION: BUDGET, Mode.REGION: REGION_BUDGET}.get(self._mode, math.inf)
        changes = self._changes.copy()
        varying = (name for name in changes if changes[name] > 1 and self._mode is Mode.REGION)
        return TraceOptions(
            offsets=frozenset(changes),
            varying=frozenset(varying),
            library_writes=True,
            budget=budget,
        )

    def _too_long(self, fallback: Fallback) -> Fallback:
        """A trace that grew too long is nothing to warn of, unless the function cannot be split."""
        function: Any = users_function(self._program, package_of(self._program))
        try:
            if self._mode is Mode.FUNCTION:
                source_of(function.func)
        except CannotSplit as why:
            cause = f"{fallback.cause}, and {self.__name__} cannot be split, since {why}"
            return Fallback(fallback.origin, cause, "Jit the body of the loop, or pass strict=True")
        return fallback

    def _complain(self, complaint: str | None) -> None:
        if complaint and self._mode is not Mode.REGION:
            self._warn(f"{self.__name__} {complaint}", RecompileWarning)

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
        if isinstance(device, Device) and (news := news_of_arithmetic(compilation, device)):
            self._warn(news, RuntimeWarning)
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
