"""The capstone: a better fusion policy than the compiler's own.

One merge can rule out another, so the order in which the fuser tries them decides what gets stored.
You get every `Pair`, in the order of the program. Return tiers, which are lists of pairs. The fuser
goes through a tier until none of its pairs can merge, and only then turns to the next. A pair that
you leave out is never tried. The fuser checks each merge, so a policy can be slow, but never wrong.

    pair.one, pair.other    two nodes, each with .kind, .inputs and .output
    pair.value              what `other` reads from `one`; or what both read
    pair.are_siblings       whether both read it, which makes it a horizontal fusion

    pairs_of(function, *shapes)        the pairs of a program, to experiment with
    can_merge(pairs, earlier, pair)    whether `pair` can merge after the pairs in `earlier`
    cost(pairs, tiers)                 the bytes moved, with each kernel counted as 250 kB more

Here is a sum along the rows, a product, and a sum down the columns. One kernel cannot do both sums,
so the product joins whichever is tried first.

>>> shape = (300, 500)
>>> pairs = pairs_of(lambda x, y: (y * x.sum(1)[:, None]).sum(0), shape, shape)
>>> [f"{pair.one.kind} -> {pair.other.kind}: {pair.value.type.nbytes} bytes" for pair in pairs]
['sum -> mul: 1200 bytes', 'mul -> sum: 600000 bytes']
>>> small, large = pairs
>>> can_merge(pairs, [], large), can_merge(pairs, [small], large)
(True, False)

The value of the pair that loses is written and read again. So the small one should lose.

>>> cost(pairs, [[small, large]]), cost(pairs, [[large, small]])
(2902000, 1704400)
>>> cost(pairs, better_order(pairs))
1704400

A longer chain can be cut in several places. Here it is best to store the mask, of one byte for each
element: the kernel that makes it loads x and y anyway, and the other then needs neither.

>>> def masked(x, y, z):
...     return np.where(x + y > (x * y).max(1)[:, None], z, 0).sum(0)
>>> pairs = pairs_of(masked, shape, shape, shape)
>>> cost(pairs, [pairs]), cost(pairs, better_order(pairs))
(3502000, 2602000)

But to try the largest values first is not always best. Here it costs a third kernel.

>>> pairs = pairs_of(lambda x, y: ((x - x.max(0)) * (y - y.max(0))).sum(1), shape, shape)
>>> largest_first = sorted(pairs, key=lambda pair: -pair.value.type.nbytes)
>>> cost(pairs, [largest_first]), cost(pairs, better_order(pairs))
(3159200, 2901200)

Your score is the cost of twelve programs, which `minifuser course check . fusion_policy` lists.
Your instructor's seed draws others of the same kinds. Going 70% of the way from the compiler's
score to the reference's earns all the points, and less earns them in proportion.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from random import Random

import numpy as np

import minifuser as mf
from minifuser.compile import run_passes
from minifuser.ir import Graph, Node, Value
from minifuser.ir.types import Shape
from minifuser.parts import replaced
from minifuser.passes.fuse import Pair, order_merges
from minifuser.passes.options import Target
from minifuser_course.cases import function_of, program_case
from minifuser_course.exercise import Case, Exercise, Score, Solution
from minifuser_course.merging import BYTES_PER_KERNEL, can_merge, cost

# A greedy order alone goes about 80% of the way, whatever the seed, and that is a right answer.
PASS_SHARE = 0.7
ELEMENTS = 150_000  # Of each array, roughly, so that a kernel weighs the same under every seed.
# The kinds of program. `?` is an operator, and `f` is a function or nothing. `.a()` reduces one
# axis, and `.b()` the other. `.A()` and `.B()` do the same, and the result broadcasts back.
PATTERNS = (
    "(f(x * x), f(x ? y), y - 1)",
    "(x.a(), f(x * x).a(), f(x + 1).a())",
    "f(f(y ? x.A()) * 2).b()",
    "(f(f(y / abs(x).B()) + 1).a(), y.a())",
    "(f(x / x.A()) ? y.B(), (y * y).b())",
    "f(f(x ? x.B()) ? f(y ? y.B())).a()",
    "(f(x + 1) > x.A()).astype('f4').b()",
    "np.where(f(x + y) > f(x * y).A(), z, 0).b()",
    "np.where((x > x.A()) & (y > y.A()), z, f(-z)).b()",
    "f((f(x * y * z) > f(x + y + z).A()) * np.float32(2)).b()",
    "f(np.rint(f(x / f(x + y).A()) * 99 - y).astype('i1') ? z).b()",
    "f(f(x ? x.A()) * f(y ? y.A()) * f(z ? z.A())).b()",
)


def better_order(pairs: list[Pair]) -> list[list[Pair]]:
    """The pairs to try, in tiers."""
    group_of = {node: frozenset([node]) for pair in pairs for node in (pair.one, pair.other)}
    order: list[Pair] = []
    while True:  # Play the merges through, each time joining the groups that share the most.
        shared: dict[frozenset[frozenset[Node]], dict[Value, Pair]] = defaultdict(dict)
        for pair in pairs:
            if can_merge(pairs, order, pair):
                groups = frozenset((group_of[pair.one], group_of[pair.other]))
                shared[groups].setdefault(pair.value, pair)
        if not shared:
            break
        best = max(shared, key=lambda groups: sum(map(_bytes_saved, shared[groups].values())))
        order += shared[best].values()
        merged = frozenset().union(*best)
        group_of |= dict.fromkeys(merged, merged)
    # Greed can take a large saving now that costs a kernel later. Then the plain order is better.
    plain = [[pair for pair in pairs if not pair.are_siblings], pairs]
    return min([order, pairs], plain, key=lambda tiers: cost(pairs, tiers))


def _bytes_saved(pair: Pair) -> int:
    return pair.value.type.nbytes * (1 if pair.are_siblings else 2)


def _drawn(random: Random, pattern: str) -> str:
    axes = dict(zip("ab", random.sample([0, 1], 2), strict=True))

    def reduction(found: re.Match[str]) -> str:
        axis = axes[found[1].lower()]
        new_axis = "[:, None]" if axis and found[1].isupper() else ""
        return f".{random.choice(['sum', 'max', 'min'])}({axis}){new_axis}"

    text = re.sub(r"\.([abAB])\(\)", reduction, pattern)
    text = re.sub(r"\bf(?=\()", lambda _: random.choice(["", "", "abs", "np.square"]), text)
    return re.sub(r"\?", lambda _: random.choice("+-*"), text)


def drawn_programs(random: Random) -> list[tuple[str, Shape]]:
    """A program of each kind, with the shape of its x, y and z."""
    programs: list[tuple[str, Shape]] = []
    for pattern in random.sample(PATTERNS, len(PATTERNS)):
        rows = random.randint(200, 700)
        programs.append((_drawn(random, pattern), (rows, ELEMENTS // rows)))
    return programs


def traced(text: str, shape: Shape) -> Graph:
    return mf.explain(function_of(text, *"xyz"), *np.empty((3, *shape), np.float32)).steps[0].graph


def measured(graph: Graph, policy: Solution) -> tuple[int, int]:
    """Its kernels and its bytes, on a device that is the same for everyone."""
    with replaced({"fusion_policy": policy}):
        last = run_passes(graph, Target(), mf.Options())[-1]
    return last.kernel_count, last.bytes_moved


def _score(programs: list[tuple[str, Shape]], solution: Solution) -> Score:
    policies = {"the compiler": order_merges, "the reference": better_order, "yours": solution}
    lines = ["".join(f"{name:>15}" for name in policies), "  kernels    MB" * len(policies)]
    totals = np.zeros(len(policies))
    for text, shape in programs:
        graph = traced(text, shape)
        results = [measured(graph, policy) for policy in policies.values()]
        totals += [count * BYTES_PER_KERNEL + moved for count, moved in results]
        cells = "".join(f"{count:>9} {moved / 1e6:5.2f}" for count, moved in results)
        lines.append(f"{cells}   f32[{shape[0]},{shape[1]}]  {text}")
    start, reference, own = totals.tolist()
    share = max((start - own) / (start - reference), 0)
    lines.append("".join(f"{total / 1e6:15.2f}" for total in totals) + "   the score")
    lines.append(f"You went {share:.0%} of the way. {PASS_SHARE:.0%} earns all the points.")
    return Score(min(share / PASS_SHARE, 1), "\n".join(lines))


def cases(random: Random) -> Iterator[Case]:
    programs = drawn_programs(random)
    yield Case("the programs that are scored", partial(_score, programs), is_whole_program=True)
    for pattern in PATTERNS[2:5]:
        shape = (random.randint(2, 9), random.randint(10, 40))
        yield program_case("fusion_policy", random, _drawn(random, pattern), x=shape, y=shape)


EXERCISE = Exercise(
    "fusion_policy",
    13,
    "capstone",
    __doc__,
    (
        "Start with `return [pairs]`. Put a program that scores badly in a file, as `def f(x, y)`, "
        "and run: minifuser explain mine.py:f 'f32[301,503]' 'f32[301,503]' --course .",
        "Where a chain of ops joins two reductions that cannot merge, the pair that is tried last "
        "is refused, and its value stored. Which would be cheapest? See `pair.value.type.nbytes`.",
        "A cut may also make both sides read the same inputs. Play the merges through yourself, "
        "with `can_merge`, and weigh all that two whole groups share, not one pair.",
        "No one rule is best for every program. Make several orders, and let `cost` choose.",
    ),
    better_order,
    cases,
    example="kmeans_step",
    tools=("np", "can_merge", "cost", "is_reduction", "pairs_of"),
    off_limits=(order_merges,),
)
