# %% [markdown]
# # 16. A fast product
#
# **A matrix product is three loops. Why is BLAS hundreds of times as fast as those three loops?**
#
# It does the same multiplications. In this lesson we go from one to the other in four steps, and
# measure each. Until now memory was the limit, and the aim was to read each number once. A product
# is different: it uses each number hundreds of times. The aim now is to use a number many times
# *while it is near*, in a register or in the cache.
#
# ## The naive nest
#
# The rows are `i`, the columns are `j`, and the sum runs over `p`. We measure in GFLOP/s: billions
# of operations in a second, where a *multiply-add* counts as two.

# %%
import numpy as np
from matplotlib.figure import Figure

import minifuser as mf
from minifuser.loops import bind, reorder, split, stage, vectorise
from minifuser_course import median_seconds, nest_of, show, traffic_of

random = np.random.default_rng(0)
small = nest_of(np.matmul, (12, 16), (16, 64))
speeds = {}


def measure(name, schedule, side=576):
    x, w = random.standard_normal((2, side, side), np.float32)
    product = mf.jit(
        np.matmul, options=mf.Options(replace={"schedule": schedule}, products="kernel")
    )
    speeds[name] = 2 * side**3 / median_seconds(product, x, w) / 1e9
    print(f"{name}: {speeds[name]:.1f} GFLOP/s. On the small nest: {traffic_of(schedule(small))}")
    print("It is right:", np.allclose(product(x, w), x @ w, atol=1e-3))


print(small)
measure("naive", lambda nest: nest, side=192)  # It is too slow for a large one.

# %% [markdown]
# Three things are wrong. It uses one core, and one lane of that. It makes two loads for each
# multiply-add. And each addition needs the result of the one before, which takes about 4 cycles.
#
# ## Step 1: tasks
#
# No element of the result needs another. So cut the result into blocks, as in lesson 15, and let
# the cores share them. At best, this gains the number of cores.


# %%
def tasks(nest):
    nest = reorder(split(split(nest, "i", 96), "j", 64), "i1", "j1", "i", "j")
    return bind(bind(nest, "i1", "task"), "j1", "task")


measure("tasks", tasks, side=192)

# %% [markdown]
# ## Step 2: vectors
#
# The inner loop walks down a column of `w`, and its numbers are far apart. So move `p` outside the
# columns. The inner step is then: take *one* number of `x`, multiply it by a *row* of `w`, and add
# that to a row of sums. Each of the 64 columns has a sum of its own, called an *accumulator*.
#
# `tasks` has taken the name `j1`, so `vectorise` names its loop over the 4 vectors `j2`.


# %%
def vectors(nest):
    return reorder(vectorise(tasks(nest), "j"), "p", "j2", "j")


measure("vectors", vectors)

# %% [markdown]
# ## Step 3: a register tile
#
# Each vector of `w` is loaded, used once, and dropped. Let several rows use it. A *register tile*
# is a block of sums that stays in the CPU's registers for the whole loop over `p`:
#
# ```text
#                      w[p, :], as 4 vectors
#                    [ w0 ][ w1 ][ w2 ][ w3 ]
#     x[i,     p]    [ += ][ += ][ += ][ += ]
#     x[i + 1, p]    [ += ][ += ][ += ][ += ]       6 + 4 = 10 loads
#      ...            ...                           6 * 4 = 24 multiply-adds
#     x[i + 5, p]    [ += ][ += ][ += ][ += ]
# ```
#
# By hand, for one step of `p`:
#
# | rows by vectors | loads | multiply-adds | loads for each |
# |---|--:|--:|--:|
# | 1 by 1 | 2 | 1 | 2 |
# | 1 by 4 | 5 | 4 | 1.25 |
# | 6 by 4 | 10 | 24 | 0.42 |
#
# The loads grow with the tile's sides, and the work with its area. Also, the 24 sums do not wait
# for one another, so the core can start a new one in every cycle. The limit is the number of
# registers: AVX-512 has 32, of 16 floats each. If a tile needs more, sums are *spilled* to memory.
#
# A register has no index, so `sums[i]` can be in one only if `i` is a constant. That is why we
# *unroll* the tile's loops: their steps are written out, one after another.
#
# One more thing is in the way. To keep a long sum accurate, the compiler adds Kahan's compensation,
# which needs a second accumulator and four additions for each term. A short sum needs none. So we
# split `p` into blocks of 96, and compensate only once for each block.


# %%
def register_tile(nest):
    nest = reorder(split(split(vectors(nest), "i", 6), "p", 96), "p1", "p", "i")
    return bind(bind(nest, "i", "unrolled"), "j2", "unrolled")


measure("register tile", register_tile)

# %% [markdown]
# ## Step 4: a panel
#
# Every tile of a task reads the same 64 columns of `w`. But those lie in short pieces, a whole row
# apart. And for `x @ w.T`, the 16 lanes of one load would come from 16 cache lines. So `stage`
# copies them, once, to a small array in the order that the tile reads. BLAS calls that *packing* a
# *panel*.
#
# A panel must fit in fast memory, so it holds one block of `p`. The loop `p1` moves outside the
# loop over tiles, `i2`. Then all 16 tiles of the task use one panel before the next is copied.
#
# The copy adds accesses, and on the small nest it saves nothing. Its gain shows at full size. There
# the pieces of `w` are spread over many pages of memory, and push each other out of the cache. In
# the loops below, a statement that uses `j` with no loop around it works on all 16 lanes at once.


# %%
def panel(nest):
    return stage(reorder(register_tile(nest), "p1", "i2"), "in_1", inside="p1")


print(panel(nest_of(np.matmul, (576, 576), (576, 576))))
measure("panel", panel)

# %%
x, w = random.standard_normal((2, 576, 576), np.float32)
speeds["BLAS"] = 2 * 576**3 / median_seconds(np.matmul, x, w) / 1e9
print(f"BLAS: {speeds['BLAS']:.1f} GFLOP/s")
figure = Figure(figsize=(6.5, 3), layout="constrained")
axes = figure.add_subplot(xlabel="GFLOP/s")
axes.bar_label(axes.barh(list(speeds), list(speeds.values())), fmt=" %.1f")
axes.invert_yaxis()
axes.margins(x=0.15)
show(figure, "16_steps")

# %% [markdown]
# With AVX-512, the last step comes near NumPy's BLAS. Close other programs first: BLAS's threads
# wait for each other, so on a busy machine it can lose by far. AVX2 has room for only 8 of our
# vectors, so there a tile of 6 by 1 does better. A GPU wants another schedule: see the next lesson.
#
# ## Predict, then run
#
# 1. Tiles of 24 by 1, 12 by 2 and 6 by 4 all have 24 sums. Which makes the fewest accesses?
# 2. The panel adds a copy. For `x @ w.T`, does it raise or lower the accesses? And the lines?


# %%
def tile_of(nest, rows, vectors):
    nest = vectorise(split(split(nest, "i", rows), "j", 16 * vectors), "j")
    nest = reorder(nest, "i1", "j1", "p", "i", "j2", "j")
    return bind(bind(nest, "i", "unrolled"), "j2", "unrolled")


taller = nest_of(np.matmul, (24, 8), (8, 64))
for shape in [(24, 1), (12, 2), (6, 4)]:
    print("1.", shape, traffic_of(tile_of(taller, *shape)).accesses)
transposed = nest_of(lambda x, w: x @ w.T, (12, 16), (64, 16))
print("2. without:", traffic_of(register_tile(transposed)), "with:", traffic_of(panel(transposed)))

# %% [markdown]
# **Answers.**
#
# 1. 6 by 4. The three make 25, 14 and 10 loads in a step. For one area, a square has the shortest
#    sides. But a result with only 16 columns has no room for 4 vectors, and must use more rows.
# 2. It raises the accesses a little, and lowers the lines about a hundred times. Without it, each
#    step of `p` touches 64 lines of `w`, and the model's cache holds 24.
#
# ## Read next
#
# - Goto and van de Geijn, "Anatomy of High-Performance Matrix Multiplication", ACM TOMS, 2008. The
#   design of this lesson, and of most BLAS libraries.
# - Low, Igual, Smith and Quintana-Ortí, "Analytical Modeling Is Enough for High-Performance BLIS",
#   ACM TOMS, 2016. It derives the sizes of the tile and the panel from those of the CPU.
#
# ## Explore
#
#     minifuser explore matmul --step kernels
#
# Press `→` to go through the steps of the compiler's own schedule, and `t` to time each.
#
# ## Exercise `product_schedule`
#
# The schedule above suits one shape. Write one that chooses its tile from the product's sizes.
