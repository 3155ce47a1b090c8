"""CPU drivers install LLVM's signal handlers as they start and build. Put the user's back.

`signal.signal` works only in the main thread, and knows only Python's handlers, so this goes to the
C library.
"""

from __future__ import annotations

import ctypes
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple


class _Disposition(NamedTuple):
    action: Any  # A `struct sigaction`, which starts with the address of the C handler.
    in_python: Any  # What `signal.signal` was last given.

    @property
    def address(self) -> int:
        return int(self.action[0])


@contextmanager
def signal_handlers_kept() -> Iterator[None]:
    """A handler that the main thread installs meanwhile is the user's too, and stays."""
    if sys.platform == "win32":
        yield
        return
    before = _dispositions()
    try:
        yield
    finally:
        for number, now in _dispositions().items():
            if now.address != before[number].address and not _is_in_python(now.address):
                wanted = before[number]
                if now.in_python is not wanted.in_python:
                    # It was installed meanwhile, and then replaced. All of Python's handlers share
                    # one C function, so any signal that has one shows what to put here.
                    alike = (x for x in before.values() if _is_alike(x.in_python, now.in_python))
                    wanted = next(alike, wanted)
                ctypes.pythonapi.sigaction(number, wanted.action, None)


def _dispositions() -> dict[int, _Disposition]:
    found = {}
    for number in signal.valid_signals():
        action = (ctypes.c_size_t * 64)()  # More than any system's struct needs.
        if ctypes.pythonapi.sigaction(number, None, action) == 0:
            found[int(number)] = _Disposition(action, signal.getsignal(number))
    return found


def _is_alike(one: Any, other: Any) -> bool:
    return one is other or (callable(one) and callable(other))


def _is_in_python(address: int) -> bool:
    is_function = address not in (signal.SIG_DFL, signal.SIG_IGN)
    return not is_function or _library_at(address) == _library_at(ctypes.pythonapi.PyOS_getsig)


def _library_at(function: Any) -> int:
    """Where the file that holds it is loaded: the second field of dladdr(3)'s answer."""
    answer = (ctypes.c_size_t * 4)()
    ctypes.pythonapi.dladdr(ctypes.cast(function, ctypes.c_void_p), answer)
    return int(answer[1])
