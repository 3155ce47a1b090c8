"""Pick a schedule for a nest, from its loops alone, and say why.

A small array gets the plain schedule, whose one kernel serves every size. A large one earns a tuned
recipe, at the price of one more build.
"""

from __future__ import annotations

from minifuser.errors import ScheduleError
from minifuser.loops.nest import Nest
from minifuser.parts import current_replacements, replacement_for
from minifuser.schedules import (
    cpu_chains,
    cpu_elementwise,
    cpu_products,
    cpu_reductions,
    cpu_vectors,
    gpu,
    gpu_products,
)
from minifuser.schedules.given import SCHEDULE_PART, given_schedule
from minifuser.schedules.given_tree import TREE_PART, is_plain_sum, with_given_tree
from minifuser.schedules.nest_kinds import nest_part_for
from minifuser.schedules.plain import plain_cpu, plain_gpu
from minifuser.schedules.search import SEARCH_PARTS, searched
from minifuser.schedules.variant import Choice, Variant


def choose_schedule(nest: Nest, for_any_size: bool = False) -> Choice:
    """A static module asks for a kernel that serves any size, as well as for the best one."""
    if current_replacements() and (given := _by_a_replacement(nest)):
        return given
    if for_any_size or nest.target.is_general:
        return plain(nest, "The static module built it beforehand, to serve other sizes too.")
    target, elements = nest.target, nest.elements
    innermost = nest.size((nest.reduced if nest.reduces_innermost else nest.kept)[-1])
    if not target.is_tuned:
        return plain(nest, "It was asked for.")
    if nest.scans:
        return plain(
            nest, "A scan takes each row in order, so only different rows go side by side."
        )
    if not elements or elements < min(
        target.tuning.large_elements, target.tuning.many_rows * max(innermost, 1)
    ):
        return plain(nest, "The arrays are so small that tuning would not repay one more build.")
    try:
        chosen = tuned(nest, target.schedule)
    except ScheduleError as error:  # For example, a tile may not fit in this device's local memory.
        return plain(nest, f"The tuned recipe is not possible here: {error.rule}.")
    return chosen or plain(nest, "No tuned variant would do better on these loops.")


def _by_a_replacement(nest: Nest) -> Choice | None:
    kind = nest_part_for(nest)
    if kind == "gpu_schedule" and replacement_for(TREE_PART) and is_plain_sum(nest):
        return with_given_tree(nest)
    for name in filter(None, (SCHEDULE_PART, kind)):
        if (schedule := replacement_for(name)) and (given := given_schedule(schedule, nest)):
            return given
    if kind == "product_schedule" and any(map(replacement_for, SEARCH_PARTS)):
        return searched(nest)
    return None


def tuned(nest: Nest, schedule: str) -> Choice | None:
    if nest.tiled_products and schedule == "gpu":
        return gpu_products.choose(nest)
    if nest.tiled_products:
        return cpu_chains.choose(nest) if nest.free else cpu_products.choose(nest)
    if schedule == "gpu":
        return gpu.choose_reduction(nest) if nest.passes else gpu.choose_elementwise(nest)
    if nest.passes:
        return cpu_vectors.choose(nest) or cpu_reductions.choose(nest)
    return cpu_elementwise.choose(nest)


def plain(nest: Nest, reason: str) -> Choice:
    recipe = plain_cpu if nest.target.schedule == "cpu" else plain_gpu
    return recipe(nest), Variant("plain", reason)
