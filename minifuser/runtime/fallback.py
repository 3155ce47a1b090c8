"""When compiling or running a call fails, tell whether NumPy can take over, and say why it must."""

from __future__ import annotations

from collections.abc import Iterator
from types import FrameType, TracebackType

from minifuser.errors import MinifuserError, RecompileWarning
from minifuser.frontend.fallbacks import Fallback, Why, places_of
from minifuser.ir import Origin
from minifuser.ops.interpreter import ResultTypeChanged
from minifuser.runtime.opencl.driver import DriverUnavailable
from minifuser.runtime.opencl.launch import LaunchError
from minifuser.runtime.updates import UnsafeUpdate


def is_misuse(error: Exception) -> bool:
    """Whether minifuser itself was asked for something wrong, such as an unknown device."""
    recoverable = (DriverUnavailable, LaunchError, ResultTypeChanged, UnsafeUpdate)
    ours = (MinifuserError, RecompileWarning)  # A filter may have made an error of the warning.
    return isinstance(error, ours) and not isinstance(error, recoverable)


def fallback_for(error: Exception, definition: Origin) -> Fallback:
    if isinstance(error, UnsafeUpdate):
        why = Why.DATA if error.numpy_allows_it else Why.ERROR
        return Fallback(definition, str(error), "Pass it a copy", why)
    if isinstance(error, DriverUnavailable | LaunchError):
        return Fallback(definition, str(error), "`minifuser doctor` checks the devices", Why.DEVICE)
    if isinstance(error, ResultTypeChanged):  # Even straight after tracing with the same data.
        cause = f"a shape depends on the last bits of a kernel's results ({error})"
        return Fallback(definition, cause, "Do that step outside the jitted function", Why.DATA)
    stack = places_of(_frames_of(error.__traceback__))
    origin = Origin(stack[-1].file, stack[-1].line) if stack else definition
    cause = f"compiling or running it met {type(error).__name__}: {error}".rstrip(". ")
    advice = "Check the data before the call, or move this line out of the jitted function"
    return Fallback(origin, cause, advice, Why.ERROR, stack)


def _frames_of(traceback: TracebackType | None) -> Iterator[tuple[FrameType, int]]:
    while traceback:
        yield traceback.tb_frame, traceback.tb_lasti
        traceback = traceback.tb_next
