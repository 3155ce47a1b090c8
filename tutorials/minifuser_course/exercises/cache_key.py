"""Make the key under which a call's plan is cached, from the arrays among its arguments.

Equal keys share a plan, so the key must hold all that a plan relies on: what tells its kernels how
to read each array. Anything more, and calls that could share a plan would each compile their own.
The key must be hashable, and must not keep the arrays alive.

>>> x = np.ones((3, 3), np.float32)
>>> cache_key([x]) == cache_key([x + 1])
True
>>> cache_key([x]) == cache_key([x[:2]])
False
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from functools import partial
from itertools import product
from random import Random

import numpy as np

import minifuser as mf
from minifuser.ir.types import Array, TensorType
from minifuser.runtime.specs import CompleteArgumentSpec, cache_key
from minifuser_course.cases import (
    function_of,
    numbers,
)
from minifuser_course.exercise import Case, Exercise, Solution, Wrong

_ARRAYS = [
    *("x", "x + 1", "x.T", "x.T.copy()", "x[:2]", "x[1:]", "x[:, :2]", "x[:, :2].copy()"),
    *("x[::-1]", "x.view('i4')", "x.astype('f2')", "x[0]", "x[:, 0]", "x[0, 0, ...]"),
    *("x[0, ::2]", "x[::2, 0]", "x.view('f2')[:, ::2]"),
]


def _check_pair(one: str, other: str, x: Array, solution: Solution) -> None:
    calls = [function_of(text, "x")(x) for text in (one, other)]
    expected = len({cache_key(arrays) for arrays in calls})
    keys = [solution(arrays) for arrays in calls]
    if len(set(keys)) != expected:
        raise Wrong("equal keys" if expected == 1 else "different keys", f"{keys[0]}\n{keys[1]}")


def _check_lets_go(solution: Solution) -> None:
    array = np.ones(3, np.float32)
    watch, key = weakref.ref(array), solution([array])
    del array
    if watch() is not None:
        raise Wrong("the array is freed", f"the key {key} keeps it alive")


def _check_in_use(x: Array, solution: Solution) -> None:
    jitted = mf.jit(lambda x: x * 2, options=mf.Options(replace={"cache_key": solution}))
    plans = {mf.explain(jitted, each) for each in (x, x + 1, x.T, x[:2], x.T + 1)}
    if len(plans) != 3:
        raise Wrong("3 plans", f"{len(plans)} plans")


def cases(random: Random) -> Iterator[Case]:
    x, size = numbers(random, (3, 3)), random.randint(10, 500)
    pairs = [(f"[{a}]", f"[{b}]") for a, b in product(_ARRAYS, repeat=2)]
    pairs += [("[x, x[0]]", other) for other in ("[x[0], x]", "[x, x[:, 0]]", "[x]", "[-x, -x[1]]")]
    for array in (x, np.zeros((size, size), np.float32)):
        for one, other in pairs if array is x else random.sample(pairs, 40):
            shown = f"cache_key({one}) and cache_key({other}), with x: {TensorType.of(array)}"
            yield Case(shown, partial(_check_pair, one, other, array), array is not x)
    yield Case("an array that is then deleted", _check_lets_go, is_whole_program=True)
    shown = "a jitted function, called with x, x + 1, x.T, x[:2] and x.T + 1"
    yield Case(shown, partial(_check_in_use, x), is_whole_program=True)


EXERCISE = Exercise(
    "cache_key",
    10,
    "easy",
    __doc__,
    (
        "What does a kernel need to know to find element [i, j], and to make sense of its bytes?",
        "A square array and its transpose have the same shape.",
        "A tuple, with three attributes of each array, in the arrays' order.",
    ),
    cache_key,
    cases,
    tools=("np",),
    off_limits=(CompleteArgumentSpec.__init__,),
)
