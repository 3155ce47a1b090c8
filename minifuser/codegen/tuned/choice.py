"""Pick a schedule for a section, from its loops alone, and say why.

A small array gets the plain schedule, whose one kernel serves every size. A large one earns a
variant, at the price of one more build.
"""

from __future__ import annotations

import math

from minifuser.codegen.cpu import schedule_cpu
from minifuser.codegen.gpu import schedule_gpu
from minifuser.codegen.loops import general_nest, loop_nest
from minifuser.codegen.schedule import Scheduled, Variant
from minifuser.codegen.statements import Symbols
from minifuser.codegen.tuned.cpu_choice import tuned_for_cpu
from minifuser.codegen.tuned.gpu_choice import tuned_for_gpu
from minifuser.loops.sections import Section
from minifuser.passes.options import Target

# Below this many elements, a kernel takes little longer than its launch, however it is written.
LARGE = 1 << 17
# Unless they lie in this many rows: the plain schedule takes about 0.1 us to end each.
MANY_ROWS = 2048


def schedule_section(
    symbols: Symbols, section: Section, target: Target, in_place: bool
) -> tuple[Scheduled, Variant]:
    nest = general_nest(section) if target.is_general else loop_nest(section)
    elements = math.prod(section.shape)
    innermost = (nest.reduced if nest.reduces_innermost else nest.kept)[-1]
    if not target.is_tuned:
        reason = "It was asked for."
    elif target.is_general or not target.has_variants:
        reason = "The static module built it beforehand, to serve other sizes too."
    elif elements < LARGE and elements < MANY_ROWS * max(innermost.size, 1):
        reason = "The arrays are so small that tuning would not repay one more build."
    else:
        tune = tuned_for_cpu if target.schedule == "cpu" else tuned_for_gpu
        if tuned := tune(symbols, section, nest, target, in_place):
            return tuned
        reason = "No tuned variant would do better on these loops."
    if target.schedule == "cpu":
        return schedule_cpu(symbols, section, nest), Variant("plain", reason)
    return schedule_gpu(symbols, section, nest, target), Variant("plain", reason)
