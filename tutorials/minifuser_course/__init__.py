"""The course. These are the names that a student's folder uses, so they stay as they are."""

from minifuser.ir.types import Shape
from minifuser.ops.elementwise import elementwise_op
from minifuser.ops.record import Op
from minifuser.ops.table import may_raise
from minifuser.passes.costs import ADDITIONS_PER_BYTE, ADDITIONS_PER_LAUNCH, FREE_ADDITIONS
from minifuser.passes.fuse import Pair
from minifuser_course.counting import nest_of, traffic_of
from minifuser_course.folder import check, exercises_in, options_from
from minifuser_course.lesson_tools import median_seconds, opencl_queue, show
from minifuser_course.merging import can_merge, cost, pairs_of
from minifuser_course.tools import (
    as_constant,
    evaluate,
    expression,
    is_reduction,
    literal,
    position,
    rewritten,
)

__all__ = [
    "ADDITIONS_PER_BYTE",
    "ADDITIONS_PER_LAUNCH",
    "FREE_ADDITIONS",
    "Op",
    "Pair",
    "Shape",
    "as_constant",
    "can_merge",
    "check",
    "cost",
    "elementwise_op",
    "evaluate",
    "exercises_in",
    "expression",
    "is_reduction",
    "literal",
    "may_raise",
    "median_seconds",
    "nest_of",
    "opencl_queue",
    "options_from",
    "pairs_of",
    "position",
    "rewritten",
    "show",
    "traffic_of",
]
