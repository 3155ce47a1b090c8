"""Random chains of products, with work before, between and after them, and masked softmaxes.

Sizes are drawn from a few, so that unrelated axes are often of one length. A program is Python
source. Until a softmax comes, its numbers are small and whole, so they add up in any order.
"""

from random import Random

import numpy as np

from random_programs import Program

PRELUDE = """
def numbers(shape, seed, order, step, special=None):
    random = np.random.default_rng(seed)
    stored = [shape[axis] * (abs(step) if axis == order[0] else 1) for axis in order]
    data = random.integers(-2, 3, stored).astype(DTYPE)[::step].transpose(np.argsort(order))
    if special and data.size:
        data[tuple(random.integers(0, shape))] = float(special)
    return data

def small(x):
    return np.clip(x, -2, 2)

def softmax(x, axis=-1):
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)

def log_sum_exp(x):
    top = x.max(-1, keepdims=True)
    return np.log(np.exp(x - top).sum(-1, keepdims=True)) + top

def causal(x, lag):
    return np.arange(x.shape[-2])[:, None] + lag >= np.arange(x.shape[-1])
"""

# `h` is the latest value, `[m, n]` after any batch axes. Each other `{...}` makes a new argument.
PRODUCTS = [
    *["small({h}) @ {nk}"] * 4,
    *("small({h}) @ ({nk} * 2 - 1)", "small({h}) @ abs({kn}).mT", "{km} @ small({h})"),
    *("small({h}) @ {nk} + {mj} @ {jk}", "(small({h}) @ {nk}) * (small({h}) @ {nk})"),
    *("small({h}) @ small({old}).mT", "small({h}).mT @ small({h})", "small({h}) @ small({old})"),
    *("(small({h}) @ {n})[..., None]", "({m} @ small({h}))[..., None, :]"),
    "np.einsum('...mn,...nk->...km', small({h}), {nk})",
    "np.einsum('...mn,...mn->...m', small({h}), {mn})[..., None]",
    "np.einsum('...mn,nkj->...mkj', small({h}), {nkj}).sum(-1)",
    # With an infinity, NumPy's own answer would depend on the layout: see docs/numpy.md.
    "np.einsum('...mn,...kj->...mk', small({h}), small({kj}))",
]
OTHERS = [
    *("{h} + {n}", "{h} * {m1}", "{h} - {mn}", "{h} + {old}", "np.maximum({h}, 0)", "{h} * 2"),
    *("{h} - {h}.max(-1, keepdims=True)", "{h} - {h}.sum(-1, keepdims=True)", "{h}.mT"),
    *("{h} + {h}.min(-2, keepdims=True)", "np.where(causal({h}, 0), {h}, 0)", "{h}[..., ::2]"),
    "np.split({h}, 2, -1)[0] * np.split({h}, 2, -1)[1]",
]
ENDINGS = ["{h}"] * 5 + ["{h}.sum(-1)", "{h}.sum()", "{h}.max(-2)", "{h}.min(-1)", "{h}.mT.copy()"]
SCORES = [
    *("{h} / 4", "{h} * 0.5 + {mn}", "np.tanh({h} / 8) * 8", "{h} * 9", "{h} / np.sqrt(9)"),
    *["np.where(causal({h}, {lag}), {h} / 2, {filler})"] * 3,
    *(
        "np.where(~causal({h}, {lag}), {filler}, {h}) / 2 + {n}",
        "np.where({mn} > 1, {h}, {filler})",
    ),
    "{h} + np.where(causal({h}, {lag}), 0, {filler}).astype(DTYPE)",
    "np.where(causal({h}, {lag})[::-1, ::-1], {h}, {filler})",
]
SOFTMAXES = [
    *["softmax({h}) @ {nk}"] * 5,
    *("softmax({h}) @ ({nk} + 1) + {mk}", "softmax({h}) * ({mn} > 0) / 0.5 @ {nk}", "softmax({h})"),
    *("log_sum_exp({h})", "(softmax({h}) * {mn}).sum(-1)", "softmax({h}, -2) @ {nk}"),
    *("softmax({h}) @ {nk} - softmax({h}) @ {nk}", "softmax({h}) @ {nk}, log_sum_exp({h})"),
    *("softmax({h}) @ {nk}, softmax({h})", "softmax({h}) @ {nk}, softmax({h}) @ {nj}"),
    *("softmax({h}) ** 2 @ {nk}", "softmax({h}) @ {n}", "softmax({h}) @ {nk} + {mj} @ {jk}"),
]


class _Arguments(dict):
    """Fills a template's holes, and makes an argument for each that names sizes."""

    def __init__(self, random, sizes, batch, specials):
        self.random, self.sizes, self.batch, self.specials = random, sizes, batch, specials
        self.texts = []

    def __missing__(self, letters):
        random = self.random
        batch = [random.choice([size, size, 1]) for size in self.batch[random.randrange(2) :]]
        shape = batch * (len(letters) == 2) + [self.sizes[letter] for letter in letters]
        order = random.sample(range(len(shape)), len(shape))
        order = order if random.random() < 0.4 else sorted(order)
        special = random.choice(self.specials)
        step = random.choice([1, 1, 1, 1, -1, 2])
        self.texts.append(f"numbers({shape}, {len(self.texts)}, {order}, {step}, {special!r})")
        return f"a{len(self.texts) - 1}"


def program_with_products(seed, sizes):
    random = Random(seed)
    is_exact, pool = random.random() < 0.55, random.choices(sizes, k=3)
    dtype = random.choice(["f4", "f4", "f8", *["i4", "i8", "u1"] * is_exact])
    specials = [None] * 9 + ["nan", "inf", "-inf"] * (dtype[0] == "f" and random.random() < 0.3)
    batch = random.choice([[], [], [2], [3], [2, 2]])
    arguments = _Arguments(random, dict(zip("mn1", [*pool[:2], 1], strict=True)), batch, specials)
    lines = [f"h0 = {arguments['mn']}"]
    families = random.choices([PRODUCTS, OTHERS], k=random.randrange(5 if is_exact else 2))
    families.insert(random.randrange(len(families) + 1), PRODUCTS)
    for family in [*families, *([ENDINGS] if is_exact else [SCORES, SOFTMAXES])]:
        for _ in range(20):
            last = len(lines) - 1
            shape = _run(dtype, arguments.texts, lines)[f"h{last}"].shape
            arguments.sizes |= dict(
                zip("mnkj", [*shape[-2:], *random.choices(pool, k=2)], strict=True)
            )
            arguments.update(h=f"h{last}", old=f"h{random.randint(0, last)}")
            arguments.update(
                lag=random.choice([0, 0, -2, 5]), filler=random.choice(["-np.inf", -1e9])
            )
            before = list(arguments.texts)
            line = f"h{last + 1} = {random.choice(family).format_map(arguments)}"
            if _run(dtype, arguments.texts, [*lines, line]):
                lines.append(line)
                break
            arguments.texts = before
    results = {
        f"h{len(lines) - 1}",
        *[f"h{random.randrange(len(lines))}"] * (random.random() < 0.2),
    }
    names = ", ".join(f"a{number}" for number in range(len(arguments.texts)))
    body = "".join(f"    {line}\n" for line in lines)
    return Program(
        f"DTYPE = {dtype!r}\n{PRELUDE}\ndef program({names}):\n{body}"
        f"    return {', '.join(sorted(results))}\narguments = [{', '.join(arguments.texts)}]\n",
        is_exact,
    )


def _run(dtype, arguments, lines):
    """The values after these lines, or None if NumPy rejects them."""
    namespace = {"np": np, "DTYPE": dtype}
    given = [f"a{number} = {text}" for number, text in enumerate(arguments)]
    try:
        with np.errstate(all="ignore"):
            exec("\n".join([PRELUDE, *given, *lines]), namespace)
    except (ValueError, OverflowError):
        return None
    return namespace
