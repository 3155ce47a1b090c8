"""What happens on each call of a jitted function.

    find a plan for these arguments, or trace and compile one (specializer.py)
    run it, which changes nothing that the caller can see
    only then, write in-place updates to the arguments (the last kernel may do that itself)

So whatever goes wrong before the last step, the plain function can still run in its place. It then
gives NumPy's own answer or NumPy's own error (fallback.py). A function that cannot be traced whole
runs in pieces, each of which is a jitted function of its own (splitting.py).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, update_wrapper
from types import FunctionType, MethodType
from typing import Any

from minifuser.compile import Compilation
from minifuser.errors import FallbackError, FallbackWarning, MinifuserError
from minifuser.frontend.breaks.pieces import Region
from minifuser.frontend.fallbacks import Fallback, Why, span_of
from minifuser.frontend.program import definition_of, package_of
from minifuser.frontend.python.objects import Inlined
from minifuser.frontend.python.ownership import users_function
from minifuser.frontend.results import rebuild
from minifuser.ir import Graph, Origin
from minifuser.ir.memory import aligned
from minifuser.ops.interpreter import ResultTypeChanged, interpret
from minifuser.ops.lint import lint
from minifuser.ops.table import called_function
from minifuser.passes.options import Options
from minifuser.pickling import Decorator
from minifuser.runtime.counters import count
from minifuser.runtime.fallback import fallback_for, is_misuse
from minifuser.runtime.opencl.devices import Device, DeviceChoice
from minifuser.runtime.opencl.mirror import call_on_host
from minifuser.runtime.plan_cache import Entry
from minifuser.runtime.profit import REGION_ALLOWANCE
from minifuser.runtime.specializer import KeepsChanging, Mode, Source, Specializer
from minifuser.runtime.splitting import Split, SplitCall
from minifuser.runtime.updates import check_updates


class HoldsJitted:
    """A static module or an exported function: `jit` and `explain` look inside it."""

    @property
    def _jitted(self) -> Jitted:
        raise NotImplementedError


class Jitted(Specializer, Inlined, Decorator):
    """What `jit` returns."""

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
        # A graph, a script or a gradient has no Python source that could run in its place.
        is_python = users_function(program, package_of(program)) is not None
        mode = Mode.FUNCTION if is_python and not strict else Mode.STRICT
        super().__init__(program, device, options or Options(), mode)
        self._strict = strict
        self._splits: dict[tuple[Origin, Why], Split | None] = {}
        self._last_compilation: Compilation | None = None

    def __repr__(self) -> str:
        return f"<jitted {self.__name__}>"

    def __reduce__(self) -> Any:
        """Without its plans. It builds its kernels where it lands, on a device of the same name."""
        device = self._device.name if isinstance(self._device, Device) else self._device
        return self._reduced(Jitted, self._program, device, self._strict, self._options)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        result, fallback, objects = self._attempt(args, kwargs)
        return result if fallback is None else self._fall_back(fallback, args, kwargs, objects)

    def _attempt(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Any, Fallback | None, list[Any]]:
        """The result, or else why nothing has been done. And last, all that the call can see."""
        objects: list[Any] = []
        self._account.balance += self._account.income
        try:
            entry, objects = self._specialised(args, kwargs, may_decline=True)
            try:
                outputs = _run(entry, objects)
            except ResultTypeChanged:  # A shape depends on the data, so trace again with this data.
                self._plans.discard(entry)
                entry, objects = self._specialised(args, kwargs, reuse=False, may_decline=True)
                outputs = _run(entry, objects)
        except KeepsChanging:
            # If it had to be split last time, it most likely has to again.
            last = self._last_compilation and self._last_compilation.fallback
            cause = "its shapes, or numbers that Python looks at, keep changing"
            return (
                None,
                last or Fallback(definition_of(self.__wrapped__), cause, "", Why.PROFIT),
                [],
            )
        except Exception as error:
            if is_misuse(error):
                raise
            return None, fallback_for(error, definition_of(self.__wrapped__)), objects
        self._last_compilation = entry.compilation
        if entry.program is None or entry.plan is None:
            return None, entry.compilation.fallback, objects
        result = rebuild(entry.program.result, outputs, objects, entry.plan.view)
        for slot, output in entry.program.updates.items():
            entry.plan.update(objects[slot], outputs[output])
        return result, None, objects

    def _fall_back(
        self, fallback: Fallback, args: tuple[Any, ...], kwargs: dict[str, Any], objects: list[Any]
    ) -> Any:
        split = self._split_for(fallback)
        is_certain = fallback._why is not Why.ERROR
        if split is None:
            if is_certain:
                self._announce(fallback)
            result = call_on_host(self.__wrapped__, args, kwargs, objects)
            if not is_certain:  # NumPy did not fail where we did, so this was a fallback after all.
                self._announce(fallback)
            return result

        call = SplitCall(split)
        call.note(fallback if is_certain else None)
        try:
            result = call_on_host(call.enter(self.__wrapped__), args, kwargs, objects)
            call.note(fallback)
            return result
        finally:
            if call.cause:  # Only now do we know what was compiled.
                self._announce(call.cause, [*call.compiled])

    def _split_for(self, fallback: Fallback) -> Split | None:
        """Calls that give up at one place share their pieces, whatever their shapes."""
        if self._is_whole or fallback._why in (Why.DATA, Why.DEVICE, Why.PROFIT):
            return None
        key = fallback.origin, fallback._why
        if key not in self._splits:
            split = Split(package_of(self._program), self._region)
            function: Any = users_function(self._program, split.home)
            body = split.body_of(function.func, None if fallback._why is Why.ERROR else fallback)
            self._splits[key] = split if body else None
        return self._splits[key]

    def _region(self, function: FunctionType) -> Jitted:
        tuning = self._options._tuning
        large = min(tuning.large_elements, tuning.large_region_elements)
        # `forbid` names values of the whole function's graph, which a region's graph may lack.
        options = replace(self._options, forbid=(), _tuning=replace(tuning, large_elements=large))
        region = Jitted(function, self._device, options=options)
        region._mode, region._account.allowance = Mode.REGION, REGION_ALLOWANCE
        return region

    def _announce(self, fallback: Fallback, compiled: Sequence[Region] = ()) -> None:
        if fallback._is_choice:
            return
        if self._strict:
            raise FallbackError(f"{self.__name__} cannot be compiled: {fallback}") from None
        count("fallbacks")
        message = (
            f"{'partly ' * bool(compiled)}as plain NumPy: {fallback.origin}: {fallback._sentences}"
        )
        if compiled:
            spans = dict.fromkeys(span_of(region.lines) for region in compiled)
            message += f" These lines were compiled: {', '.join(spans)}."
        self._warn(f"{self.__name__} ran {message}", FallbackWarning, fallback.origin)


def as_jitted(program: Any, args: tuple[Any, ...]) -> tuple[Jitted, tuple[Any, ...]]:
    """A jitted method comes bound to its object, which is really its first argument."""
    if isinstance(program, MethodType) and isinstance(program.__func__, Jitted):
        return program.__func__, (program.__self__, *args)
    if isinstance(program, HoldsJitted):
        return program._jitted, args
    return program if isinstance(program, Jitted) else Jitted(program), args


def _run(entry: Entry, objects: list[Any]) -> list[Any]:
    if entry.program is None or entry.plan is None:
        return []
    if entry.program.updates:
        check_updates(objects, entry.program.updates)
    inputs = [objects[slot] for slot in entry.program.input_slots]
    return entry.plan.run([*map(aligned, inputs)] if entry.has_unaligned_inputs else inputs)
