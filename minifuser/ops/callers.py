"""Find the line of the user's code that called into minifuser, and the calls that led to it."""

from __future__ import annotations

import dis
import sys
from functools import cache, lru_cache
from itertools import pairwise
from types import CodeType, FrameType

from minifuser.ir import Origin
from minifuser.ir.origin import Frame

_PLUMBING = ("minifuser", "numpy", "contextlib", "functools", "dataclasses")


def user_frame() -> FrameType:
    frame = sys._getframe(1)
    while frame.f_back and is_plumbing(frame):
        frame = frame.f_back
    return frame


def is_plumbing(frame: FrameType) -> bool:
    return _is_plumbing(str(frame.f_globals.get("__name__")))


@cache
def _is_plumbing(module: str) -> bool:
    return module.partition(".")[0] in _PLUMBING


def origin_of(frame: FrameType, stack: tuple[Frame, ...] = ()) -> Origin:
    return Origin(frame.f_code.co_filename, frame.f_lineno, _stack=stack)


def stack_of(innermost: FrameType, outside: int) -> tuple[Frame, ...]:
    """The user's frames, outermost first, that are inside the one whose id is `outside`."""
    stack = []
    frame: FrameType | None = innermost
    while frame and id(frame) != outside:
        if not is_plumbing(frame):
            stack.append(_frames_in(frame.f_code)[frame.f_lasti])
        frame = frame.f_back
    return tuple(reversed(stack))


@lru_cache(maxsize=256)
def _frames_in(code: CodeType) -> dict[int, Frame]:
    """For each place in the bytecode. The next instruction says where its result goes."""
    frames = dict.fromkeys(range(len(code.co_code)), Frame(code.co_name))
    for before, after in pairwise(dis.get_instructions(code)):
        variable = ""
        is_stored = after.opname.startswith(("STORE_FAST", "STORE_DEREF"))
        if is_stored and not before.opname.startswith("UNPACK"):  # That makes several values.
            variable = after.argval if isinstance(after.argval, str) else after.argval[0]
        frame = Frame(code.co_name, before.offset, variable, after.opname == "RETURN_VALUE")
        # During a call, a frame may point at any word of the instruction.
        frames.update(dict.fromkeys(range(before.offset, after.offset), frame))
    return frames
