"""Loop nests, and the transformations that a schedule is written with. See docs/schedules.md.

A schedule is a function from nest to nest. To use yours: `Options(replace={"schedule": f})`.
"""

from minifuser.errors import ScheduleError
from minifuser.loops.checked_memory import Touch
from minifuser.loops.interpreter import interpret
from minifuser.loops.online_form import divide_last, online, skip_blocks
from minifuser.loops.transformations import (
    as_one_step,
    bind,
    bound,
    cache,
    flatten,
    merge,
    prefetch,
    reorder,
    specialise,
    split,
    stage,
    stream,
    vectorise,
)

__all__ = [
    "ScheduleError",
    "Touch",
    "as_one_step",
    "bind",
    "bound",
    "cache",
    "divide_last",
    "flatten",
    "interpret",
    "merge",
    "online",
    "prefetch",
    "reorder",
    "skip_blocks",
    "specialise",
    "split",
    "stage",
    "stream",
    "vectorise",
]
