"""When compiling or running a call fails, tell whether NumPy can take over, and say why it must."""

from __future__ import annotations

import traceback

from minifuser.errors import MinifuserError, RecompileWarning
from minifuser.frontend.trace import Fallback
from minifuser.ir import Origin
from minifuser.ops.callers import is_plumbing
from minifuser.ops.interpreter import ResultTypeChanged
from minifuser.runtime.opencl.driver import DriverUnavailable
from minifuser.runtime.opencl.launch import LaunchError
from minifuser.runtime.updates import UnsafeUpdate


def is_misuse(error: Exception) -> bool:
    """Whether minifuser itself was asked for something wrong, such as an unknown device."""
    recoverable = (DriverUnavailable, LaunchError, ResultTypeChanged, UnsafeUpdate)
    ours = (MinifuserError, RecompileWarning)  # A filter may have made an error of the warning.
    return isinstance(error, ours) and not isinstance(error, recoverable)


def fallback_for(error: Exception, definition: Origin) -> tuple[Fallback, bool]:
    """Why the call falls back, and whether that is certain.

    It is not certain after an `IndexError`, say: plain NumPy may raise the same, and then the user
    needs that error, and no warning.
    """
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
