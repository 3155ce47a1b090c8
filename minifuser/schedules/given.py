"""What a user gives in `Options.replace`, in place of the compiler's own schedule.

    schedule              takes the naive nest, and returns it transformed
    elementwise_kernel    writes the statements for one element of the results, all of one shape
    reduction_kernel      writes those for one row, where all that is reduced is the last axis

The last two get the group's graph, and return OpenCL for the work item numbered `task`. The arrays
are called `in_0`, `in_1`, ... and `out_0`, ..., in the order of the graph's own. They are offered
only groups that are float32 throughout, and have no concatenation, scan or product.
"""

from __future__ import annotations

import textwrap
from collections.abc import Callable

import numpy as np

from minifuser.errors import MinifuserError, ScheduleError
from minifuser.ir import Graph
from minifuser.loops.legality import why_illegal
from minifuser.loops.nest import Nest, Step
from minifuser.loops.sections import split_into_sections
from minifuser.ops.record import Role
from minifuser.ops.table import lookup
from minifuser.parts import replacement_for
from minifuser.schedules.plain import all_tasks
from minifuser.schedules.variant import Choice, Variant

KERNEL_PARTS = ("elementwise_kernel", "reduction_kernel")
SCHEDULE_PART = "schedule"


def given_schedule(schedule: Callable[[Nest], object], nest: Nest) -> Choice | None:
    """A schedule that returns `NotImplemented` leaves this nest to the compiler."""
    name = getattr(schedule, "__name__", "given")
    try:
        result = schedule(nest)
    except MinifuserError:
        raise
    except Exception as error:  # `jit` would fall back to NumPy, and the schedule would seem right.
        problem = ScheduleError(name, f"it raised {type(error).__name__}: {error}")
        raise problem.with_traceback(error.__traceback__) from None
    if result is NotImplemented:
        return None
    if not isinstance(result, Nest):
        raise ScheduleError(name, f"a schedule returns a nest, not {type(result).__name__}")
    if result.history[0] is not nest:
        raise ScheduleError(name, "the result must be made from the nest that it was given")
    if objection := why_illegal(result):
        raise ScheduleError(name, objection)
    return result, Variant("given", f"The function {name} scheduled it.")


def kernel_part_for(group: Graph) -> str | None:
    """The name of the part that is to write this group's kernel, if one is."""
    is_float32 = all(value.type.dtype == np.float32 for value in (*group.inputs, *group.producers))
    section, *others = split_into_sections(group)
    is_along_rows = not section.reductions or section.reduced_axes == (len(section.shape) - 1,)
    has_more = any(lookup(node.kind).role in (Role.CONCAT, Role.SCAN) for node in group.nodes)
    name = KERNEL_PARTS[bool(section.reductions)]
    is_simple = is_float32 and is_along_rows and not (others or has_more or section.space)
    return name if is_simple and replacement_for(name) else None


def given_kernel(name: str, group: Graph, nest: Nest) -> Choice:
    write = replacement_for(name)
    if not isinstance(body := write and write(group), str):
        raise MinifuserError(f"{name} must return a string, not {type(body).__name__}")
    reason = f"A replacement for {name} wrote it."
    given = all_tasks(nest, *nest.kept).changed(
        verbatim=textwrap.dedent(body).strip(),
        last_step=Step("given", reason, (), nest),
    )
    return given, Variant("given", reason)
