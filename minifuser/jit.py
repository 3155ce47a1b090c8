"""The front door: `@jit`, and what happens on each call.

    find a plan for these arguments, or trace and compile one
    run it, which changes nothing that the caller can see
    only then, write in-place updates to the arguments (the last kernel may do that itself)

So whatever goes wrong before the last step, the plain function can still run in its place. It then
gives NumPy's own answer or NumPy's own error.
"""

from __future__ import annotations

import sys
import traceback
import warnings
from collections.abc import Callable
from functools import partial, reduce, update_wrapper
from typing import Any, overload

from minifuser.compilation import Compilation, compile_graph
from minifuser.errors import FallbackError, FallbackWarning, MinifuserError
from minifuser.frontend.program import (
    Program,
    definition_of,
    graph_call,
    trace_call,
)
from minifuser.frontend.python.objects import Inlined
from minifuser.frontend.python.snapshot import Snapshot
from minifuser.frontend.results import rebuild
from minifuser.frontend.trace import Fallback
from minifuser.ir import Graph, Origin
from minifuser.ir.memory import is_device_array
from minifuser.ops.callers import is_plumbing
from minifuser.ops.interpreter import ResultTypeChanged, interpret
from minifuser.ops.lint import lint
from minifuser.ops.table import called_function
from minifuser.passes.options import Options
from minifuser.passes.pipeline import check_options
from minifuser.plan_cache import Entry, Found, Key, PlanCache
from minifuser.runtime.counters import count
from minifuser.runtime.device_arrays import call_on_host, host_copy
from minifuser.runtime.devices import (
    Device,
    DeviceChoice,
    choose_device,
    device_holding,
    target_for,
)
from minifuser.runtime.driver import DriverUnavailable
from minifuser.runtime.launch import LaunchError
from minifuser.runtime.plan import Plan
from minifuser.runtime.resident import ResidentPlan
from minifuser.runtime.specs import CompleteArgumentSpec
from minifuser.runtime.updates import UnsafeUpdate, check_updates

Source = Callable[..., Any] | Graph


@overload
def jit(
    program: Source,
    *,
    device: DeviceChoice = ...,
    strict: bool = ...,
    options: Options | None = ...,
) -> Jitted: ...
@overload
def jit(
    *, device: DeviceChoice = ..., strict: bool = ..., options: Options | None = ...
) -> Callable[[Source], Jitted]: ...
def jit(
    program: Source | None = None,
    *,
    device: DeviceChoice = None,
    strict: bool = False,
    options: Options | None = None,
) -> Any:
    """Compile a NumPy function, a method, a `Graph` or a script to fused OpenCL kernels.

    The result is called like the original, and returns what that returns. A call that cannot be
    compiled runs as plain NumPy with a `FallbackWarning`, or with `strict` raises an error.

    device: "cpu", "gpu", an index, or part of a name. The default is `MINIFUSER_DEVICE`, or else
    a CPU, since that is where NumPy's arrays are. A call with `pyopencl.array.Array`s runs where
    they are, and leaves its results there.
    """
    if program is None:
        return partial(jit, device=device, strict=strict, options=options)
    if isinstance(program, staticmethod | classmethod):
        return type(program)(Jitted(program.__func__, device, strict, options))
    return Jitted(program, device, strict, options)


class Jitted(Inlined):
    _program: Source

    def __init__(
        self,
        program: Source,
        device: DeviceChoice = None,
        strict: bool = False,
        options: Options | None = None,
    ) -> None:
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
        self._plans = PlanCache()
        self._warned: dict[Any, Any] = {}

    def __repr__(self) -> str:
        return f"<jitted {self.__name__}>"

    def __reduce__(self) -> Any:
        """Pickle and copy it as a function is: by name if it has one, and without its plans."""
        name = getattr(self, "__qualname__", "")
        module: Any = sys.modules.get(self.__module__)
        if reduce(lambda owner, part: getattr(owner, part, None), name.split("."), module) is self:
            return name
        return Jitted, (self._program, self._device, self._strict, self._options)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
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
            if entry.program and entry.plan:
                result = rebuild(entry.program.result, outputs, objects, entry.plan.view)
                for slot, output in entry.program.updates.items():
                    entry.plan.update(objects[slot], outputs[output])
                return result
            assert entry.compilation.fallback
            fallback, is_certain = entry.compilation.fallback, True

        if is_certain:
            self._announce(fallback)
        result = call_on_host(self.__wrapped__, args, kwargs)
        if not is_certain:  # NumPy did not fail where we did, so this was a fallback after all.
            self._announce(fallback)
        return result

    def _specialised(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], reuse: bool = True
    ) -> Found:
        call, keywords = (self.__wrapped__, *args, *kwargs.values()), tuple(kwargs)
        if reuse and (found := self._plans.find_recent(call, keywords)):
            return found
        arguments = Snapshot()
        key = Key(arguments.add(call), keywords, CompleteArgumentSpec(arguments.objects))
        if reuse and (found := self._plans.find(key, arguments)):
            return found
        if isinstance(self._program, Graph):
            program, guards, snapshot = graph_call(self._program, arguments, key.outline, kwargs)
        else:
            program, guards, snapshot = trace_call(self._program, args, kwargs, host_copy)
        if isinstance(program, Fallback):
            entry = Entry(guards, Compilation(self.__name__, fallback=program))
        else:
            inputs = [snapshot.objects[slot] for slot in program.input_slots]
            entry = Entry(guards, *self._compile(program, [*filter(is_device_array, inputs)]))
        self._plans.add(key, entry)
        return entry, snapshot.objects

    def _compile(
        self, program: Program, device_arrays: list[Any]
    ) -> tuple[Compilation, Program, Plan]:
        device: Device | DriverUnavailable
        try:
            device = device_holding(device_arrays) if device_arrays else choose_device(self._device)
        except DriverUnavailable as problem:
            device = problem.with_traceback(None)  # `explain` can do without.
        target = target_for(device if isinstance(device, Device) else None, self._options)
        compilation = compile_graph(
            self.__name__, program.graph, target, self._options, program.updated_inputs
        )
        graph, kernels = compilation.steps[-1].graph, compilation.kernels
        if isinstance(device, Device) and target.is_resident:
            return compilation, program, ResidentPlan(graph, kernels, device, target)
        return compilation, program, Plan(graph, kernels, device)

    def _announce(self, fallback: Fallback) -> None:
        if self._strict:
            raise FallbackError(f"{self.__name__} cannot be compiled: {fallback}") from None
        count("fallbacks")
        place = fallback.origin
        # Python shows the line itself, and by default shows each message once.
        message = (
            f"{self.__name__} ran as plain NumPy: {place}: {fallback.cause}. {fallback.advice}."
        )
        warnings.warn_explicit(
            message, FallbackWarning, place.file, place.line, registry=self._warned
        )


def _run(entry: Entry, objects: list[Any]) -> list[Any]:
    if entry.program is None or entry.plan is None:
        return []
    if entry.program.updates:
        check_updates(objects, entry.program.updates)
    return entry.plan.run([objects[slot] for slot in entry.program.input_slots])


def _is_misuse(error: Exception) -> bool:
    """Whether minifuser itself was asked for something wrong, such as an unknown device."""
    recoverable = (DriverUnavailable, LaunchError, ResultTypeChanged, UnsafeUpdate)
    return isinstance(error, MinifuserError) and not isinstance(error, recoverable)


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
