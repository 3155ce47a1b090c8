# %% [markdown]
# # 9. Reductions
#
# **Softmax needs a whole row before it can finish one element. How can that be one kernel?**
#
# A *reduction* combines many elements into one, as `sum` and `max` do. So far each work item has
# owned one element, and needed nothing from the others. For a reduction, let a work item own a
# *row*: all the elements that make one result. Different rows still need nothing from each other.
#
# ```text
#   elementwise       reduction
#   item numbers      item numbers
#
#   0  1  2  3        0 0 0 0  ->  0
#   4  5  6  7        1 1 1 1  ->  1
#   8  9 10 11        2 2 2 2  ->  2
# ```
#
# Softmax turns a row of scores into probabilities. It has two reductions: a sum, and before that a
# maximum, which is subtracted so that `exp` cannot overflow. Here it is on the LSTM cell's output,
# as a language model would have it.

# %%
import numpy as np

import minifuser as mf
from minifuser_course import median_seconds, position, show
from minifuser_viz import draw


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def predict(cx, i, f, g, o):
    cy = cx * mf.sigmoid(f) + mf.sigmoid(i) * np.tanh(g)
    return softmax(np.tanh(cy) * mf.sigmoid(o))


gates = list(np.random.default_rng(0).standard_normal((5, 1024, 1024), np.float32))
compilation = mf.explain(predict, *gates)
print(len(compilation.kernels), "kernel")
show(draw(compilation, step="fuse"), "09_softmax")

# %% [markdown]
# ## Passes over the row
#
# A reduction is a loop with an *accumulator*, a variable that holds the result so far. It starts as
# the *identity*, the number that changes nothing: 0 for a sum, 1 for a product, minus infinity for
# a maximum, and infinity for a minimum.
#
# The sum needs the finished maximum, so the two cannot share a loop. The kernel makes one *pass*
# over its row for each reduction that needs the one before, and one more to store. By hand, for the
# row `[1, 3, 2]`:
#
# | pass | at 1 | at 3 | at 2 | it leaves |
# |---|--:|--:|--:|---|
# | 0: the largest so far | 1 | 3 | 3 | `largest = 3` |
# | 1: add `exp(x - 3)` | 0.135 | 1.135 | 1.503 | `total = 1.503` |
# | 2: store `exp(x - 3) / 1.503` | 0.090 | 0.665 | 0.245 | the result |
#
# Only two numbers go from one pass to the next. The kernel keeps no array in between, and computes
# the exponentials again. In Python:


# %%
def one_work_item(row, out):
    largest = -np.inf
    for j in range(len(row)):
        largest = max(largest, row[j])
    total = 0
    for j in range(len(row)):
        total += np.exp(row[j] - largest)
    for j in range(len(row)):
        out[j] = np.exp(row[j] - largest) / total


x = gates[0]
one_work_item(x[0], out := np.empty_like(x[0]))
print("It agrees with NumPy:", np.allclose(out, softmax(x[0])))

# %% [markdown]
# Only the first pass waits for memory. The others find the row in the cache.
#
# ## The same, in C
#
# This generator writes those three loops for softmax, and for nothing else. The work item `task`
# owns a row of `n`, so its element `j` has the number `task * n + j`, which `position` turns into a
# place as in lesson 7.


# %%
def softmax_kernel(group):
    (x,), (y,) = group.inputs, group.outputs
    shape = x.type.shape
    n = shape[-1]
    load = f"in_0[{position(x, shape, 'element')}]"
    store = f"out_0[{position(y, shape, 'element')}]"
    return f"""
        float largest = -INFINITY;
        for (long j = 0; j < {n}; j++) {{
            long element = task * {n} + j;
            largest = maximum_float(largest, {load});
        }}
        float total = 0;
        for (long j = 0; j < {n}; j++) {{
            long element = task * {n} + j;
            total += exp({load} - largest);
        }}
        for (long j = 0; j < {n}; j++) {{
            long element = task * {n} + j;
            {store} = exp({load} - largest) / total;
        }}
    """


def print_body(jitted):
    source = mf.explain(jitted, x).kernels[0].source
    print("    " + source[source.index("// Each work item") :])


scalar = mf.jit(softmax, options=mf.Options(replace={"reduction_kernel": softmax_kernel}))
print_body(scalar)
print("It is right:", np.allclose(scalar(x), softmax(x)))

# %% [markdown]
# Three things carry over to any group. An accumulator is declared *outside* its loop, so that later
# passes can read it. Each loop loads the inputs, and computes again the elementwise nodes that it
# needs. And the maximum is `maximum_float`, a helper that keeps a NaN as NumPy does. OpenCL's own
# `fmax` and `fmin` would drop it.
#
# ## The same, with vectors
#
# That kernel is *scalar*: it works on one number at a time. Here is the one that the compiler
# writes under its plain schedule. Find the same three passes. Then we time the two kernels that you
# have seen.

# %%
plain = mf.jit(softmax, options=mf.Options(schedule="plain"))
print_body(plain)
for name, function in [("NumPy", softmax), ("the scalar kernel", scalar), ("this kernel", plain)]:
    print(f"{name:>17}: {median_seconds(function, x) * 1000:.2f} ms")

# %% [markdown]
# On a CPU it uses `float16`, a vector whose 16 floats are its *lanes*. Each lane takes its own
# share of the row, and has its own accumulator. After a loop, the lines with `.s89ab...` swap lanes
# and combine them, until every lane holds the whole row's result. That is called a *horizontal
# reduction*. For a maximum over 4 lanes:
#
# ```text
# lanes             3  9  4  7
# halves swapped    4  7  3  9
# max               4  9  4  9
# pairs swapped     9  4  9  4
# max               9  9  9  9
# ```
#
# Each step doubles what a lane has seen, so 16 lanes need 4 steps.
#
# ## Adding up is not simple
#
# What is `add_compensated` for? A `float32` has about 7 digits. Near 400,000, neighbouring floats
# are 0.03125 apart, so adding 0.1 really adds 0.09375. Every later term loses as much. So the
# kernel adds in blocks, whose totals stay small. It also works out what each addition of a block
# lost, and carries that on to the next. This is *compensated summation*, or Kahan's method.

# %%
tenths = np.full(1 << 22, 0.1, np.float32)
totals = {
    "exact": float(tenths[0]) * tenths.size,
    "one by one": np.cumsum(tenths)[-1],
    "minifuser": mf.jit(np.sum)(tenths),
}
for name, total in totals.items():
    print(f"{name:>10}: {total:,.1f}")

# %% [markdown]
# ## The limit
#
# A work item that owns a row cannot also own a column. Reductions along different axes need
# different kernels, and something has to be stored between them.

# %%
for decision in mf.explain(lambda x: softmax(x).sum(axis=0), x).decisions:
    if decision.is_refusal:
        print(decision)

# %% [markdown]
# ## Predict, then run
#
# How many kernels does each need?
#
# 1. `x - x.mean(1, keepdims=True)`
# 2. `(x.max(1), x.sum(1))`
# 3. `(x.sum(0), x.sum(1))`

# %%
for function in (
    lambda x: x - x.mean(1, keepdims=True),
    lambda x: (x.max(1), x.sum(1)),
    lambda x: (x.sum(0), x.sum(1)),
):
    print(len(mf.explain(function, x).kernels), "kernel(s)")

# %% [markdown]
# **Answers.**
#
# 1. One, with two passes: one to add up, and one to subtract and store.
# 2. One. Neither reduction needs the other, so they can even share a pass.
# 3. Two. One sum wants work items that own columns, and the other wants rows.
#
# ## Read next
#
# - Milakov and Gimelshein, *Online Normalizer Calculation for Softmax* (2018). The maximum and the
#   sum can share one pass after all.
# - Higham, *The Accuracy of Floating Point Summation* (1993). The errors of several ways to add,
#   Kahan's among them.
#
# ## Explore
#
#     minifuser explore softmax --step kernels --schedule plain
#
# ## Exercise `reduction_kernel`
#
# Make `softmax_kernel` work for any group that reduces its rows. Give each reduction a loop of its
# own, and add a last loop that stores.
