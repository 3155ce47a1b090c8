"""The last capstone: turn plain attention into FlashAttention.

The nest is `softmax(scores) @ v`, where the scores are `q @ k.mT` with any scale, cap or mask. It
has three passes over the keys r. The axis p is the sum of the scores, and x the columns of v.

    max(nest.kept, key=nest.size)    the queries. Any other kept axis counts heads.
    nest.reductions[0].inputs[0]     the name of the scores, whose maximum the first pass finds
    nest.loads                       each has a .name, such as in_0, and its .dimensions. q is the
                                     one that has both the queries and p.

Your schedule is graded in three ways.

- Values: its kernel agrees with NumPy, at sizes that fill no block.
- Bytes moved, and accesses: at most 25% more than the reference. A failure shows the limit. They
  are counted with 16 or 32 queries, 48 or 64 keys, and heads 16 wide, on the cache of lesson 15.
- Peak memory: with thousands of keys and heads 64 wide, a task holds at most 32 KiB. It has at
  most 64 queries.

>>> def attention(q, k, v):
...     scores = q @ k.T
...     e = np.exp(scores - scores.max(1, keepdims=True))
...     return e / e.sum(1, keepdims=True) @ v
>>> nest = attention_schedule(nest_of(attention, (16, 16), (48, 16), (48, 16)))
>>> traffic_of(nest).fetches < 200  # The four arrays have 128 lines.
True
"""

from __future__ import annotations

from collections.abc import Iterator
from random import Random

from minifuser.loops import bind, bound, cache, divide_last, online, reorder, split, stage
from minifuser.loops.nest import Nest
from minifuser.schedules.cpu_chains import rows_in_lanes
from minifuser_course.counting import peak_bytes, traffic_of
from minifuser_course.exercise import Case, Exercise
from minifuser_course.schedule_cases import RECIPES, Limit, counted_case, running_case

LINE_BYTES = 64
MOST_BYTES = 32 << 10  # The least local memory that OpenCL promises.
SCORES = (
    "q @ k.mT / 4",
    "q @ k.mT * 0.3",
    "5 * np.tanh(q @ k.mT / 20)",
    "np.where(np.arange(q.shape[-2])[:, None] >= np.arange(k.shape[-2]), q @ k.mT / 4, -np.inf)",
)


def attention_schedule(nest: Nest) -> Nest:
    """The same nest, which reads the keys and the values once for each block of queries."""
    query = max(nest.kept, key=nest.size)
    tasks = [*(name for name in nest.kept if name != query), f"{query}1"]
    scores = nest.reductions[0].inputs[0]
    nest = reorder(split(nest, query, 16), *tasks, query)
    for axis in tasks:
        nest = bind(nest, axis, "task")
    nest = bound(bound(nest, "p", nest.size("p")), "x", nest.size("x"))
    inner = [axis.name for axis in nest.axes if axis.name not in (*tasks, query)]
    nest = reorder(bind(nest, query, "lanes"), *inner, query)
    q = next(load.name for load in nest.loads if {query, "p"} <= {*load.dimensions})
    nest = stage(divide_last(nest), q, inside=tasks[-1])
    return cache(online(split(nest, "r", 16), "r1"), scores)


def _attention(scores: str) -> str:
    softmax = "(e := np.exp((s := {}) - s.max(-1, keepdims=True))) / e.sum(-1, keepdims=True)"
    return f"{softmax.format(scores)} @ v"


def _traffic(nest: Nest) -> Iterator[Limit]:
    own, reference = traffic_of(nest), traffic_of(attention_schedule(nest.history[0]))
    yield Limit("bytes moved", own.fetches * LINE_BYTES, reference.fetches * LINE_BYTES * 5 // 4)
    yield Limit("accesses", own.accesses, reference.accesses * 5 // 4)


def _memory(nest: Nest) -> Iterator[Limit]:
    yield Limit("bytes that a task holds", peak_bytes(nest), most=MOST_BYTES)
    yield Limit("tasks", nest.tasks, least=nest.size(*nest.kept) // 64)


def cases(random: Random) -> Iterator[Case]:
    first, second, third = map(_attention, random.sample(SCORES, 3))
    queries, keys = random.choice([(16, 48), (16, 64), (32, 48)])
    yield counted_case(first, _traffic, q=(queries, 16), k=(keys, 16), v=(keys, 16))
    shape = (random.randint(2, 4), 64 * random.randint(40, 64), 64)
    yield counted_case(second, _memory, q=shape, k=shape, v=shape)
    for text, heads in (third, ()), (_attention(SCORES[-1]), (random.randint(2, 3),)):
        queries, keys = random.randint(17, 31), random.randint(33, 47)
        shapes = {"q": (*heads, queries, 24), "k": (*heads, keys, 24), "v": (*heads, keys, 20)}
        yield running_case("attention_schedule", random, text, **shapes)


EXERCISE = Exercise(
    "attention_schedule",
    19,
    "capstone",
    __doc__,
    (
        "Take one step at a time, and print the nest and its traffic after each. First make each "
        "head and each block of 16 queries a task. Then give each lane a query, and move that axis "
        "inside all others, so that one load of a key serves 16 queries.",
        "The lanes read q down its columns, again for every key. Stage q inside the last axis "
        "of tasks. A tile or an accumulator needs a limit on its size: `bound` p and x first.",
        "`divide_last` comes before `online`, and `online` takes the axis r1 from a split of r. "
        "Each pass still computes the scores, until you `cache` them. After `online`, that keeps "
        "only one block.",
    ),
    attention_schedule,
    cases,
    example="attention",
    tools=(
        *("np", "bind", "bound", "cache", "divide_last", "online", "reorder", "split"),
        *("stage", "vectorise", "nest_of", "traffic_of"),
    ),
    off_limits=(*RECIPES, rows_in_lanes),
)
