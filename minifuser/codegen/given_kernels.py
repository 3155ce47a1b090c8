"""Let a function from `Options.replace` write the body of a simple kernel, in place of a schedule.

It gets the group's graph, and returns OpenCL statements for the work item numbered `task`. The
arrays are called `in_0`, `in_1`, ... and `out_0`, ..., in the order of the graph's own.

    elementwise_kernel    a work item for each element of the results, which all have one shape
    reduction_kernel      a work item for each row, where all that is reduced is the last axis

Only groups that are float32 throughout, and have no concatenation, are offered.
"""

from __future__ import annotations

import math
import textwrap

import numpy as np

from minifuser.codegen.schedule import Scheduled, Variant
from minifuser.errors import MinifuserError
from minifuser.ir import Graph
from minifuser.ir.symbol import FUSED_CONCAT
from minifuser.loops.sections import split_into_sections
from minifuser.parts import replacement_for

KERNEL_PARTS = ("elementwise_kernel", "reduction_kernel")


def given_kernel(group: Graph) -> tuple[Scheduled, Variant] | None:
    if not any(map(replacement_for, KERNEL_PARTS)) or not _is_simple(group):
        return None
    (section,) = split_into_sections(group)
    name = KERNEL_PARTS[bool(section.reductions)]
    if not (write := replacement_for(name)):
        return None
    body = write(group)
    if not isinstance(body, str):
        raise MinifuserError(f"{name} must return a string, not {type(body).__name__}")
    unit, tasks = ("row", section.shape[:-1]) if section.reductions else ("element", section.shape)
    lines = textwrap.dedent(body).strip().splitlines()
    scheduled = Scheduled(f"Each work item computes one {unit}.", lines, math.prod(tasks))
    return scheduled, Variant("given", f"A replacement for {name} wrote it.")


def _is_simple(group: Graph) -> bool:
    is_float32 = all(value.type.dtype == np.float32 for value in (*group.inputs, *group.producers))
    section, *others = split_into_sections(group)
    is_along_rows = not section.reductions or section.reduced_axes == (len(section.shape) - 1,)
    has_pieces = any(node.kind is FUSED_CONCAT for node in group.nodes)
    return is_float32 and is_along_rows and not others and not has_pieces
