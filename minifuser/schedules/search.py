"""A small autotuner for a plain product: a space of schedules, a cost model, and a search.

cpu_products.py picks its tile by rules. This picks one by trying some on a model. It runs only
when `Options.replace` has a `cost_model` or an `autotuner`, and is there to be improved on.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from random import Random

from minifuser.errors import MinifuserError
from minifuser.loops.axes import LANES
from minifuser.loops.nest import Nest
from minifuser.loops.transformations import bind, reorder, split, stage, vectorise
from minifuser.parts import part
from minifuser.schedules.variant import Choice, Variant

SEARCH_PARTS = ("cost_model", "autotuner")
# A register tile has some rows and some vectors, and a task has some tiles, one below another.
CHOICES = {"rows": [*range(1, 17)], "vectors": [*range(1, 7)], "tiles": [*range(1, 25)]}
BUDGET = 150  # Of the 2,304 settings.
PANEL_ROWS = 64  # The widest panel then takes 24 KiB, and any device has 32.


@part("cost_model")
def product_cycles(sizes: dict[str, int], setting: dict[str, int], cpu: dict[str, int]) -> float:
    """About how many cycles a product takes, with this setting of its schedule, on this CPU."""
    rows, vectors, tiles = setting["rows"], setting["vectors"], setting["tiles"]
    sums = rows * vectors
    spilled = max(sums + vectors + 1 - cpu["registers"], 0)
    step = max(sums / 2, (rows + vectors) / 2, 4) + 2 * spilled
    task = sizes["p"] * (tiles * step + 8 * vectors)
    tasks = math.ceil(sizes["i"] / (rows * tiles)) * math.ceil(sizes["j"] / (16 * vectors))
    return math.ceil(tasks / cpu["cores"]) * task


@part("autotuner")
def best_setting(
    choices: dict[str, list[int]], cost: Callable[[dict[str, int]], float], budget: int
) -> dict[str, int]:
    """A setting with a low cost, found with at most `budget` calls of `cost`."""
    generator, costs = Random(0), dict[tuple[int, ...], float]()
    lists = list(choices.values())

    def near(values: list[int], value: int) -> int:
        at = values.index(value) + round(generator.gauss(0, len(values) / 8))
        return values[min(max(at, 0), len(values) - 1)]

    for _ in range(20 * budget):  # A small space may run out of new settings.
        if len(costs) == budget:
            break
        if len(costs) < budget / 4:  # Explore.
            trial = tuple(map(generator.choice, lists))
        else:  # Exploit. Changing several knobs at once can cross a ridge that one cannot.
            parent = generator.choice(sorted(costs, key=costs.__getitem__)[:4])
            trial = tuple(map(near, lists, parent))
        if trial not in costs:
            costs[trial] = cost(dict(zip(choices, trial, strict=True)))
    return dict(zip(choices, min(costs, key=costs.__getitem__), strict=True))


def searched(nest: Nest) -> Choice:
    # A vector of 16 floats takes one of AVX-512's 32 registers, or two of AVX2's 16.
    registers = nest.target.vector_registers * nest.target.vector_bytes // (4 * LANES)
    cpu = {"cores": nest.target.cores, "registers": registers}
    sizes = {name: nest.size(name) for name in "ijp"}
    choices = {name: list(values) for name, values in CHOICES.items()}
    setting = best_setting(choices, lambda each: product_cycles(sizes, each, cpu), BUDGET)
    if not is_setting(setting, CHOICES):
        raise MinifuserError(f"an autotuner returns one choice for each knob, not {setting!r}")
    return _scheduled(nest, **setting), Variant("searched", f"A search chose {setting}.")


def is_setting(setting: object, choices: dict[str, list[int]]) -> bool:
    if not isinstance(setting, dict) or setting.keys() != choices.keys():
        return False
    return all(setting[name] in values for name, values in choices.items())


def _scheduled(nest: Nest, rows: int, vectors: int, tiles: int) -> Nest:
    nest = split(split(nest, "i", rows * tiles), "i", rows)
    nest = vectorise(split(nest, "j", LANES * vectors), "j")
    nest = reorder(split(nest, "p", PANEL_ROWS), "i1", "j1", "p1", "i2", "p", "i", "j2", "j")
    nest = bind(bind(nest, "i1", "task"), "j1", "task")
    return stage(bind(bind(nest, "i", "unrolled"), "j2", "unrolled"), "in_1", inside="p1")
