"""Write large ops in small ones, as Inductor and tinygrad do.

Return the graph with no `sub`, `neg`, `abs`, `maximum`, `minimum` or `sigmoid` of floats. In their
place use only `add`, `mul`, `div`, `exp`, `less`, `not_equal` and `where`. The results must stay
the same, also for NaN and the infinities. A zero's sign and a sigmoid's last bits may change.

`rewritten(graph, rule)` calls `rule(op, kind, *operands)` for each elementwise op on floats. Return
the value to use, or None to keep the node. `op("mul", x, 2)` adds a node and returns its value.
What you add is not rewritten again.

Your pass runs just before fusion. It takes the place of `split_concatenations`, which a program
without a concatenation does not need.

>>> graph = mf.parse('''graph(%x : f32[3]):
...   %y : f32[3] = neg(%x)
...   return (%y)''')
>>> [str(node.kind) for node in decomposed(graph).nodes]
['Constant', 'mul']
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from random import Random

import numpy as np

import minifuser as mf
from minifuser.ir import Graph, Value
from minifuser.ir.types import Array
from minifuser.ops.interpreter import run_graph
from minifuser_course.cases import function_of, numbers
from minifuser_course.exercise import Case, Exercise, Solution, Wrong
from minifuser_course.schedule_cases import running_case
from minifuser_course.tools import rewritten

SMALL_OPS = {"Constant", "add", "mul", "div", "exp", "less", "not_equal", "where"}
UNARY = ("-({})", "abs({})", "mf.sigmoid({})")
BINARY = ("({} - {})", "np.maximum({}, {})", "np.minimum({}, {})", "({} * {})")
SPECIAL = np.array([0, 2, -3, 200, -200, np.inf, -np.inf, np.nan], np.float32)


def decomposed(graph: Graph) -> Graph:
    """The same computation, in fewer kinds of op."""

    def rule(op: Callable[..., Value], kind: str, *operands: Value) -> Value | None:
        match kind, operands:
            case "neg", [x]:
                return op("mul", x, -1)
            case "sub", [x, y]:
                return op("add", x, op("mul", y, -1))
            case "abs", [x]:
                return op("where", op("less", x, 0), op("mul", x, -1), x)
            case "sigmoid", [x]:
                return op("div", 1, op("add", 1, op("exp", op("mul", x, -1))))
            case "maximum" | "minimum", [x, y]:
                takes_y = op("less", x, y) if kind == "maximum" else op("less", y, x)
                return op("where", op("not_equal", y, y), y, op("where", takes_y, y, x))
        return None

    return rewritten(graph, rule)


def _drawn(random: Random, ops: int) -> str:
    if not ops:
        return random.choice("xy")
    if random.random() < 0.4:
        return random.choice(UNARY).format(_drawn(random, ops - 1))
    return random.choice(BINARY).format(*random.sample([_drawn(random, ops - 1), "y"], 2))


def _check(text: str, x: Array, y: Array, solution: Solution) -> None:
    graph = mf.explain(function_of(text, "x", "y"), x, y).steps[0].graph
    if not isinstance(got := solution(graph), Graph):
        raise Wrong("a Graph", repr(got))
    if left := {str(node.kind) for node in got.nodes} - SMALL_OPS:
        raise Wrong("only the small ops", f"{', '.join(sorted(left))}, in\n{got}")
    (old,), (new,) = run_graph(graph, [x, y]), run_graph(got, [x, y])
    for at in np.flatnonzero(~np.isclose(new, old, rtol=1e-5, atol=1e-6, equal_nan=True)):
        raise Wrong(f"{old[at]}, for x = {x[at]} and y = {y[at]}", f"{new[at]}, from\n{got}")


def cases(random: Random) -> Iterator[Case]:
    plain = numbers(random, (2, random.randint(3, 30)))
    x, y = np.hstack([plain, [np.repeat(SPECIAL, len(SPECIAL)), np.tile(SPECIAL, len(SPECIAL))]])
    texts = [each.format("x", "y") for each in (*UNARY, *BINARY)]
    for text in texts + [_drawn(random, ops) for ops in [2, 3, 4] * 5]:
        yield Case(f"the graph of `{text}`", partial(_check, text, x, y))
    shape = (random.randint(2, 9), random.randint(10, 40))
    text = "np.maximum(x - y, abs(y)).sum(1)"
    yield running_case("split_concatenations", random, text, x=shape, y=shape)


EXERCISE = Exercise(
    "decompose",
    20,
    "medium",
    __doc__,
    (
        "Define `rule` inside your function, and pass it to `rewritten`. Start with neg.",
        "`sub` cannot use `neg`, since what you add is not rewritten again.",
        "Every comparison with NaN is false, so `where(x < y, y, x)` loses a NaN in y. Only NaN is "
        "not equal to itself.",
    ),
    decomposed,
    cases,
    tools=("mf", "rewritten"),
    replaces="split_concatenations",
    example="softmax",
)
