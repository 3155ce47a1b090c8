"""Schedule elementwise work on matrices, one of which is transposed, as in `a + b.T`.

The nest has the axes i and j. Return it transformed, so that:

- each cache line of each array is fetched only once, by a core that caches 24 lines of 16 numbers;
- there are at least two tasks, for the cores to share;
- there is at most one access for every 16 elements of an array, so it uses vectors.

The lines are counted on arrays whose sides are multiples of 16. Your schedule must be right for
other sizes too. `traffic_of(nest)` counts as the grader does, and `print(nest)` shows the loops.

>>> nest = tile_schedule(nest_of(lambda a, b: a + b.T, (32, 48), (48, 32)))
>>> traffic_of(nest).fetches  # Three arrays of 96 lines.
288
"""

from __future__ import annotations

from collections.abc import Iterator
from random import Random

from minifuser.loops import bind, reorder, split, vectorise
from minifuser.loops.axes import LANES
from minifuser.loops.nest import Nest
from minifuser_course.counting import traffic_of
from minifuser_course.exercise import Case, Exercise
from minifuser_course.schedule_cases import RECIPES, Limit, counted_case, running_case

PROGRAMS = ("a + b.T", "a * b.T - c", "np.maximum(a, b.T) + c", "(a - b.T) * c", "a + c * b.T")


def tile_schedule(nest: Nest) -> Nest:
    """The same nest, in an order that fetches each cache line once."""
    nest = vectorise(split(nest, "i", 16), "j")
    nest = reorder(nest, "i1", "j1", "i", "j")
    return bind(nest, "i1", "task")


def _limits(nest: Nest) -> Iterator[Limit]:
    traffic, lines = traffic_of(nest), sum(each.size for each in nest.types.values()) // LANES
    yield Limit("cache lines fetched", traffic.fetches, most=lines)
    yield Limit("tasks", nest.tasks, least=2)
    # A tile in local memory is written once and read once, and that is allowed.
    copied = 2 * len(nest.staged) * nest.elements // LANES
    yield Limit("accesses", traffic.accesses, most=lines + copied)


def cases(random: Random) -> Iterator[Case]:
    for text in random.sample(PROGRAMS, 3):
        rows, columns = 16 * random.randint(3, 6), 16 * random.randint(3, 6)
        shapes = {"a": (rows, columns), "b": (columns, rows)}
        shapes |= {"c": (rows, columns)} if "c" in text else {}
        yield counted_case(text, _limits, "cpu", **shapes)
    rows, columns = random.randint(17, 31), random.randint(33, 47)
    yield running_case("tile_schedule", random, "a - b.T", a=(rows, columns), b=(columns, rows))


EXERCISE = Exercise(
    "tile_schedule",
    15,
    "medium",
    __doc__,
    (
        "One line of b holds 16 steps of i. One line of a holds 16 steps of j. Which is the "
        "smallest tile that uses all of each line that it touches?",
        "`vectorise(nest, 'j')` is a split by 16 already. It puts the new axis j1 around j.",
        "Split i too, move both new axes outside both old ones, and bind the outermost to tasks.",
    ),
    tile_schedule,
    cases,
    example="heat_stencil",
    tools=("bind", "reorder", "split", "vectorise", "nest_of", "traffic_of"),
    off_limits=RECIPES,
)
