"""A schedule at work: each array as a grid, and who touches which of its cells, and when.

The loop interpreter runs each step of the kernel's miniature. The still picture, the player and the
explorer all show what is worked out here.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from minifuser.codegen.kernel import Kernel, ScheduleStep
from minifuser.compile import Compilation
from minifuser.display.miniature import Miniature, miniature_of, small_arrays
from minifuser.display.traffic import Model, count_accesses, fetches, model_for
from minifuser.display.words import counted, one_line
from minifuser.errors import MinifuserError
from minifuser.ir import Graph
from minifuser.ir.memory import copy_in_layout
from minifuser.ir.symbol import CONSTANT
from minifuser.ir.types import Array, Shape
from minifuser.loops import Touch
from minifuser.loops.interpreter import interpret_with_products
from minifuser.loops.nest import Nest
from minifuser.ops.table import base_of
from minifuser.parts import replaced
from minifuser.passes.view_chains import chain_to

MOST_GRIDS = 7  # More would not fit beside one another.
FOLD_AT = 32  # A long vector is drawn in rows of this length.
TREE = "shared"  # The interpreter's name for the local memory where workers combine their results.
TREE_ROWS = 3  # From one round of the tree to the next, which leaves room for its edges.
NOBODY, SEVERAL = -2, -1  # In place of a task's number.

# One row of a scene's `events`. A `group` is a vector or a warp: those who touch memory together.
_FIELDS = ("group", "moment", "grid", "cell", "task", "who", "is_write", "is_fetch")
EVENT = np.dtype([(name, np.int32) for name in _FIELDS])


@dataclass(frozen=True)
class Grid:
    name: str  # As in a `Touch`.
    label: str
    shape: Shape  # As it lies in memory, so that a row of cells is a run of addresses.
    dimensions: tuple[str, ...] = ()
    is_in_memory: bool = True
    is_upright: bool = False  # A vector stands beside the rows that its elements belong to.

    @property
    def heading(self) -> str:
        """With the name that the steps' sentences use."""
        if self.is_in_memory:
            return f"{self.label} is {self.name}"
        return self.label if self.name == TREE else f"{self.label}, never stored"

    @property
    def columns(self) -> int:
        if len(self.shape) > 1:
            return self.shape[-1]
        return 1 if self.is_upright else min(self.shape[0], FOLD_AT)

    @property
    def rows(self) -> int:
        return -(-math.prod(self.shape) // self.columns)


class Summary(NamedTuple):
    """What a step does to one grid, all in one picture. The arrays have an entry for each cell."""

    grid: Grid
    tasks: Array  # Whose it is, or NOBODY or SEVERAL.
    order: Array  # From 0 to 1: when its task first gets to it.
    sample: dict[int, int]  # One access: its cells, and the lane or worker at each.
    blocks: tuple[int, int]  # The rows and columns of the schedule's outermost blocks, or 0.
    edges: list[tuple[int, int]]  # For the tree: from a cell that is read to the one written.
    caption: str  # Its share of the traffic. For a product, how often it is computed.


@dataclass(frozen=True, eq=False)
class Scene:
    """One step of the schedule. Nothing is run until it is asked for."""

    step: ScheduleStep
    arrays: tuple[Grid, ...]
    data: Mapping[str, Array]
    ignored: Container[str]  # Single numbers and constants, which are neither drawn nor counted.

    @property
    def name(self) -> str:
        return one_line(self.step.name)

    @property
    def nest(self) -> Nest:
        return self.step.nests[0]

    @property
    def who(self) -> str:
        """What the members of a group are, if there are groups."""
        return "worker" if self.nest.workers > 1 else "lane" if self.nest.bound_to("lanes") else ""

    @cached_property
    def _touches(self) -> list[Touch]:
        products = {grid.name: grid.dimensions for grid in self.arrays if not grid.is_in_memory}
        with replaced(self.step._kernel._replacements):
            touches = list(interpret_with_products(self.nest, self.data, products))
        return list(_with_one_tree([each for each in touches if each.array not in self.ignored]))

    @cached_property
    def grids(self) -> tuple[Grid, ...]:
        rows = max((each.element[0] + 1 for each in self._touches if each.array == TREE), default=0)
        tree = Grid(TREE, "local memory", (rows, self.nest.workers), is_in_memory=False)
        return (*self.arrays, tree) if rows else self.arrays

    @cached_property
    def _is_fetch(self) -> list[bool]:
        return list(fetches(self.nest, self._touches))

    @cached_property
    def events(self) -> Array:
        """The touches of the grids, in order."""
        places = {grid.name: (at, grid) for at, grid in enumerate(self.grids)}
        warp, by_workers = self.nest.target.tuning.warp, self.who == "worker"
        groups: dict[object, int] = {}
        rows = []
        for touch, is_fetch in zip(self._touches, self._is_fetch, strict=True):
            if touch.array in places:
                at, grid = places[touch.array]
                cell = 0
                for index, size in zip(touch.element, grid.shape, strict=True):
                    cell = cell * size + index
                key = touch.moment, at, touch.is_write, touch.worker // warp
                group = groups.setdefault(key, len(groups))
                who = touch.worker if by_workers else touch.lane
                row = group, touch.moment, at, cell, touch.task, who, touch.is_write, is_fetch
                rows.append(row)
        events = np.array(rows, EVENT)
        return events[np.argsort(events["group"], kind="stable")]

    @property
    def fetched(self) -> int:
        return sum(self._is_fetch)

    @cached_property
    def accesses(self) -> int:
        return count_accesses(self.nest, self._touches)

    @property
    def totals(self) -> str:
        fetched = counted(self.fetched, model_for(self.nest).unit)
        return f"{fetched} for {self.accesses:,} loads and stores"

    @cached_property
    def summaries(self) -> list[Summary]:
        own = (self.events[self.events["grid"] == at] for at in range(len(self.grids)))
        return [_summary(self.nest, *pair) for pair in zip(self.grids, own, strict=True)]


class AtWork(NamedTuple):
    title: str
    note: str  # What was shrunk, and how the traffic is counted.
    model: Model
    scenes: tuple[Scene, ...]

    def scene_after(self, names: Sequence[str]) -> Scene:
        """That for these steps of the real schedule, of which a miniature may lack some."""
        at = 0
        for name in names:
            later = range(at + 1, len(self.scenes))
            at = next((each for each in later if self.scenes[each].name == name), at)
        return self.scenes[at]

    def telling_scenes(self, most: int | None = None) -> list[Scene]:
        """The first, and those that change the most. A more careful sum changes no access."""
        changes = {now: _change(was, now) for was, now in pairwise(self.scenes)}
        ranked = sorted(filter(changes.__getitem__, changes), key=lambda each: -changes[each])
        chosen = [self.scenes[0], *ranked][:most]
        return [scene for scene in self.scenes if scene in chosen]


def _change(was: Scene, now: Scene) -> float:
    """Each count that doubles or halves adds 1, and so does each grid that is cut differently."""
    if np.array_equal(was.events, now.events):
        return 0
    counts = [(was.fetched, now.fetched), (was.accesses, now.accesses)]
    cuts = sum(
        old.blocks != new.blocks or not np.array_equal(old.tasks, new.tasks)
        for old, new in zip(was.summaries, now.summaries, strict=False)
    )
    return 0.01 + cuts + sum(abs(math.log2((old + 1) / (new + 1))) for old, new in counts)


def at_work(compilation: Compilation, number: int) -> AtWork:
    if not 0 <= number < len(compilation.kernels):
        kernels = counted(len(compilation.kernels), "kernel")
        raise MinifuserError(f"{compilation.name} has {kernels}, counted from 0")
    miniature = miniature_of(compilation.kernels[number])
    graph = compilation.steps[-1].graph
    constants = _constants(graph, miniature.kernel)
    grids, data = _grids(graph, miniature, constants), small_arrays(miniature, constants)
    ignored = miniature.operands.keys() - {grid.name for grid in grids}
    kernel, model = miniature.kernel, model_for(miniature.kernel.nests[0])
    title = f"{compilation.name}, kernel {number}: the {compilation.schedule} schedule at work"
    note = f"A small copy, with small blocks. {model.description}"
    if len(grids) > MOST_GRIDS:
        note += f" {counted(len(grids) - MOST_GRIDS, 'more array')} counted, but not drawn."
        grids = [*grids[: MOST_GRIDS - 2], *grids[-2:]]  # The last are the results.
    scenes = (Scene(step, (*grids,), data, ignored) for step in kernel.steps)
    return AtWork(title, note, model, tuple(scenes))


def _constants(graph: Graph, kernel: Kernel) -> dict[str, Array]:
    """The operands that are known without a call, such as those from `np.arange`."""
    found = {}
    for value, name in kernel._names.arrays.items():
        base, views = chain_to(graph, value)
        if (node := graph.producers.get(base)) and node.kind is CONSTANT:
            array = np.asarray(node.attributes["value"])
            for view in views:
                array = view.of_array(array)
            found[name] = copy_in_layout(array, value.type)
    return found


def _grids(graph: Graph, miniature: Miniature, constants: Container[str]) -> list[Grid]:
    """The inputs, any product that is reduced before it reaches memory, and the outputs."""
    kernel = miniature.kernel
    naive = kernel.nests[0].history[0]
    values = {name: value for table in kernel._names for value, name in table.items()}
    # A view is drawn as it lies in memory, so `b.T` is drawn as `b`.
    arrays = [
        Grid(name, str(base_of(values[array], graph.producers)), naive.types[name].shape, along)
        for name, (array, along, _) in miniature.operands.items()
        if along and array not in constants
    ]
    products = []
    for name in (each.name for each in naive.operations if each.contracts and naive.passes):
        if along := tuple(
            x for x in (*naive.kept, *naive.reduced) if x in naive.varies_along[name]
        ):
            shape = tuple(map(naive.size, along))
            products.append(Grid(name, str(values[name]), shape, along, is_in_memory=False))
    stored = {store.array for store in naive.stores}
    inputs = [grid for grid in arrays if grid.name not in stored]
    grids = [*inputs, *products, *(grid for grid in arrays if grid.name in stored)]
    tables = [grid.dimensions for grid in grids if len(grid.dimensions) > 1]
    down = {each[-2:-1] for each in tables} - {each[-1:] for each in tables}
    return [replace(grid, is_upright=grid.dimensions in down) for grid in grids]


def _with_one_tree(touches: Sequence[Touch]) -> Iterator[Touch]:
    """Every tree is alike, so keep the first. Its rounds reuse one array, but get a row each."""
    rounds: Counter[int] = Counter()  # How many each worker has finished.
    is_over = False
    for touch in touches:
        if touch.array != TREE:
            yield touch
            continue
        is_over |= not touch.is_write and touch.element == (0,)  # They all read the total.
        if not is_over:
            rounds[touch.worker] += touch.is_write
            yield touch._replace(element=(TREE_ROWS * (rounds[touch.worker] - 1), *touch.element))


def _summary(nest: Nest, grid: Grid, events: Array) -> Summary:
    size = grid.rows * grid.columns
    cells, firsts = np.unique(events["cell"], return_index=True)
    tasks, order = np.full(size, NOBODY), np.zeros(size)
    tasks[cells] = events["task"][firsts]
    for task in np.unique(tasks[cells]):
        own = tasks[cells] == task
        _, ranks = np.unique(events["moment"][firsts[own]], return_inverse=True)
        order[cells[own]] = ranks / ranks.max() if ranks.max() else 0.5
    tasks[events["cell"][events["task"] != tasks[events["cell"]]]] = SEVERAL

    widest = events[events["group"] == np.bincount(events["group"], minlength=1).argmax()]
    sample = dict(zip(widest["cell"].tolist()[::-1], widest["who"].tolist()[::-1], strict=True))
    caption = f"{int(events['is_fetch'].sum()):,}"
    edges = []
    if grid.name == TREE:
        below = TREE_ROWS * grid.columns
        reads = events[events["is_write"] == 0]
        for cell, worker in zip(reads["cell"].tolist(), reads["who"].tolist(), strict=True):
            own_cell = cell - cell % grid.columns + worker
            edges += [(cell, own_cell + below), (own_cell, own_cell + below)]
        order /= 2  # Pale enough for the workers' numbers.
        sample, caption = {}, f"a tree of {counted(grid.rows // TREE_ROWS, 'round')}"
    elif not grid.is_in_memory:
        times = len(events) / size
        caption = f"computed {times:.2g} times" if times > 1 else f"{times:.0%} computed"
    return Summary(grid, tasks, order, sample, _blocks(nest, grid), edges, caption)


def _blocks(nest: Nest, grid: Grid) -> tuple[int, int]:
    if len(grid.dimensions) < 2:
        return 0, 0
    *down, across = grid.dimensions
    down = [name for name in down if nest.size(name) > 1] or down

    def block(dimension: str) -> int:
        steps = (nest.value(axis.step) for axis in nest.axes if axis.dimension.name == dimension)
        return next((step for step in steps if 1 < step < nest.size(dimension)), 0)

    return block(down[-1]), block(across)
