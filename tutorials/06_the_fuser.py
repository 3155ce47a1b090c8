# %% [markdown]
# # 6. The fuser
#
# **Why not put the whole program in one kernel?**
#
# The fuser starts with each op as a *group* of its own. It merges two groups when one reads what
# the other makes (*vertical fusion*), or when both read the same array (*horizontal fusion*, which
# the record of decisions calls `sibling`). Each group ends as a kernel.

# %%
import numpy as np

import minifuser as mf
from minifuser_course import median_seconds, show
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
# Before each merge it asks two separate questions. Is it *legal*: can one kernel give the right
# answer? And is it *profitable*: would that be faster? A legal merge may also be *unsupported*: one
# kernel could be right, but this compiler cannot write it.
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
# One kernel for both would have to run before the sort and after it. In general, two groups may
# not merge if a path leads from one to the other through a third.
#
# That third may be an ordinary group, which merges with one of them later. Then the objection is
# gone. So the fuser tries its pairs again and again, until nothing changes.
#
# ## Profit: recomputation
#
# Fusing computes a value wherever it is needed. If the value is broadcast, that is many times over.


# %%
def with_dear_bias(x, bias):
    return x + np.arctan(np.sinh(bias))


x, bias = random.standard_normal((2048, 2048), np.float32), np.ones(2048, np.float32)
show(draw(decisions(with_dear_bias, x, bias)), "06_recomputation")

# %% [markdown]
# The fuser counts both ways in one unit, the time of an addition. Each op has a cost in that unit,
# and so have a byte of memory traffic and the launch of a kernel. A few additions for each element
# are free, since the loop is waiting for memory anyway: that is lesson 1's roofline.
#
# Was the fuser right? Replace its profit rule by one that never objects, and time both.

# %%
greedy = mf.Options(replace={"profit_rule": lambda size, uses, work, itemsize: False})
for options in (mf.Options(), greedy):
    jitted = mf.jit(with_dear_bias, options=options)
    count = len(mf.explain(jitted, x, bias).kernels)
    print(f"{count} kernel(s): {median_seconds(jitted, x, bias) * 1000:.1f} ms")

# %% [markdown]
# A mistake about profit costs time. A mistake about legality gives a wrong answer, or none. That is
# why the two are kept apart.
#
# ## Profit: BLAS or a kernel
#
# NumPy's `@` calls BLAS, a library that multiplies about as fast as our kernels do. So a product by
# itself may as well stay there. But BLAS has to store its result, where a kernel can go on with it
# in a register. That work after the product is its *epilogue*.

# %%
for function in (lambda x, w: x @ w, lambda x, w: np.tanh(x @ w + 1)):
    compilation = decisions(function, *gates[:2])

# %% [markdown]
# ## Explore
#
#     minifuser explore unfused_cycle --step fuse
#
# `→` takes one decision at a time, and `w` asks why an edge was not fused.
#
# ## Exercise `profit_rule`
#
# Weigh recomputing against storing.
#
# ## Exercise `cycle_check`
#
# Find the path that forbids a merge.
#
# ## Exercise `grouping_loop`
#
# Write the loop that drives the fuser.
