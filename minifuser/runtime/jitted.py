"""What happens on each call of a jitted function.

    find a plan for these arguments, or trace and compile one
    run it, which changes nothing that the caller can see
    only then, write in-place updates to the arguments (the last kernel may do that itself)

So whatever goes wrong before the last step, the plain function can still run in its place. It then
gives NumPy's own answer or NumPy's own error.
"""

from __future__ import annotations

import traceback
import warnings
from collections.abc import Callable, Sequence
from functools import partial, update_wrapper
from types import MethodType
from typing import Any

import numpy as np

from minifuser.codegen.kernel import Kernel
from minifuser.compile import Compilation, check_options, compile_graph
from minifuser.errors import FallbackError, FallbackWarning, MinifuserError, RecompileWarning
from minifuser.frontend.operands import map_leaves
from minifuser.frontend.program import (
    Program,
    argument_names,
    definition_of,
    graph_call,
    trace_call,
)
from minifuser.frontend.python.objects import Inlined
from minifuser.frontend.python.snapshot import Snapshot
from minifuser.frontend.results import rebuild
from minifuser.frontend.trace import Fallback
from minifuser.ir import Graph, Origin
from minifuser.ir.memory import aligned, is_device_array, is_unaligned
from minifuser.memory.workspace import Workspace
from minifuser.ops.callers import is_plumbing
from minifuser.ops.interpreter import ResultTypeChanged, interpret
from minifuser.ops.lint import lint
from minifuser.ops.table import called_function
from minifuser.parts import replaced
from minifuser.passes.options import Options, Target
from minifuser.pickling import Decorator
from minifuser.runtime.counters import count
from minifuser.runtime.opencl.device_arrays import host_copy
from minifuser.runtime.opencl.devices import (
    Device,
    DeviceChoice,
    choose_device,
    device_holding,
    target_for,
)
from minifuser.runtime.opencl.driver import DriverUnavailable
from minifuser.runtime.opencl.launch import LaunchError
from minifuser.runtime.opencl.mirror import call_on_host
from minifuser.runtime.opencl.resident import ResidentPlan
from minifuser.runtime.plan import Plan
from minifuser.runtime.plan_cache import Entry, Found, Key, PlanCache
from minifuser.runtime.recompiling import RecompileWatch
from minifuser.runtime.specs import cache_key
from minifuser.runtime.updates import UnsafeUpdate, check_updates

Source = Callable[..., Any] | Graph


class HoldsJitted:
    """A static module or an exported function: `jit` and `explain` look inside it."""

    @property
    def _jitted(self) -> Jitted:
        raise NotImplementedError


class Jitted(Inlined, Decorator):
    _program: Source

    def __init__(
        self,
        program: Source,
        device: DeviceChoice = None,
        strict: bool = False,
        options: Options | None = None,
    ) -> None:
        if isinstance(program, HoldsJitted):
            program = program._jitted
        while isinstance(program, Jitted):
            program = program._program
        if isinstance(program, Graph):
            lint(program)
            program = called_function(program) or program
        if isinstance(program, Graph):
            self.__name__, self.__wrapped__ = "graph", partial(interpret, program)
        elif callable(program):
            self.__name__ = type(program).__name__
            update_wrapper(self, program, updated=())
        else:
            raise MinifuserError(f"jit takes a function or a Graph, not {type(program).__name__}")
        self._program, self._device, self._strict = program, device, strict
        self._options = options or Options()
        check_options(self._options)
        self._plans, self._watch = PlanCache(), RecompileWatch()
        self._last_compilation: Compilation | None = None
        self._workspace: Workspace | None = None
        self._warned: dict[Any, Any] = {}

    def __repr__(self) -> str:
        return f"<jitted {self.__name__}>"

    def __reduce__(self) -> Any:
        """Without its plans. It builds its kernels where it lands, on a device of the same name."""
        device = self._device.name if isinstance(self._device, Device) else self._device
        return self._reduced(Jitted, self._program, device, self._strict, self._options)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        objects: list[Any] = []
        try:
            entry, objects = self._specialised(args, kwargs)
            try:
                outputs = _run(entry, objects)
            except ResultTypeChanged:  # A shape depends on the data, so trace again with this data.
                self._plans.discard(entry)
                entry, objects = self._specialised(args, kwargs, reuse=False)
                outputs = _run(entry, objects)
        except Exception as error:
            if _is_misuse(error):
                raise
            fallback, is_certain = _fallback_for(error, definition_of(self.__wrapped__))
        else:
            self._last_compilation = entry.compilation
            if entry.program and entry.plan:
                result = rebuild(entry.program.result, outputs, objects, entry.plan.view)
                for slot, output in entry.program.updates.items():
                    entry.plan.update(objects[slot], outputs[output])
                return result
            assert entry.compilation.fallback
            fallback, is_certain = entry.compilation.fallback, True

        if is_certain:
            self._announce(fallback)
        result = call_on_host(self.__wrapped__, args, kwargs, objects)
        if not is_certain:  # NumPy did not fail where we did, so this was a fallback after all.
            self._announce(fallback)
        return result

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
            program, guards, snapshot = trace_call(self._program, args, kwargs, host_copy)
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
        """The arguments are for static.py's version of this, which guards on them."""
        target = target_for(device if isinstance(device, Device) else None, self._options)
        compilation = self._compilation(program, target)
        if isinstance(device, Device) and device._inexact and compilation.kernels:
            faults = " and ".join(device._inexact)
            self._warn(f"{device} {faults}, so float32 results may not be NumPy's", RuntimeWarning)
        return compilation, self._plan(
            compilation.steps[-1].graph, compilation.kernels, device, target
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
    ) -> Plan:
        if isinstance(device, Device) and target.is_resident:
            return ResidentPlan(graph, kernels, device, target)
        return Plan(graph, kernels, device, self._workspace)

    def _argument_names(self, args: tuple[Any, ...]) -> list[str]:
        if isinstance(self._program, Graph):
            return [value.name for value in self._program.inputs][: len(args)]
        return argument_names(self._program, args)

    def _announce(self, fallback: Fallback) -> None:
        if self._strict:
            raise FallbackError(f"{self.__name__} cannot be compiled: {fallback}") from None
        count("fallbacks")
        message = f"ran as plain NumPy: {fallback.origin}: {fallback.cause}. {fallback.advice}."
        self._warn(f"{self.__name__} {message}", FallbackWarning, fallback.origin)

    def _warn(self, message: str, category: type[Warning], place: Origin | None = None) -> None:
        """Python shows the line itself, and by default shows each message once."""
        place = place or definition_of(self.__wrapped__)
        warnings.warn_explicit(message, category, place.file, place.line, registry=self._warned)


def as_jitted(program: Any, args: tuple[Any, ...]) -> tuple[Jitted, tuple[Any, ...]]:
    """A jitted method comes bound to its object, which is really its first argument."""
    if isinstance(program, MethodType) and isinstance(program.__func__, Jitted):
        return program.__func__, (program.__self__, *args)
    if isinstance(program, HoldsJitted):
        return program._jitted, args
    return program if isinstance(program, Jitted) else Jitted(program), args


def with_settings(program: Any) -> Jitted:
    """A new `Jitted`, with no plans. A program that is jitted already brings its settings."""
    given = program.__func__ if isinstance(program, MethodType) else program
    if not isinstance(given, Jitted):
        return Jitted(program)
    jitted = Jitted(program, given._device, given._strict, given._options)
    jitted.__name__ = given.__name__
    return jitted


def distinct_arrays(samples: Any) -> Any:
    """A sample that is passed twice stands for two arrays, which need not be one in other calls."""
    return map_leaves(lambda item: item[...] if isinstance(item, np.ndarray) else item, samples)


def _run(entry: Entry, objects: list[Any]) -> list[Any]:
    if entry.program is None or entry.plan is None:
        return []
    if entry.program.updates:
        check_updates(objects, entry.program.updates)
    inputs = [objects[slot] for slot in entry.program.input_slots]
    return entry.plan.run([*map(aligned, inputs)] if entry.has_unaligned_inputs else inputs)


def _is_misuse(error: Exception) -> bool:
    """Whether minifuser itself was asked for something wrong, such as an unknown device."""
    recoverable = (DriverUnavailable, LaunchError, ResultTypeChanged, UnsafeUpdate)
    ours = (MinifuserError, RecompileWarning)  # A filter may have made an error of the warning.
    return isinstance(error, ours) and not isinstance(error, recoverable)


def _fallback_for(error: Exception, definition: Origin) -> tuple[Fallback, bool]:
    """Also says whether it is sure to be a fallback, and not an error that NumPy has too."""
    if isinstance(error, UnsafeUpdate):
        return Fallback(definition, str(error), "Pass it a copy"), error.numpy_allows_it
    if isinstance(error, DriverUnavailable | LaunchError):
        return Fallback(definition, str(error), "`minifuser doctor` checks the devices"), True
    if isinstance(error, ResultTypeChanged):  # Even straight after tracing with the same data.
        cause = f"a shape depends on the last bits of a kernel's results ({error})"
        return Fallback(definition, cause, "Do that step outside the jitted function"), True
    frames = list(traceback.walk_tb(error.__traceback__))
    lines = [Origin(f.f_code.co_filename, line) for f, line in frames if not is_plumbing(f)]
    cause = f"compiling or running it met {type(error).__name__}: {error}".rstrip(". ")
    advice = "Check the data before the call, or move this line out of the jitted function"
    return Fallback(lines[-1] if lines else definition, cause, advice), False
