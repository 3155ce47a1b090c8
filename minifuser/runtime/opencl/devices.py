"""Find OpenCL devices, and choose one."""

from __future__ import annotations

import os
import platform
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache
from typing import Any

from minifuser.errors import DeviceError, MinifuserError
from minifuser.passes.options import SCHEDULES, Options, Target
from minifuser.runtime.opencl.arithmetic import Arithmetic, measure_arithmetic
from minifuser.runtime.opencl.driver import (
    DriverUnavailable,
    driver_lock,
    opencl,
    pocl_threads_pinned,
)
from minifuser.runtime.opencl.signals import signal_handlers_kept

_THREAD_LOCAL_EXEC_ENABLE_INTEL = 1 << 31


@dataclass(frozen=True, eq=False)
class Device:
    """An OpenCL device. `jit(device=...)` takes one, or its index, its kind or part of a name."""

    index: int
    name: str
    platform: str
    kind: str  # "cpu", "gpu" or "other".
    _handle: Any = field(repr=False)
    _users_context: Any = field(default=None, repr=False)

    def __str__(self) -> str:
        return f"{self.name} ({self.platform})"

    @cached_property
    def _context(self) -> Any:
        with signal_handlers_kept():
            return self._users_context or opencl().Context([self._handle])

    @cached_property
    def _queue(self) -> Any:
        return opencl().CommandQueue(self._context, self._handle)

    @cached_property
    def _immediate_queue(self) -> Any:
        """One that runs a kernel at once on the calling thread, if the driver has such a thing."""
        if "cl_intel_exec_by_local_thread" not in self._handle.extensions:
            return None
        return opencl().CommandQueue(self._context, self._handle, _THREAD_LOCAL_EXEC_ENABLE_INTEL)

    @cached_property
    def _has_float64(self) -> bool:
        return "cl_khr_fp64" in self._handle.extensions

    @cached_property
    def _takes_pointers(self) -> bool:
        """Whether a kernel can use any memory of the process, which OpenCL 2 made possible."""
        cl = opencl()
        if cl.get_cl_header_version() < (2, 0) or self._handle.version.startswith("OpenCL 1."):
            return False
        return bool(self._handle.svm_capabilities & cl.device_svm_capabilities.FINE_GRAIN_SYSTEM)


DeviceChoice = Device | str | int | None


def devices() -> list[Device]:
    """The devices that can build and run a kernel."""
    return [device for device in listed_devices() if problem_with(device) is None]


def listed_devices() -> tuple[Device, ...]:
    """Every device that a driver lists. Some may not work."""
    with driver_lock():
        return _list_devices()


@cache
def _list_devices() -> tuple[Device, ...]:
    cl = opencl()
    found: list[Device] = []
    with signal_handlers_kept(), pocl_threads_pinned():
        for driver in _or_none(cl.get_platforms):
            for handle in _or_none(driver.get_devices):
                found.append(_described(len(found), handle))
    return tuple(found)


def _described(index: int, handle: Any, context: Any = None) -> Device:
    types = opencl().device_type
    kind = "cpu" if handle.type & types.CPU else "gpu" if handle.type & types.GPU else "other"
    return Device(index, handle.name.strip(), handle.platform.name, kind, handle, context)


def _or_none(listing: Any) -> list[Any]:
    """OpenCL reports an empty list as an error."""
    try:
        return list(listing())
    except opencl().Error:
        return []


def problem_with(device: Device) -> str | None:
    """Why a device does not work, or None. A driver may list one that can build nothing."""
    with driver_lock():
        return found if isinstance(found := _probe(device), str) else None


def arithmetic_of(device: Device | None) -> Arithmetic:
    """With no device that works, NumPy's own."""
    if device is None:
        return Arithmetic()
    with driver_lock():
        return Arithmetic() if isinstance(found := _probe(device), str) else found


@lru_cache(maxsize=64)
def _probe(device: Device) -> Arithmetic | str:
    try:
        return measure_arithmetic(device._queue) or "a test kernel gave a wrong answer"
    except opencl().Error as error:
        return str(error).strip()


def choose_device(choice: DeviceChoice = None) -> Device:
    """The device that `choice` names, or else `MINIFUSER_DEVICE`, or else the best one."""
    if isinstance(choice, Device):
        return choice
    source = "device=" if choice is not None else "MINIFUSER_DEVICE="
    wanted = os.environ.get("MINIFUSER_DEVICE", "") if choice is None else str(choice)
    listed = listed_devices()
    matches = sorted((each for each in listed if _matches(each, wanted.strip().lower())), key=_rank)
    for device in matches:
        if problem_with(device) is None:
            return device
    if not wanted:
        raise DriverUnavailable("there is no working OpenCL device")
    if matches:
        raise DeviceError(f"{source}{wanted!r}: {matches[0]} fails: {problem_with(matches[0])}")
    known = "; ".join(f"{each.index}: {each}, a {each.kind}" for each in listed) or "none"
    raise DeviceError(f"{source}{wanted!r} matches no OpenCL device. The devices are: {known}")


def device_holding(arrays: Sequence[Any]) -> Device:
    """Where some `pyopencl.array.Array`s are. Kernels for them are built in their own context."""
    first = arrays[0]
    if any(array.context != first.context for array in arrays):
        raise DeviceError(
            "the arrays are in different OpenCL contexts, so no kernel can read them all"
        )
    return _in_context(
        first.context, first.queue.device if first.queue else first.context.devices[0]
    )


@lru_cache(maxsize=16)
def _in_context(context: Any, handle: Any) -> Device:
    index = next((each.index for each in listed_devices() if each._handle == handle), -1)
    return _described(index, handle, context)


def _matches(device: Device, wanted: str) -> bool:
    if wanted.isdecimal():
        return int(wanted) == device.index
    if wanted in ("cpu", "gpu"):
        return wanted == device.kind
    return wanted in device.name.lower() or wanted in _platform_names(device)


def _platform_names(device: Device) -> str:
    return device.platform.lower().replace(
        "portable computing language", "pocl portable computing language"
    )


def _rank(device: Device) -> tuple[bool, bool]:
    """NumPy's arrays are in the CPU's memory, and a copy to a GPU takes longer than most kernels.

    Intel's runtime is the faster on a CPU. It also goes first for "intel", which may be in the
    name of the processor that PoCL drives.
    """
    return device.kind != "cpu", "intel" not in device.platform.lower()


def target_for(device: Device | None, options: Options) -> Target:
    """What the compiler needs to know about a device, or about none."""
    target = Target(tuning=options._tuning)
    if device is not None:
        handle = device._handle
        target = Target(
            "cpu" if device.kind == "cpu" else "gpu",
            handle.max_parameter_size,
            min(handle.max_work_group_size, handle.max_work_item_sizes[0]),
            has_float64=device._has_float64,
            local_memory_bytes=handle.local_mem_size,
            has_cache_hints=device.kind == "cpu" and _is_clang_based(device),
            is_resident=device.kind != "cpu" or device._users_context is not None,
            cores=handle.max_compute_units,
            vector_bytes=4 * max(handle.native_vector_width_float, 4),
            is_arm=device.kind == "cpu" and platform.machine().lower() in ("aarch64", "arm64"),
            cache_bytes=_last_level_cache(device),
            tuning=options._tuning,
        )
    target = replace(target, products=options.products)
    if width := os.environ.get("MINIFUSER_VECTOR_WIDTH"):
        if width.strip() not in ("4", "8", "16"):
            raise MinifuserError(f"MINIFUSER_VECTOR_WIDTH is 4, 8 or 16 floats, not {width!r}")
        target = replace(target, vector_bytes=4 * int(width))
    for schedule in (os.environ.get("MINIFUSER_SCHEDULE") or None, options.schedule):
        if schedule not in (None, *SCHEDULES):
            raise MinifuserError(f"MINIFUSER_SCHEDULE is 'cpu', 'gpu' or 'plain', not {schedule!r}")
        if schedule == "plain":
            target = replace(target, is_tuned=False)
        elif schedule:
            target = replace(target, schedule=schedule, is_tuned=True)
    return target


def _last_level_cache(device: Device) -> int | None:
    """OpenCL does not say which level a driver reports. PoCL picks one that the cores share.

    Intel's runtime gives one core's own: 1 MiB, on a processor whose last level has 32 MiB.
    """
    return device._handle.global_mem_cache_size if "pocl" in _platform_names(device) else None


def _is_clang_based(device: Device) -> bool:
    """A kernel cannot ask for itself: Oclgrind's compiler has the hints, but cannot run them."""
    return any(name in _platform_names(device) for name in ("intel", "pocl"))
