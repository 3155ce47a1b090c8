"""A Hypothesis strategy for small NumPy programs, with their inputs.

A program is Python source, so a failure can be pasted into a test. Each line is run in NumPy as it
is drawn, and dropped if NumPy rejects it. All ops but the last are exact, so that one wrong bit
anywhere shows in the results.
"""

import math
import re
import warnings
from dataclasses import dataclass
from random import Random

import numpy as np
from hypothesis import strategies as st

import minifuser as mf

PRELUDE = '''
def make(dtype, shape, seed, order, steps):
    """Numbers with a share of special ones, stored in this axis order with these steps."""
    random = np.random.default_rng(seed)
    stored = [shape[axis] * abs(steps[axis]) for axis in order]
    data = np.asarray(random.integers(-40, 40, stored) / 4)
    if np.dtype(dtype).kind == "f":
        specials = [np.nan, np.inf, -np.inf, -0.0, 0.0, 0.1, np.finfo(dtype).smallest_subnormal]
    elif np.dtype(dtype).kind == "b":
        data, specials = np.asarray(data > 0), [True]
    else:
        data, specials = data.astype(int), [np.iinfo(dtype).min, np.iinfo(dtype).max, 0]
    data = data.astype(dtype)
    unusual = random.random(stored) < 0.15 * (seed % 2)
    data[unusual] = random.choice(np.array(specials, dtype), np.count_nonzero(unusual))
    return data.transpose(np.argsort(order))[(*(slice(None, None, s) for s in steps), ...)]

def whole(x):
    """Small whole numbers, which add up to the same in any order."""
    return np.clip(np.rint(x), -3, 3) if x.dtype.kind == "f" else x
'''

DTYPES = "f4 f4 f4 f8 f2 i4 i8 i1 i2 u1 u2 u4 u8 ?".split()  # noqa: SIM905
SIZES = (0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 6, 8, 16, 17, 35)
WIDE_SIZES = (1, 2, 3, 3, 7, 16, 17, 20, 32, 35, 70, 131)  # Most fill a vector.
MOST_ELEMENTS = 60_000

# Where a zero that ties may have either sign, `+ 0` settles it.
ELEMENTWISE = [
    *(f"{{a}} {operator} {{b}}" for operator in "+ + - * * / // % < >= == & | ^ << >>".split()),  # noqa: SIM905
    *(f"{{a}} {operator} {{number}}" for operator in ("+", "-", "*", "/", ">")),
    *("{number} - {a}", "-{a}", "abs({a})", "~{a}", "{a} ** 2", "{a} * scale", "{a}.copy()"),
    *("np.sqrt({a})", "np.floor({a})", "np.sign({a})", "np.isnan({a})", "mf.relu({a}) + 0"),
    *("np.maximum({a}, {b}) + 0", "np.clip({a}, {b}, {c}) + 0", "np.where({a} > 0, {b}, {c})"),
    *("{a}.astype('{float}')", "({a} > 0).astype('{dtype}')", "np.zeros_like({a}) + {b}"),
    *("{a} + np.arange({a}.shape[-1])", "np.full({a}.shape, {number})"),
]
VIEWS = [
    *("{a}.T", "{a}[{key}]", "{a}[{key}]", "np.swapaxes({a}, {axis}, -1)", "np.flip({a}, {axis})"),
    *("{a}.reshape(-1)", "{a}.reshape({a}.shape[::-1])", "{a}.reshape(2, -1)", "{a}.squeeze()"),
    *("np.expand_dims({a}, {axis})", "np.broadcast_to({a}, (2, *{a}.shape))"),
    *("np.array_split({a}, 2, {axis})[{zero_or_one}]", "np.diff({a}, axis={axis})"),
]
JOINS = [
    *("np.concatenate([{a}, {b}], {axis})", "np.concatenate([{a}, {a} * {a}, {a}], {axis})"),
    *("np.stack([{a}, {b}], {axis})", "np.roll({a}, 2, {axis})", "np.pad({a}, (1, 2))"),
    *("np.roll({a}, 1, {axis}) + {b}", "np.roll({a}, 1, 0) * np.roll({b}, -1, -1)"),
]
REDUCTIONS = [
    *("whole({a}).sum({over})", "whole({a}).sum({over})", "np.sign({a}).prod({over})"),
    *("{a}.max({over}) + 0", "{a}.min({over}) + 0", "{a}.any({over})", "{a}.all({over})"),
    *("{a}.argmax({axis})", "{a}.argmin()", "np.count_nonzero({a}, {over})"),
    *("{a} - ({a}.max({axis}, keepdims=True) + 0)", "{a} * whole({a}).sum(0)"),
]
PRODUCTS = [
    *(
        "whole({a}) @ whole({b}) + 0",
        "whole({a}) @ np.matrix_transpose(whole({b})) + 0",
        "whole({a}).T @ whole({b}) + 0",
    ),
    *(  # For these two, NumPy may find that a single 0 times NaN is 0: see docs/numpy.md.
        "np.tensordot(whole(np.nan_to_num({a})), whole(np.nan_to_num({b})), ({axis}, {axis})) + 0",
        "np.inner(whole(np.nan_to_num({a})), whole(np.nan_to_num({b}))) + 0",
    ),
    "np.einsum('...i,...i->...', whole({a}), whole({b})) + 0",
]
LOOK_UPS_AND_SCANS = [
    *("{a}[[0, -1]]", "{a}[..., ({b} > 0) * -1]", "np.take({a}, ({b} > 1) * 1, {axis})"),
    *("np.take_along_axis({a}, np.expand_dims({a}.argmax({axis}), {axis}), {axis})",),
    *("np.cumsum({a}, {axis})", "np.cumprod({a}, {axis})", "{a}.cumsum({axis}) * {b}"),
]
LIBRARY_CALLS = ["np.sort({a} + 0, {axis})", "np.repeat({a}, 2, {axis})"]
UPDATES = [
    *(
        "{a} += {b}",
        "{a} *= {number}",
        "{a}[{key}] = {number}",
        "{a}[{key}] = np.nan_to_num(abs(whole({b})))[{key}]",
    ),
    *("{a}[{key}] -= 1", "{a}[{a} > 1] = 0", "{a}[{a} < 1] *= 2", "np.add({b}, {c}, out={a})"),
]
ENDINGS = ["np.tanh({a})", "np.exp({a})", "mf.sigmoid({a})", "{a}.mean({over})", "{a}.var({over})"]
FAMILIES = [*[ELEMENTWISE] * 4, *[VIEWS, REDUCTIONS, UPDATES] * 2, JOINS, PRODUCTS, LIBRARY_CALLS]
FAMILIES += [LOOK_UPS_AND_SCANS]
INDICES = [":", ":", "1:", ":-1", "::2", "::-1", "1:3", "-2::-3", "0", "-1"]


@dataclass(frozen=True)
class Program:
    source: str
    is_exact: bool

    def __repr__(self):
        return f"\n{self.source}"

    def load(self):
        """The function, and fresh arguments for it."""
        namespace = _namespace()
        exec(compile(self.source, "<random program>", "exec"), namespace)
        return namespace["program"], namespace["arguments"]


def _namespace():
    namespace = {"np": np, "mf": mf, "__name__": "random_program"}
    exec(compile(PRELUDE, "<prelude>", "exec"), namespace)
    return namespace


def programs(sizes=SIZES):
    """Each line has a seed of its own, so Hypothesis shrinks a failure by dropping lines.

    Left to choose each op and size itself, it favours programs too plain to fuse wrongly.
    """
    seeds = st.integers(0, 2**32)
    line_seeds = st.lists(seeds, min_size=4, max_size=20, unique=True)
    return st.builds(_program, seeds, line_seeds, st.just(sizes))


def _program(seed, line_seeds, sizes):
    random = Random(seed + line_seeds[0])
    shape = random.choices(sizes, k=random.choice([0, 1, 2, 2, 2, 3, 3, 4]))
    while math.prod(filter(None, shape)) > MOST_ELEMENTS:
        shape.pop()
    dtypes = random.choices(DTYPES, k=2)
    inputs = {f"x{n}": _input(random, shape, dtypes, n > 0) for n in range(random.randint(1, 3))}
    inputs["scale"] = random.choice(["0.5", "3", "np.float32(1.5)"])
    is_exact = random.random() < 0.8

    lines = [f"{name} = {text}" for name, text in inputs.items()]
    values = _run(lines)
    for number, line_seed in enumerate(line_seeds, 1):
        chooser = Random(line_seed)
        family = chooser.choice(FAMILIES) if is_exact or number < len(line_seeds) else ENDINGS
        line = fill(chooser, chooser.choice(family), values)
        line = line if family is UPDATES else f"v{number} = {line}"
        if (after := _run([*lines, line])) is not None:
            lines, values = [*lines, line], after

    body = "".join(f"    {line}\n" for line in lines[len(inputs) :])
    unused = [name for name in values if len(re.findall(rf"\b{name}\b", body)) == 1]
    results = [*unused, random.choice(list(values))]
    source = f"def program({', '.join(inputs)}):\n{body}    return {', '.join(results)}\n"
    return Program(f"{source}arguments = {', '.join(inputs.values())}\n", is_exact)


def _input(random, shape, dtypes, may_broadcast):
    if may_broadcast and random.random() < 0.4:
        shape = [random.choice([size, 1]) for size in shape[random.randint(0, 1) :]]
    order, steps = list(range(len(shape))), [1] * len(shape)
    if random.random() < 0.5:
        random.shuffle(order)
        steps = random.choices([1, 1, 1, -1, 2], k=len(shape))
    return f"make({random.choice(dtypes)!r}, {shape}, {random.randrange(10)}, {order}, {steps})"


def fill(random, template, values):
    a, b, c = random.choices([*values, *list(values)[-2:] * 3], k=3)
    rank = values[a].ndim
    axis = random.randrange(max(rank, 1))
    axes = random.choice([None, axis, axis, (*random.sample(range(rank), rank // 2 + rank % 2),)])
    return template.format(
        a=a,
        b=b,
        c=c,
        number=random.choice(["0", "1", "2", "(-3)", "0.0", "(-0.0)", "1.0", "0.1", "True"]),
        float=random.choice(["f4", "f8", "f2"]),
        dtype=random.choice(DTYPES),
        axis=axis,
        zero_or_one=random.randrange(2),
        key=", ".join([*random.choices(INDICES, k=random.randint(min(rank, 1), rank)), "..."]),
        over=f"axis={axes}, keepdims={random.random() < 0.5}",
    )


def _run(lines):
    """The program's arrays after these lines, or None if NumPy rejects them or one is too large."""
    namespace = _namespace()
    try:
        with warnings.catch_warnings(action="ignore"):
            exec("\n".join(lines), namespace)
    except (ValueError, TypeError, IndexError, OverflowError):
        return None
    values = {name: item for name, item in namespace.items() if name[0] in "xv"}
    is_small = all(math.prod(np.shape(item)) <= MOST_ELEMENTS for item in values.values())
    return values if is_small else None
