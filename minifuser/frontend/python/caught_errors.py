"""Notice when the user's code catches an error that the real objects might not have raised.

    try:
        text = float.hex(rate)    # C code wants a real float, so the stand-in gives a TypeError
    except TypeError:
        text = ""

Such a trace is thrown away. Errors that are known to be genuine, as a `KeyError` is, are allowed.
"""

from __future__ import annotations

import dis
import re
import sys
from collections.abc import Callable
from contextlib import ExitStack
from types import FrameType
from typing import Any

from minifuser.frontend.fallbacks import Fallback
from minifuser.frontend.python.conversions import Globals
from minifuser.frontend.trace import Trace

# These say that a class lacks a special method, and a stand-in has those of the real class. If
# Python words one differently some day, the cost is a needless fallback.
_ABOUT_A_PROTOCOL = re.compile(
    "not (iterable|reversible|subscriptable|callable|a mapping|supported between)|non-iterable"
    "|unhashable|unsized|has no len|(unsupported|bad) operand|interpreted as an integer|real number"
    "|NoneType|(keyword|positional) argument"
)


class CaughtErrors:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.first_doubtful: Fallback | None = None
        self.watching = ExitStack()  # Close it when the trace ends.

    def watch(self) -> None:
        """Only the hook for debuggers sees every error. It is slow, so it waits for a `try`."""
        if sys.gettrace() != self._on_call:
            self.watching.callback(sys.settrace, sys.gettrace())
            sys.settrace(self._on_call)

    def note(self, error: BaseException) -> None:
        """If the function raises in the end, NumPy runs it anyway, and this is not needed."""
        if self.first_doubtful is None and _is_doubtful(error):
            cause = f"the function catches a {type(error).__name__} that tracing may have caused"
            advice = "Test with isinstance in place of `try`, or do this outside the function"
            self.first_doubtful = Fallback(
                self.trace.here(), cause, advice, _stack=self.trace.stack()
            )

    def _on_call(self, frame: FrameType, event: str, _: Any) -> Callable[..., Any] | None:
        if not _is_in_the_sandbox(frame):
            return None
        frame.f_trace_lines = False
        return self._on_event

    def _on_event(self, frame: FrameType, event: str, details: Any) -> Callable[..., Any]:
        if event == "exception":
            self.note(details[1].with_traceback(details[2]))
        return self._on_event


def _is_doubtful(error: BaseException) -> bool:
    """A stand-in has the right value, or ends the trace. Only its type can mislead."""
    if not isinstance(error, TypeError | ValueError) or not error.__traceback__:
        return False
    innermost = error.__traceback__
    while innermost.tb_next:
        innermost = innermost.tb_next
    frame = innermost.tb_frame
    if _is_in_the_sandbox(frame):
        is_raised = dis.opname[frame.f_code.co_code[innermost.tb_lasti]] == "RAISE_VARARGS"
        # A library may answer a wrong type with a ValueError, but Python itself does not.
        if isinstance(error, ValueError) or (is_raised and "BaseException" not in str(error)):
            return False
    return not _ABOUT_A_PROTOCOL.search(str(error))


def _is_in_the_sandbox(frame: FrameType) -> bool:
    return type(frame.f_globals) is Globals
