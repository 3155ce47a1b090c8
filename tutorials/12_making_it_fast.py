# %% [markdown]
# # 12. Making it fast
#
# **The arithmetic is fixed. What else is there to choose?**
#
# The *schedule*: which work item does which elements, and in what order. The same statements can go
# inside very different loops. This lesson is a tour of the choices, and lessons 15 to 19 take them
# one at a time.

# %%
import numpy as np
from matplotlib.figure import Figure

import minifuser as mf
from minifuser.loops import bind, reorder, split, vectorise
from minifuser_course import median_seconds, show
from minifuser_viz import draw


def lstm_cell(cx, i, f, g, o):
    cy = cx * mf.sigmoid(f) + mf.sigmoid(i) * np.tanh(g)
    return np.tanh(cy) * mf.sigmoid(o), cy


def scheduled(function, schedule):
    return mf.jit(function, options=mf.Options(schedule=schedule))


random = np.random.default_rng(0)
small = list(random.standard_normal((5, 3, 7), np.float32))
for schedule in ("gpu", "cpu"):
    source = mf.explain(scheduled(lstm_cell, schedule), *small).kernels[0].source
    lines = source[source.index("// Each work item") :].splitlines()
    print(f"--- {schedule}", *lines[:10], "    ...", sep="\n")

# %% [markdown]
# A GPU has thousands of slow threads. It is fastest when neighbouring threads read neighbouring
# addresses, which the hardware *coalesces* into one access. So each work item takes one element.
#
# A CPU has a few fast cores, with *vector* instructions that work on many *lanes* at once. Starting
# a work item is expensive, so each takes a long run of memory, a vector at a time. Here is who
# reads each of 16 elements, with four threads or two cores:
#
# ```text
# GPU   0 1 2 3 0 1 2 3 0 1 2 3 0 1 2 3
#       '-----' one access, by four threads
#
# CPU   0 0 0 0 0 0 0 0 1 1 1 1 1 1 1 1
#       '-----' one vector, on one core
# ```
#
# ## Variants
#
# Those plain loops suit contiguous arrays. For large arrays in other layouts, the compiler writes a
# *variant*, and says why.

# %%
large = list(random.standard_normal((5, 2048, 2048), np.float32))
points = random.standard_normal((1 << 20, 3), np.float32)
programs = {
    "LSTM cell": (lstm_cell, large),
    "a + b.T": (lambda a, b: a + b.T, large[:2]),
    "rows of three": (lambda p: p / np.sqrt((p * p).sum(1, keepdims=True)), [points]),
    "column sums": (lambda a, b: (a * b).sum(0), large[:2]),
}
for name, (function, args) in programs.items():
    report = str(mf.explain(function, *args))
    reason = report[report.index("variant") + len("variant") : report.index("  reads")]
    print(f"{name}:\n    {' '.join(reason.split())}")

# %% [markdown]
# Rows of three, and columns, get *outer-loop vectorisation*: each lane takes a sum of its own,
# where in lesson 9 the lanes shared one. The long columns are also a *split reduction*: several
# cores each add up a part.
#
# ## Cache lines and tiles, by hand
#
# Memory comes in *cache lines* of 64 bytes, which is 16 floats. Ask for one float, and its whole
# line is fetched. In `a + b.T`, walking along a row of `a` means walking down a column of `b`, and
# each step is in another line:
#
# ```text
# a, along a row     b, down a column
# [####][####]       [#...][....]
# [....][....]       [#...][....]
# [....][....]       [#...][....]
# [....][....]       [#...][....]
#
# [    ] a cache line   # a float that is used
# ```
#
# Count the fetches for arrays of 32 by 32, and a small cache that holds the 24 lines used last.
# Each array is 64 lines. `a` and the result are walked in order, so they cost 64 fetches each. A
# column of `b` touches 32 lines. The next column wants the same ones, but by then each has been
# pushed out. So all 1,024 loads fetch a line, and the total is 1,152.
#
# Now work in *tiles* of 16 by 16, and finish one before starting the next. A tile of `b` is 16
# lines, which stay in the cache for all its 16 columns. Each line is fetched once, and the total
# is 192. The arithmetic is the same, and the traffic is a sixth.
#
# ## A schedule, step by step
#
# Every kernel starts as the plainest *loop nest* that gives the answer. Each step transforms it,
# and says why. The cores share out `tasks`, and one vector instruction does all the `lanes`. The
# picture runs each step on a small copy, so look there for the numbers that we counted. In a
# notebook, it plays.


# %%
def add_transposed(a, b):
    return a + b.T


matrices = large[:2]
compilation = mf.explain(scheduled(add_transposed, "cpu"), *matrices)
for step in compilation.kernels[0].steps:
    print(f"--- {step.name}: {step.sentence}", step.loops, sep="\n")
show(draw(compilation, kernel=0), "12_tiles")

# %% [markdown]
# You can write the steps yourself. `split` cuts a loop into blocks, and puts a new loop, `i1` or
# `j1`, around it. `reorder` moves the loops over blocks to the outside, which makes the tiles.
# `bind` says who runs a loop. A step that could change the answer is an error.


# %%
def my_tiles(nest):
    nest = split(split(nest, "i", 64), "j", 64)
    nest = reorder(nest, "i1", "j1", "i", "j")
    return vectorise(bind(nest, "i1", "task"), "j")


mine = mf.jit(add_transposed, options=mf.Options(replace={"schedule": my_tiles}))
print(mf.explain(mine, *matrices).kernels[0].steps[-1].loops)
print("It is right:", np.array_equal(mine(*matrices), add_transposed(*matrices)))
baselines = {name: median_seconds(function, *args) for name, (function, args) in programs.items()}
print(f"{baselines['a + b.T'] / median_seconds(mine, *matrices):.1f}x as fast as NumPy")

# %% [markdown]
# ## Products
#
# So far memory was the limit. A matrix product uses each element hundreds of times, so its schedule
# is about using a number again while it is near. One sum at a time takes two loads for each
# multiplication. A *register tile* keeps a block of sums in registers: with 6 by 4 of them, 10
# loads serve 24 multiplications. A *panel* is a copy of some columns that stays in the cache. BLAS
# does the same.


# %%
def show_steps(function, *args):
    (kernel,) = mf.explain(scheduled(function, "cpu"), *args).kernels
    for step in kernel.steps:
        print(f"{step.name}: {step.sentence}")


show_steps(lambda x, w: np.maximum(x @ w, 0), *random.standard_normal((2, 384, 384), np.float32))

# %% [markdown]
# Attention is two products with a softmax between. NumPy stores a score for every pair of tokens.
# One kernel need not, but softmax needs a row's maximum before its first `exp`. The *online* form
# takes the row in blocks, and uses the maximum so far. When that grows from `old` to `new`, it
# corrects the sums, since `exp(s - new) = exp(s - old) * exp(old - new)`. FlashAttention does this.


# %%
def attention(q, k, v):
    scores = q @ k.T / 8
    e = np.exp(scores - scores.max(1, keepdims=True))
    return e / e.sum(1, keepdims=True) @ v


show_steps(attention, *random.standard_normal((3, 512, 64), np.float32))

# %% [markdown]
# ## Predict, then run
#
# No reasoning about speed is to be trusted until it is timed, on your machine. We time the four
# programs under the plain schedule, and as the compiler tunes them.
#
# 1. Which should gain least from tuning?
# 2. Under the plain schedule, a CPU's 16 lanes share one row. How many are busy for rows of three?
# 3. Is a fused kernel always faster than NumPy?

# %%
speed_ups = {"plain": [], "tuned": []}
for name, (function, args) in programs.items():
    for label, schedule in [("plain", "plain"), ("tuned", None)]:
        seconds = median_seconds(scheduled(function, schedule), *args)
        speed_ups[label].append(baselines[name] / seconds)
    print(
        f"{name:<14}", *(f"{label} {each[-1]:5.1f}x" for label, each in speed_ups.items()), sep="  "
    )

figure = Figure(figsize=(6.5, 3.5), layout="constrained")
axes = figure.add_subplot(xlabel="times as fast as NumPy")
for shift, (label, values) in zip((-0.2, 0.2), speed_ups.items(), strict=True):
    axes.barh(np.arange(len(programs)) + shift, values, height=0.4, label=label)
axes.set_yticks(range(len(programs)), programs)
axes.axvline(1, color="grey")
axes.invert_yaxis()
axes.legend()
show(figure, "12_schedules")

# %% [markdown]
# **Answers.**
#
# 1. The LSTM cell. Its arrays are contiguous, so the plain loops already use all of each cache
#    line.
# 2. Three of 16, and each row then pays for a horizontal reduction too.
# 3. No. On a CPU, the plain column sums are usually slower. Each work item walks down a column, and
#    uses one float of each line. Fusion decides which bytes a kernel needs, and the schedule
#    decides how many it really fetches.
#
# ## What a schedule may change
#
# Reordering loops never changes an elementwise result. A schedule may change the order of a sum or
# of a product's terms, or move a scale across them, and so their last bits. And `schedule="plain"`
# uses the driver's `exp` and `tanh`, which round a little differently from ours.
#
# ## Read next
#
# - Ragan-Kelley and others, *Halide: A Language and Compiler for Optimizing Parallelism, Locality,
#   and Recomputation in Image Processing Pipelines* (2013). It keeps what is computed apart from
#   the schedule.
# - Goto and van de Geijn, *Anatomy of High-Performance Matrix Multiplication* (2008). Register
#   tiles and panels.
#
# ## Explore
#
#     minifuser explore softmax --step kernels
#
# Press the right arrow key to go on through the steps of the schedule, and `t` to time each. Press
# `o` to choose another schedule.
#
# ## To try
#
# 1. Time the "gpu" schedule on your CPU. Which of the four programs suffers most, and why?
# 2. Time `a + b.T` under the plain schedule with sides of 1024 and of 1025. A cache picks a line's
#    place from the low bits of its address.
# 3. Time `my_tiles` with tiles of other sizes, and then without `reorder`.
# 4. Explore the examples `matmul` and `attention`, and time their steps. Which step gains most?
#    `online` gains little by itself: which later step does it make possible?
