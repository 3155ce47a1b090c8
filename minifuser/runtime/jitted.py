"""What happens on each call of a jitted function.

    find a plan for these arguments, or trace and compile one (specializer.py)
    run it, which changes nothing that the caller can see
    only then, write in-place updates to the arguments (the last kernel may do that itself)

So whatever goes wrong before the last step, the plain function can still run in its place. It then
gives NumPy's own answer or NumPy's own error (fallback.py).
"""

from __future__ import annotations

from functools import partial, update_wrapper
from types import MethodType
from typing import Any

from minifuser.compile import Compilation
from minifuser.errors import FallbackError, FallbackWarning, MinifuserError
from minifuser.frontend.program import definition_of
from minifuser.frontend.python.objects import Inlined
from minifuser.frontend.results import rebuild
from minifuser.frontend.trace import Fallback
from minifuser.ir import Graph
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
from minifuser.runtime.specializer import Source, Specializer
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
        super().__init__(program, device, options or Options())
        self._strict = strict
        self._last_compilation: Compilation | None = None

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
            if is_misuse(error):
                raise
            fallback, is_certain = fallback_for(error, definition_of(self.__wrapped__))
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

    def _announce(self, fallback: Fallback) -> None:
        if self._strict:
            raise FallbackError(f"{self.__name__} cannot be compiled: {fallback}") from None
        count("fallbacks")
        message = f"ran as plain NumPy: {fallback.origin}: {fallback.cause}. {fallback.advice}."
        self._warn(f"{self.__name__} {message}", FallbackWarning, fallback.origin)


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
