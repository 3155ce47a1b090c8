"""Generated functions with loops, branches, early exits and side effects, against plain Python."""

import linecache
import os
import random
import traceback

import numpy as np
import pytest

import minifuser as mf
from compare import assert_same, counting, fallbacks_allowed, sharing
from minifuser.frontend import storage
from minifuser.runtime import specializer

PROGRAMS = int(os.environ.get("FUZZ_PROGRAMS", 60))
SEED = int(os.environ.get("FUZZ_SEED", 0))

ARRAYS = "abcd"  # The last two start with no value, and may be read too early.
VALUES = (
    *("{x} + {y}", "{x} + {y}", "{x} - {y}[::-1]", "{x}", "{x}[::-1]", "{x}.copy()", "{x} + n"),
    *("{x} + {y}[i % 4]", "helper({x}, log) + {y}", "{x} + {y} - helper({y}, log)", "inner({x})"),
    *("{x} + draw(log)", "({x} if {y}[0, 0] > 0 else {y} + {x})", "sum(k + {x} for k in (n, i))"),
)
SIMPLE = (
    *(
        "{x} = {value}",
        "{x} = {value}",
        "{x} = {value}",
        "{x} += {value}",
        "{x}, {y} = {y}, {value}",
    ),
    *("{x}[i % 4] = ({value})[1]", "{x}[1:, n % 4] += 1", "log.append(int(({value}).sum()))"),
    *("n += 1", "n = int({x}[0, 1]) % 5", "{x}[0] += {y}[n]", "box['last'] = {value}"),
)
TESTS = ("{x}.sum() % 3 == 0", "i % 2", "n > 2 and ({x} + {y}).max() > 0", "not ({x} < {y}).any()")
HELPERS = """
def helper(x, log):
    for _ in range(2):
        x[0] += 1
        if x.sum() % 2:
            log.append("odd")
            break
    return x + x

def draw(log):
    log.append("draw")
    return len(log)
"""


def statements(choose, depth, in_loop):
    def fill(text):
        names = {name: choose.choice("aabbcd") for name in "xy"}
        return text.format(
            **names, value="" if "{value}" not in text else fill(choose.choice(VALUES))
        )

    def block(header, is_loop=in_loop):
        return [header, *(f"    {line}" for line in statements(choose, depth + 1, is_loop))]

    lines = []
    for _ in range(choose.randint(1, 4) + 3 * (depth == 0)):
        kind, test = choose.random() if depth < 3 else 1, fill(choose.choice(TESTS))
        if kind < 0.12:
            lines += block(f"for i in range({choose.choice([0, 2, 6])}):", True)
            lines += block("else:") * (choose.random() < 0.2)
        elif kind < 0.16:
            lines += block(f"while ({test}) and draw(log) < 40:", True)
        elif kind < 0.26:
            lines += block(f"if {test}:") + block("else:") * (choose.random() < 0.5)
        elif kind < 0.31:
            lines += block("try:") + block(
                choose.choice(["except (IndexError, NameError):", "finally:"])
            )
        elif kind < 0.38:
            exits = [fill("return {value}"), *["break", "continue"] * 2 * in_loop]
            lines += [f"if {test}:", f"    {choose.choice(exits)}"]
        else:
            lines.append(fill(choose.choice(SIMPLE)))
    return lines


def generated(seed):
    choose = random.Random(seed)
    body = ["n = i = 1", "inner = lambda x: x + " + choose.choice(["1", "b", "n"])]
    body += ["c = a + b", "d = b - a"][: choose.choice([1, 2, 2, 2, 2])]
    body += [*statements(choose, 0, False), "d = c = d + c", "return a, c, n"]
    text = "\n    ".join([f"{HELPERS}\ndef function(a, b, log, box):", *body]) + "\n"
    file, namespace = f"<generated {seed}>", {"__name__": "generated", "__file__": "generated.py"}
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    exec(compile(text, file, "exec"), namespace)
    return namespace["function"], text


def outcome(function, seed):
    a, b = (x.copy() for x in np.random.default_rng(seed).integers(-9, 9, (2, 4, 4)))
    args = (a, b, [], {})
    try:
        return function(*args), args
    except IndexError as error:
        return traceback.extract_tb(error.__traceback__)[-1].lineno, args
    except NameError as error:  # Python 3.11 itself may blame the line before.
        return type(error), args


@pytest.mark.kernel
def test_a_split_function_does_what_python_does(monkeypatch):
    monkeypatch.setattr(specializer, "loss", lambda *_: None)  # However small, a region runs.
    monkeypatch.setattr(storage, "LARGE_ARRAY", 0)
    monkeypatch.setattr(storage, "SMALL_SHARE", 4)
    monkeypatch.setattr(specializer, "BUDGET", 80)
    monkeypatch.setattr(specializer, "REGION_BUDGET", 40)
    with_kernels = 0
    for seed in range(SEED * PROGRAMS, (SEED + 1) * PROGRAMS):
        function, text = generated(seed)
        # With one kernel for each op there are few to build. The other fuzzers try the fuser.
        jitted = mf.jit(function, options=mf.Options(skip=["fuse"] * (seed % 10 > 0)))
        with counting() as grown, fallbacks_allowed():
            for data in range(3):
                got, expected = outcome(jitted, data), outcome(function, data)
                try:
                    assert_same(got, expected)
                    assert sharing(got) == sharing(expected)
                except AssertionError as error:
                    error.add_note(f"Seed {seed}, data {data}:\n{text}")
                    raise
        with_kernels += grown.launches > 0
    assert with_kernels > 0.8 * PROGRAMS
