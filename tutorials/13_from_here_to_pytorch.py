# %% [markdown]
# # 13. From here to PyTorch
#
# **You have seen every stage of a fuser. What does a production compiler add, and can you add some
# of it yourself?**
#
# The stages are the same. PyTorch's `torch.compile` also traces a graph, runs passes on it, forms
# groups, writes a kernel for each, and guards the result. It differs in how far each stage goes:
#
# | here | in production compilers |
# |---|---|
# | a plan for each shape | sizes can be symbols, with guards on how they relate |
# | `@` uses the vector units | it uses a GPU's matrix units (*tensor cores*) |
# | rules pick a schedule | several can be built and timed, which is *autotuning* |
# | NumPy's rounding is kept where possible | ops may be merged or approximated, for speed |
# | vertical merges mostly in program order, then horizontal | merges are ranked by a score |
#
# That last row is within your reach, and it is this lesson's exercise. Lesson 18 builds an
# autotuner, and lesson 20 runs one program through both compilers.
#
# ## The order of merges
#
# Lesson 6 asked whether *one* merge is legal and profitable. But one merge can rule out another.
# The order in which a fuser tries them is its *fusion policy*.
#
# Below, `scaled` could join the sum along rows or the sum down columns. It cannot join both, since
# a work item cannot own a row and a column (lesson 9). So the chain must be *cut* somewhere, and
# the value at the cut goes through memory.
#
# ```text
# x -> sum(1) --A--> mul --B--> sum(0)
#                     ^
# y ------------------'
# ```
#
# Count both cuts by hand. An array of 512 by 512 floats is about 1 MB, and a row of sums is 2 kB.
#
# | cut | the first kernel | the second kernel | in all |
# |---|---|---|---|
# | A | reads `x`, writes the row sums | reads those and `y`, writes the result | 2 arrays |
# | B | reads `x` and `y`, writes `scaled` | reads `scaled`, writes the result | 4 arrays |
#
# The pair that is tried *last* is the one that is refused. In program order that is B, the worse
# cut.

# %%
import numpy as np

import minifuser as mf
from minifuser_course import can_merge, cost, pairs_of, show
from minifuser_viz import draw


def two_ways(x, y):
    row_sums = x.sum(1, keepdims=True)
    scaled = y * row_sums
    return scaled.sum(0)


random = np.random.default_rng(0)
x, y = random.standard_normal((2, 512, 512), np.float32)
for label, forbid in [("in program order", []), ("with A forbidden", [("row_sums", "scaled")])]:
    last = mf.explain(mf.jit(two_ways, options=mf.Options(forbid=forbid)), x, y).steps[-1]
    stored = last.graph.nodes[0].outputs[-1]
    print(f"{label}: it stores {stored}, and moves {last.bytes_moved:,} bytes")

# %% [markdown]
# ## Tools for a policy
#
# A policy gets a list of *pairs*, and returns the tiers of lesson 6. A pair has two nodes, `one`
# and `other`, and the `value` that joins them. The fuser still checks every merge, so a policy can
# make a program slow, but never wrong. Three functions let you experiment:
#
# - `pairs_of(function, *shapes)` gives the pairs of a program.
# - `can_merge(pairs, earlier, pair)` says whether `pair` can merge, after the fuser has merged all
#   that it can of `earlier`.
# - `cost(pairs, tiers)` gives the bytes moved, plus 250 kB for each kernel. That is lesson 6's
#   price of a launch, in bytes.

# %%
pairs = pairs_of(two_ways, x.shape, y.shape)
a, b = pairs
print("B can merge at the start:", can_merge(pairs, [], b))
print("B can merge after A:     ", can_merge(pairs, [a], b))
print(f"A first costs {cost(pairs, [[a, b]]):,}, and B first {cost(pairs, [[b, a]]):,}.")


def largest_first(pairs):
    return [sorted(pairs, key=lambda pair: -pair.value.type.nbytes)]


jitted = mf.jit(two_ways, options=mf.Options(replace={"fusion_policy": largest_first}))
show(draw(mf.explain(jitted, x, y), step="fuse"), "13_largest_first")

# %% [markdown]
# `largest_first` is a whole policy, in one line. It is *greedy*: it takes the largest saving that
# it can see, and so leaves the smallest value for the cut.
#
# ## The smallest value is not always the best cut
#
# A cut also decides which inputs each kernel must load. In `masked`, below, the chain from the
# maximum along rows to the sum down columns can be cut in three places. Count in float arrays. A
# mask has one byte for each element, so it is a quarter of one.
#
# | store | the first kernel moves | the second moves | in all |
# |---|---|---|--:|
# | the maxima, which are tiny | `x`, `y` | `x`, `y`, `z` | 5 |
# | the mask | `x`, `y`, the mask | the mask, `z` | 3.5 |
# | the result of `where` | `x`, `y`, `z`, that result | that result | 5 |
#
# Storing the tiny value makes both kernels load `x` and `y`. So what counts is all that two
# *groups* share, and not the one value of a pair. That changes as the groups grow, and `can_merge`
# lets you play the merges through and look again after each.


# %%
def masked(x, y, z):
    largest = (x * y).max(1, keepdims=True)
    mask = x + y > largest
    chosen = np.where(mask, z, 0)
    return chosen.sum(0)


pairs = pairs_of(masked, x.shape, x.shape, x.shape)
for cut in pairs:
    if not cut.are_siblings and cut.one.name in ("largest", "mask", "chosen"):
        others = [pair for pair in pairs if pair is not cut]
        print(f"With {cut.value} last, the cost is {cost(pairs, [others, [cut]]):,}.")

# %% [markdown]
# Why not try every order? Twenty pairs have more than a billion billion of them, and finding the
# best fusion is NP-hard in general. So compilers use rules that are usually good. With a cost
# model, you can make a few orders by different rules, and keep the cheapest.
#
# ## Predict, then run
#
# `centred` has two maxima down the columns, and then a sum along the rows.
#
# 1. The maxima cannot share a kernel with the sum. Can they share one with each other?
# 2. Which policy costs less here: program order, or `largest_first`?


# %%
def centred(x, y):
    return ((x - x.max(0)) * (y - y.max(0))).sum(1)


pairs = pairs_of(centred, (300, 500), (300, 500))
print(f"Program order: {cost(pairs, [pairs]):,}")
print(f"Largest first: {cost(pairs, largest_first(pairs)):,}")

# %% [markdown]
# **Answers.**
#
# 1. Only through the ops after them. They read different arrays, so no pair joins them directly.
#    They meet if both subtractions, and the product, join their side of the cut.
# 2. Program order. It stores the product, and needs two kernels. `largest_first` gives the
#    subtractions to the sum, so each maximum is left in a kernel of its own. The bytes are nearly
#    the same, and there is one more launch. No one rule is best for every program.
#
# ## Optional reading: TorchScript
#
# TorchScript is PyTorch's older compiler. It is deprecated, and new code should use
# `torch.compile`. But minifuser's IR is modelled on it, and you may meet it in older models. This
# is what `print(fn.graph)` gives for an LSTM cell, less its comments. You do not need PyTorch to go
# on.

# %%
GRAPH = """
graph(%cx.1 : Tensor,
      %hx.1 : Tensor,
      %w.1 : Tensor):
  %7 : int = prim::Constant[value=4]()
  %8 : int = prim::Constant[value=1]()
  %5 : Tensor = aten::t(%w.1)
  %6 : Tensor = aten::mm(%hx.1, %5)
  %9 : Tensor[] = aten::chunk(%6, %7, %8)
  %i.1 : Tensor, %f.1 : Tensor, %g.1 : Tensor, %o.1 : Tensor = prim::ListUnpack(%9)
  %16 : Tensor = aten::sigmoid(%f.1)
  %17 : Tensor = aten::mul(%cx.1, %16)
  %19 : Tensor = aten::sigmoid(%i.1)
  %21 : Tensor = aten::tanh(%g.1)
  %22 : Tensor = aten::mul(%19, %21)
  %cy.1 : Tensor = aten::add(%17, %22, %8)
  %26 : Tensor = aten::tanh(%cy.1)
  %28 : Tensor = aten::sigmoid(%o.1)
  %29 : Tensor = aten::mul(%26, %28)
  %31 : (Tensor, Tensor) = prim::TupleConstruct(%29, %cy.1)
  return (%31)
"""
cell = mf.from_torchscript(GRAPH)
inputs = [random.standard_normal(shape, np.float32) for shape in [(64, 32), (64, 32), (128, 32)]]
compilation = mf.explain(cell, *inputs)
print("Kernels:", len(compilation.kernels), "Library calls:", len(compilation.library_calls))
show(draw(compilation), "13_torchscript")

# %% [markdown]
# Values, nodes and attributes are as you know them. `aten::` ops compute, and `prim::` ops are the
# language around them. Axes and such are inputs, made by `prim::Constant`. And the types say only
# `Tensor`, until a call shows PyTorch more.
#
# minifuser reads TorchScript source too. An op's name does not settle what it computes: for a
# variance, PyTorch divides by `n - 1`, and NumPy by `n`.

# %%
module = mf.script("def forward(self, x): return x.var(), x.int() / 2")
x = np.arange(4, dtype=np.float32)
variance, halves = module(x)
print("PyTorch's meaning:", variance, halves.dtype)
print("NumPy's meaning:  ", x.var(), (x.astype(np.int32) / 2).dtype)

# %% [markdown]
# ## Read next
#
# - Ansel and others, *PyTorch 2: Faster Machine Learning Through Dynamic Python Bytecode
#   Transformation and Graph Compilation* (2024). See how its compiler, TorchInductor, scores
#   merges.
# - Darte, *On the Complexity of Loop Fusion* (1999). Which fusion problems are easy, and which are
#   not.
#
# ## Explore
#
#     minifuser explore script_gru
#
# That example is TorchScript. To see a printed graph of your own, paste it into a file that ends in
# `.ir`, and explore that.
#
# ## Exercise `fusion_policy`
#
# Choose the order of the merges, and beat the compiler. Start from `largest_first`, and study the
# programs on which it scores badly.
