"""Find the line of the user's code that called into minifuser."""

from __future__ import annotations

import sys
from functools import cache
from types import FrameType

from minifuser.ir import Origin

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


def origin_of(frame: FrameType) -> Origin:
    return Origin(frame.f_code.co_filename, frame.f_lineno)
