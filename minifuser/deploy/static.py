"""The static runtime: build every kernel beforehand, and never again.

`jit` builds whatever a call needs, which may stall a server for a moment. A `StaticModule` builds
its kernels once, from samples. A `StaticRuntime` then plans each new size. For each fusion group it
takes the first of these kernels whose outline the module holds:

    the one that `jit` would make
    the one with the plain schedule, as a small sample gives
    the general one, which takes any sizes and strides

If a group has none, these sizes were fused differently from the samples. So it fuses again, without
the rules that weigh sizes. The last resort is the traced graph in the interpreter.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from types import MappingProxyType
from typing import Any

import numpy as np

from minifuser.codegen.kernel import Kernel
from minifuser.codegen.source import Outline
from minifuser.compile import Compilation, Path, kernel_for
from minifuser.deploy.samples import distinct_arrays, with_settings
from minifuser.deploy.static_guard import Guard
from minifuser.errors import FallbackError, MinifuserError
from minifuser.frontend.operands import map_leaves
from minifuser.frontend.program import Program
from minifuser.memory.workspace import Workspace
from minifuser.parts import replaced
from minifuser.passes.options import Target
from minifuser.passes.steps import Step
from minifuser.runtime.jitted import HoldsJitted, Jitted
from minifuser.runtime.opencl.devices import Device, target_for
from minifuser.runtime.opencl.driver import DriverUnavailable, driver_lock, opencl
from minifuser.runtime.opencl.launch import Launcher, LaunchError
from minifuser.runtime.plan import Plan
from minifuser.runtime.specializer import Mode
from minifuser.schedules.choice import choose_schedule

Kernels = Mapping[tuple[Device, Outline], Any]  # As the driver built them.


@dataclass(frozen=True, init=False, eq=False, repr=False)
class StaticModule(HoldsJitted):
    """A program compiled once, for arrays of the samples' dtypes, ranks and orders in memory.

    `sample_inputs` is a list of arguments, or a dict of them by name. Samples of a typical size get
    the best kernels. With `fuse=False`, nothing is built, and every call runs in the interpreter.
    It is immutable, so threads may share it. To call it, each makes a `StaticRuntime`.
    """

    _source: Jitted
    _guard: Guard
    _kernels: Kernels
    _fuses: bool

    def __init__(self, program: Any, sample_inputs: Any, *, fuse: bool = True) -> None:
        if not isinstance(sample_inputs, tuple | list | dict):
            found = type(sample_inputs).__name__
            raise MinifuserError(f"the samples are a list of arguments, or a dict, not a {found}")
        source, samples = with_settings(program), distinct_arrays(sample_inputs)
        args, kwargs = ((), samples) if isinstance(samples, dict) else (tuple(samples), {})
        guard = Guard.of(_by_name(source, args, kwargs))
        kernels = _built_for(source, args, kwargs) if fuse else {}
        vars(self).update(
            _source=source, _guard=guard, _kernels=MappingProxyType(kernels), _fuses=fuse
        )

    @property
    def _jitted(self) -> StaticRuntime:
        return StaticRuntime(self)

    def __repr__(self) -> str:
        return f"<StaticModule {self._source.__name__}, with {len(self._kernels)} kernels>"


class StaticRuntime(Jitted):
    """Calls a `StaticModule`, like its program. It owns the working memory, and reuses it."""

    def __init__(self, module: StaticModule) -> None:
        if not isinstance(module, StaticModule):
            raise MinifuserError(f"expected a StaticModule, not {type(module).__name__}")
        source = module._source
        super().__init__(source, source._device, source._strict, source._options)
        self._module, self._workspace = module, Workspace()
        self._mode = Mode.PORTABLE

    @property
    def last_path(self) -> Path | None:
        """Which way the last call went: it has `.is_fused` and `.reason`."""
        last = self._last_compilation
        if last is None:
            return None
        return last.path or Path(False, f"it ran as plain NumPy: {last.fallback}")

    def __reduce__(self) -> Any:
        raise TypeError("a StaticRuntime holds built kernels, so it cannot be pickled or copied")

    def _compile(
        self,
        program: Program,
        device: Device | DriverUnavailable,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> tuple[Compilation, Plan]:
        module = self._module
        reason = module._guard.why_it_fails(Guard.of(_by_name(self, args, kwargs)))
        if not module._fuses:
            reason = "the module was made with fuse=False"
        elif not isinstance(device, Device):
            reason = str(device)
        elif reason is None:
            if fused := self._with_held_kernels(program, device):
                return fused
            reason = "the guard passed, but this call needs a kernel that the module does not hold"
        steps = (Step("trace", program.graph),)
        compilation = Compilation(self.__name__, steps, path=Path(False, reason))
        target = target_for(device if isinstance(device, Device) else None, self._options)
        return compilation, self._plan(program.graph, (), device, target)

    def _with_held_kernels(
        self, program: Program, device: Device
    ) -> tuple[Compilation, Plan] | None:
        held, own = self._module._kernels, target_for(device, self._options)

        def held_version(kernel: Kernel, target: Target) -> Kernel | None:
            versions = versions_of(kernel, target)
            return next((each for each in versions if (device, each.outline) in held), None)

        for target in (own, replace(own, is_general=True)):
            compilation = self._compilation(program, target)
            with replaced(self._options.replace):
                found = [held_version(kernel, target) for kernel in compilation.kernels]
            if len(kernels := tuple(filter(None, found))) == len(found):
                plan = self._plan(compilation.steps[-1].graph, kernels, device, target)
                for launcher in plan.launchers.values():
                    launcher.held = held[device, launcher.kernel.outline]
                path = Path(True, "the guard passed, and the module holds every kernel")
                return replace(compilation, kernels=kernels, path=path), plan
        return None


def versions_of(kernel: Kernel, target: Target) -> Iterator[Kernel]:
    """The same group under other schedules, from the fastest to the most general."""
    yield kernel
    plain = [choose_schedule(nest.history[0], for_any_size=True) for nest in kernel.nests]
    yield replace(kernel, nests=tuple(nest for nest, _ in plain), variants=(plain[0][1],))
    yield kernel_for(kernel.group, replace(target, is_general=True))


def _by_name(source: Jitted, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    return dict(zip(source._argument_names(args), args, strict=False)) | kwargs


def _built_for(source: Jitted, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[Any, Any]:
    entry, objects = source._specialised(args, kwargs)
    if entry.program is None:
        raise FallbackError(f"{source.__name__} cannot be compiled: {entry.compilation.fallback}")
    device = source._device_for([objects[slot] for slot in entry.program.input_slots])
    if not isinstance(device, Device):
        raise device
    programs = [entry.program]
    for size_for in (partial(max, 2), partial(min, 1)):
        # An axis of size 1 can shape a graph or a kernel. So trace with none such, and with only
        # such, if the program allows that.
        with suppress(Exception):
            resized = map_leaves(partial(_resized, size_for), (args, kwargs))
            programs += filter(None, [source._specialised(*resized)[0].program])

    general = replace(target_for(device, source._options), is_general=True)
    compilations = [entry.compilation, *(source._compilation(each, general) for each in programs)]
    kernels = {kernel.outline: kernel for each in compilations for kernel in each.kernels}
    with driver_lock():
        try:
            return {(device, key): Launcher(k, device).build() for key, k in kernels.items()}
        except opencl().Error as error:
            raise LaunchError(device, error) from error


def _resized(size_for: Callable[[int], int], item: Any) -> Any:
    if not isinstance(item, np.ndarray) or (shape := (*map(size_for, item.shape),)) == item.shape:
        return item
    return np.ones(shape, item.dtype)
