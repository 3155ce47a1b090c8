# %% [markdown]
# # 6. The fuser
#
# **Why not put the whole program in one kernel?**
#
# Because sometimes no single kernel can give the right answer, and sometimes one would be slower
# than two. The *fuser* is the pass that decides.
#
# It starts with each op as a *group* of its own, and merges two groups at a time. Each group ends
# as a kernel. There are two reasons to merge:
#
# ```text
#  vertical         horizontal
#     x                 x
#     |               /   \
#  [ exp ]        [ add   mul ]
#  [  |  ]           |     |
#  [ add ]
#     |
# ```
#
# In *vertical fusion*, one group reads what the other makes, and the value between them stays in a
# register. That saves a write and a read. In *horizontal fusion*, both read the same array, and it
# is loaded once. That saves only a read. The record of decisions calls these `producer` and
# `sibling`.

# %%
import numpy as np

import minifuser as mf
from minifuser_course import (
    ADDITIONS_PER_BYTE,
    ADDITIONS_PER_LAUNCH,
    FREE_ADDITIONS,
    median_seconds,
    show,
)
from minifuser_viz import draw


def lstm_cell(cx, i, f, g, o):
    cy = cx * mf.sigmoid(f) + mf.sigmoid(i) * np.tanh(g)
    return np.tanh(cy) * mf.sigmoid(o), cy


def decisions(function, *args):
    compilation = mf.explain(function, *args)
    for decision in compilation.decisions:
        if decision.step == "fuse":
            print(decision)
    print("Kernels:", len(compilation.kernels))
    return compilation


random = np.random.default_rng(0)
gates = list(random.standard_normal((5, 512, 512), np.float32))
compilation = decisions(lstm_cell, *gates)

# %% [markdown]
# Before each merge the fuser asks two separate questions. Is it *legal*: can one kernel give the
# right answer? And is it *profitable*: would that be faster? A legal merge may also be
# *unsupported*: one kernel could be right, but this compiler cannot write it.
#
# ## Legality: cycles
#
# This compiler has no kernel that sorts. NumPy does it between kernels, as a *library call*. Below,
# the addition reads `a` directly, so the two look like a good pair. But it also needs `np.sort(a)`.


# %%
def residual(x):
    a = np.tanh(x)
    return a + np.sort(a)


show(draw(decisions(residual, gates[0])), "06_cycle")

# %% [markdown]
# One kernel for both would have to run before the sort and after it. In general, two groups may not
# merge if a path leads from one to the other *through a third*. The direct edge does no harm, since
# it ends up inside the kernel.
#
# To check by hand, list the groups that read the first one: here `sort` and `add`. Cross out the
# second group, `add`. From those that remain, follow the readers, and their readers. If you reach
# `add`, there would be a cycle. Mark each group as you visit it, since a graph can have very many
# more paths than groups.
#
# ## The grouping loop, and its tiers
#
# The third group may be an ordinary one, which merges with one of the two later. Then the objection
# is gone. Take `a = exp(x)`, `b = -a` and `c = a + b`:
#
# | try | result | groups |
# |---|---|---|
# | `a` with `c` | refused: a path goes through `b` | `a`, `b`, `c` |
# | `a` with `b` | merged | `ab`, `c` |
# | `a` with `c`, again | merged | `abc` |
#
# So the fuser tries its pairs again and again, until nothing changes: a *fixed point*.
#
# One merge can also rule out another, so the better ones should go first. The pairs are sorted into
# lists called *tiers*: the vertical pairs, and then the horizontal ones. A tier gets a turn only
# when no pair in an earlier tier can merge. After a turn that merged something, the fuser goes back
# to the first tier, where an objection may have gone.
#
# ## Profit: recomputation
#
# Fusing computes a value wherever it is needed. If the value is broadcast, that is many times over.


# %%
def with_expensive_bias(x, bias):
    return x + np.arctan(np.sinh(bias))


x, bias = random.standard_normal((2048, 2048), np.float32), np.ones(2048, np.float32)
show(draw(decisions(with_expensive_bias, x, bias)), "06_recomputation")
print(f"{FREE_ADDITIONS=}, {ADDITIONS_PER_BYTE=}, {ADDITIONS_PER_LAUNCH=:,}")

# %% [markdown]
# The fuser has a *cost model*, which counts both ways in one unit: the time of an addition. A
# multiplication costs 1, and `exp`, `sinh` or `arctan` costs 16. Moving a byte costs 2, and
# launching a kernel costs 500,000. Four additions for each element are free, since the loop is
# waiting for memory anyway: that is lesson 1's roofline.
#
# Here the value has `size` = 2,048 elements, of 4 bytes each. Its `work` is 16 + 16 = 32 for an
# element. Fused, it is computed once for each element of `x`, which makes 4,194,304 `uses`. The
# first 2,048 of those are needed either way, so only the rest count against fusing. Stored, each of
# its bytes is written once and read once, and there is one more kernel.
#
# ```text
# fusing   (work - free) * (uses - size)
#        = (32 - 4) * (4,194,304 - 2,048)
#        = 117,383,168
#
# storing  2 * bytes * per byte + launch
#        = 2 * 8,192 * 2 + 500,000
#        = 532,768
# ```
#
# Storing wins by far. On a tie, the fuser would fuse. The model is rough, so was it right? Replace
# the profit rule by one that never objects, and time both.

# %%
greedy = mf.Options(replace={"profit_rule": lambda size, uses, work, itemsize: False})
for options in (mf.Options(), greedy):
    jitted = mf.jit(with_expensive_bias, options=options)
    count = len(mf.explain(jitted, x, bias).kernels)
    print(f"{count} kernel(s): {median_seconds(jitted, x, bias) * 1000:.1f} ms")

# %% [markdown]
# A mistake about profit costs time. A mistake about legality gives a wrong answer, or none. That is
# why the two are kept apart.
#
# ## Profit: BLAS or a kernel
#
# NumPy's `@` calls BLAS, a library that multiplies matrices about as fast as our kernels do. So a
# product by itself may as well stay there. But BLAS has to store its result, where a kernel can go
# on with it in a register. That work after the product is its *epilogue*.

# %%
for function in (lambda x, w: x @ w, lambda x, w: np.tanh(x @ w + 1)):
    compilation = decisions(function, *gates[:2])

# %% [markdown]
# ## Predict, then run
#
# `bias` has 1,000 elements. Use the formula: one kernel, or two?
#
# 1. `x + np.exp(bias)`, where `x` has 1,000 rows.
# 2. The same, where `x` has 10 rows.
# 3. `x + bias * 2`, where `x` has 1,000 rows.

# %%
x, bias = np.ones((1000, 1000), np.float32), np.ones(1000, np.float32)
for function, rows in [
    (lambda x, bias: x + np.exp(bias), 1000),
    (lambda x, bias: x + np.exp(bias), 10),
    (lambda x, bias: x + bias * 2, 1000),
]:
    print(len(mf.explain(function, x[:rows], bias).kernels), "kernel(s)")

# %% [markdown]
# **Answers.**
#
# Storing costs `2 * 4,000 * 2 + 500,000 = 516,000` in each case.
#
# 1. Two. Fusing costs `(16 - 4) * 999,000`, or about 12 million.
# 2. One. Fusing costs `(16 - 4) * 9,000 = 108,000`, which is less than a launch.
# 3. One, for any number of rows. A work of 1 is within the free additions.
#
# ## Read next
#
# - Snider and Liang, *Operator Fusion in XLA: Analysis and Evaluation* (2023). The same decisions,
#   in the compiler behind JAX.
# - Niu and others, *DNNFusion: Accelerating Deep Neural Networks Execution with Advanced Operator
#   Fusion* (2021). It decides by how an op maps input elements to output elements.
#
# ## Explore
#
#     minifuser explore unfused_cycle --step fuse
#
# The right arrow key takes one decision at a time, and `w` asks why an edge was not fused.
#
# ## Exercise `profit_rule`
#
# Weigh recomputing against storing. Use the constants by their names.
#
# ## Exercise `cycle_check`
#
# Find the path that forbids a merge. Keep a list of groups to visit, since a graph may be too deep
# for recursion.
#
# ## Exercise `grouping_loop`
#
# Write the loop that drives the fuser, tier by tier, to a fixed point.
