"""Schedule a reduction of a matrix for a GPU, along its rows or down its columns.

The nest has the kept axis i and the reduced axis r. `nest.reduces_innermost` says whether
neighbours along r are neighbours in memory. If not, neighbours along i are. Return a nest in which:

- a task has at least one warp of 32 workers, and there are at least two tasks;
- the loads coalesce: a pass over the data needs one transaction for each 32 bytes;
- no axis is bound to lanes, since a GPU's workers are its lanes.

The interpreter runs your nest on a model of a GPU, which counts the transactions and refuses any
race. So you need no GPU. The contiguous side of the counted matrices is a multiple of 32.

>>> nest = gpu_schedule(nest_of(lambda x: x.sum(0), (8, 512), device="gpu"))
>>> traffic_of(nest).fetches  # 512 for x, and 64 for the sums.
576
"""

from __future__ import annotations

from collections.abc import Iterator
from random import Random

from minifuser.loops import bind, split
from minifuser.loops.nest import Nest
from minifuser.schedules.plain import plain_gpu, worker_per_row, workers_share_row
from minifuser_course.counting import traffic_of
from minifuser_course.exercise import Case, Exercise
from minifuser_course.schedule_cases import RECIPES, Limit, counted_case, running_case

ALONG_ROWS = ("x.sum(1)", "(x * y).sum(1)", "abs(x - y).max(1)", "x - x.max(1)[:, None]")
DOWN_COLUMNS = ("x.sum(0)", "(x * y).sum(0)", "x.T.max(1)", "(x + y).T.min(1)")


def gpu_schedule(nest: Nest) -> Nest:
    """The same nest, with tasks and workers whose loads coalesce."""
    if nest.reduces_innermost:
        return bind(split(bind(nest, "i", "task"), "r", 32), "r", "worker")
    return bind(bind(split(nest, "i", 32), "i1", "task"), "i", "worker")


def _limits(nest: Nest) -> Iterator[Limit]:
    yield Limit("axes that are bound to lanes", len(nest.bound_to("lanes")), most=0)
    yield Limit("workers in a task", nest.workers, least=nest.target.tuning.warp)
    yield Limit("tasks", nest.tasks, least=2)
    fewest = traffic_of(gpu_schedule(nest.history[0])).fetches
    yield Limit("transactions", traffic_of(nest).fetches, most=fewest)


def cases(random: Random) -> Iterator[Case]:
    for programs in (ALONG_ROWS, DOWN_COLUMNS):
        for text in random.sample(programs, 2):
            # There is room for two tasks, even with 256 workers in each.
            shape = (random.randint(2, 8), 32 * random.randint(9, 12))
            yield counted_case(text, _limits, "gpu", x=shape, y=shape)
        shape = (random.randint(33, 63), random.randint(65, 95))
        yield running_case("gpu_schedule", random, random.choice(programs), x=shape, y=shape)


EXERCISE = Exercise(
    "gpu_schedule",
    17,
    "medium",
    __doc__,
    (
        "Which elements do the 32 workers of a warp read at one moment? They should be neighbours.",
        "Along rows, the workers of a task share one row. Down columns, each has its own column.",
        "Split the contiguous axis by 32 and bind its inner part to workers. Tasks take i or i1.",
    ),
    gpu_schedule,
    cases,
    example="softmax",
    tools=("bind", "reorder", "split", "nest_of", "traffic_of"),
    off_limits=(*RECIPES, plain_gpu, worker_per_row, workers_share_row),
)
