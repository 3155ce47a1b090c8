"""One module for each exercise: its statement, its hints, its reference and its test cases."""

from __future__ import annotations

import difflib
from importlib import import_module

from minifuser import MinifuserError
from minifuser_course.exercise import Exercise

IDS = (
    *("new_op", "broadcasting", "dead_code", "common_subexpressions", "fold_constants", "simplify"),
    *("profit_rule", "cycle_check", "grouping_loop", "template_formatting", "elementwise_kernel"),
    *("strided_indexing", "collapse_dimensions", "reduction_kernel", "cache_key", "memory_planner"),
    *("fusion_policy", "derivative_rule", "undo_broadcast"),
    *("split_loop", "reorder_loops", "tile_schedule", "product_schedule", "tree_reduction"),
    *("gpu_schedule", "cost_model", "autotuner", "attention_schedule", "decompose"),
)


def exercise_named(id: str) -> Exercise:
    if id not in IDS:
        nearest = difflib.get_close_matches(id, IDS, n=1)
        hint = f"Did you mean {nearest[0]}?" if nearest else f"They are: {', '.join(IDS)}"
        raise MinifuserError(f"there is no exercise {id!r}. {hint}")
    exercise: Exercise = import_module(f"{__name__}.{id}").EXERCISE
    return exercise
