"""Types that are used for more than their names: `np.float32(x)`, `type(x)` and `case Point():`.

Such a use has to go through the sandbox. But a type cannot have a stand-in, which would fail the
test `x.dtype.type is np.float32`. So it is swapped only at those places in the code that use it so.
"""

from __future__ import annotations

import dis
import sys
from functools import lru_cache, partial
from itertools import pairwise
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any

import numpy as np

from minifuser.frontend.operands import example_of
from minifuser.frontend.rules.registry import RULES
from minifuser.frontend.trace import current_trace, is_tracing
from minifuser.frontend.tracer import call

if TYPE_CHECKING:
    from minifuser.frontend.python.sandbox import Sandbox


class Globals(dict[str, Any]):
    """Python asks a subclass of dict for each global, each time that it is used."""

    sandbox: Sandbox

    def __getitem__(self, name: str) -> Any:
        if is_tracing():  # A loop over `math.sin` makes no nodes, but it is slow in here too.
            current_trace().spend(0.02)
        return as_used(super().__getitem__(name), sys._getframe(1), self.sandbox)


def as_used(item: Any, frame: FrameType, sandbox: Sandbox) -> Any:
    """What to give the instruction that this frame is at, which loads `item`."""
    if frame.f_lasti in _loads_of_patterns(frame.f_code):
        return sandbox.substitutes.pattern_for(item)
    if not issubclass(type(item), type) or frame.f_lasti not in _loads_of_callees(frame.f_code):
        return item
    if item is type:
        return lambda instance: instance.__class__
    if item in (np.dtype, np.finfo, np.iinfo):
        return lambda thing, *args, **kwargs: item(example_of(thing), *args, **kwargs)
    return partial(call, item) if item in RULES else item


@lru_cache(maxsize=256)
def _loads_of_callees(code: CodeType) -> set[int]:
    """Their offsets. In the source, a call starts where its callee does, and ends later."""
    instructions = list(dis.get_instructions(code))
    call_ends = {_start(each): _end(each) for each in instructions if "CALL" in each.opname}
    mapped = {load.offset for before, load in pairwise(instructions) if before.argval == "map"}
    return mapped | {
        load.offset
        for load, following in pairwise(instructions)
        if call_ends.get(_start(load), (0, 0)) > _end(load)
        and not (following.opname.startswith("LOAD") and _start(following) == _start(load))
    }


@lru_cache(maxsize=256)
def _loads_of_patterns(code: CodeType) -> set[int]:
    """`case Point(x=0):` loads the class, then the names of the attributes, and then matches."""
    instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    pairs = zip(instructions, instructions[2:], strict=False)
    return {load.offset for load, match in pairs if match.opname == "MATCH_CLASS"}


def _start(instruction: dis.Instruction) -> tuple[int, int]:
    where = instruction.positions or dis.Positions()
    return where.lineno or 0, where.col_offset or 0


def _end(instruction: dis.Instruction) -> tuple[int, int]:
    where = instruction.positions or dis.Positions()
    return where.end_lineno or 0, where.end_col_offset or 0
