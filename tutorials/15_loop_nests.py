# %% [markdown]
# # 15. Loop nests and schedules
#
# **Two programs do the same additions. Why does one fetch six times as much from memory?**
#
# Because they do them in another order. So far we have chosen *what* each kernel computes. In the
# rest of the course we choose *in which order, and by whom*. That choice is the kernel's
# *schedule*. It is kept apart from the arithmetic, so you can try many and never get a wrong sum.
#
# ## Memory comes in lines
#
# A core never fetches one number. It fetches a *cache line* of 64 bytes, which holds 16 float32
# neighbours, and keeps it in a small, fast *cache*. When the cache is full, the line that has gone
# unused for longest is dropped. A loop is cheap if it uses all of a line before that happens.
#
# Take `out[i, j] = a[i, j] + b[j, i]`, with `j` in the inner loop. To keep the picture small, let a
# line hold 4 numbers. The digits give the order of the first 8 steps:
#
# ```text
#   a: along a row, 2 lines      b: down a column, 8 lines
#   [1 2 3 4][5 6 7 8]           [1 . . .][. . . .]
#   [. . . .][. . . .]           [2 . . .][. . . .]
#   [. . . .][. . . .]           [3 . . .][. . . .]
#    ...                          ...
#   [. . . .][. . . .]           [8 . . .][. . . .]
# ```
#
# Each step fetches a new line of `b`, and uses a quarter of it. The next row of `out` needs the
# same 8 lines again. If they are still in the cache, nothing is lost. But a real column has
# thousands of lines, and by then the first ones are gone. To swap the loops does not help: then
# `a` and `out` are read down their columns.
#
# ## By hand
#
# Our model of a core caches 24 lines of 16 numbers. Let `a` be 32 by 48, so that each array has
# 1,536 numbers in 96 lines.
#
# - `a` and `out` are walked in order, so each line is fetched once: 96 + 96.
# - A column of `b` touches 48 lines. They do not fit, so every step fetches one: 1,536.
#
# That makes 1,728 lines, where 288 would be enough. Let us count them. `nest_of` gives a function's
# naive *loop nest*: its loops, one inside another. `traffic_of` runs a nest on the model.

# %%
import numpy as np

import minifuser as mf
from minifuser.loops import ScheduleError, bind, reorder, split, vectorise
from minifuser_course import median_seconds, nest_of, show, traffic_of
from minifuser_viz import draw


def add_transposed(a, b):
    return a + b.T


naive = nest_of(add_transposed, (32, 48), (48, 32))
print(naive)
print(traffic_of(naive).fetches, "lines")

# %% [markdown]
# ## Split
#
# A schedule is built from small *transformations*. Each takes a nest and returns a new one. `split`
# cuts a loop into blocks. It puts a new loop around the old one, which then covers only one block.

# %%
blocks = split(split(naive, "i", 8), "j", 8)
print(blocks)
print(traffic_of(blocks).fetches, "lines")

# %% [markdown]
# The count is the same, since the elements are still visited in the same order. A split alone
# changes nothing. It gives us more loops to move.
#
# To the compiler, the loops are only a list of names and steps. Here it went from `i:1, j:1` to
# `i1:8, i:1, j1:8, j:1`. A loop that is already a loop over blocks can be split too. To split `i1`
# by 2 makes blocks of 2 blocks, so the new loop `i2` has a step of 2 * 8 = 16. If a size is no
# multiple of the step, the last block is shorter.
#
# ## Reorder
#
# Now move both loops over blocks to the outside. The two inner loops then cover a small square,
# which is called a *tile*. *Tiling* is no more than that: two splits and a reorder.

# %%
tiles = reorder(blocks, "i1", "j1", "i", "j")
print(tiles)
print(traffic_of(tiles).fetches, "lines")

# %% [markdown]
# ```text
#   the order of the elements, by rows       in tiles of 2 by 2
#    1  2  3  4                               1  2 |  5  6
#    5  6  7  8                               3  4 |  7  8
#    9 10 11 12                              ------+------
#   13 14 15 16                               9 10 | 13 14
#                                            11 12 | 15 16
# ```
#
# A column of a tile is short, so its lines of `b` are still there when the next row needs them.
#
# Why is this legal? No element of `out` depends on another, so any order gives the same result. A
# general compiler must prove that, with *dependence analysis*. We know it from the graph. One rule
# is left: `i` starts from `i1`, so it has to stay inside `i1`.

# %%
try:
    reorder(blocks, "i", "i1")
except ScheduleError as error:
    print(error)

# %% [markdown]
# ## Who runs a loop
#
# `bind(nest, axis, "task")` lets the cores share a loop's steps. Tasks must be the outermost loops.
# `vectorise(nest, axis)` splits a loop by 16, and gives the 16 steps to the *lanes* of one vector
# instruction. One *access*, a load or a store, then moves 16 numbers.
#
# A schedule is a function from nest to nest, and `Options` puts it into the compiler. The picture
# shows who touches which element. In a notebook it plays.


# %%
def my_schedule(nest, rows=32, columns=32):
    nest = reorder(split(split(nest, "i", rows), "j", columns), "i1", "j1", "i", "j")
    return vectorise(bind(nest, "i1", "task"), "j")


def only_tasks(nest):
    return vectorise(bind(nest, "i", "task"), "j")


a, b = np.random.default_rng(0).standard_normal((2, 2048, 2048), np.float32)
for schedule in (only_tasks, my_schedule):
    jitted = mf.jit(add_transposed, options=mf.Options("cpu", replace={"schedule": schedule}))
    print(f"{schedule.__name__}: {median_seconds(jitted, a, b) * 1000:.1f} ms")
print("It is right:", np.array_equal(jitted(a, b), a + b.T))
options = mf.Options("cpu", replace={"schedule": lambda nest: my_schedule(nest, 8, 16)})
show(draw(mf.explain(mf.jit(add_transposed, options=options), a, b), kernel=0), "15_tiles")

# %% [markdown]
# A real cache has hundreds of lines, so tiles of 32 suit it well. The model's cache is small so
# that small arrays show the same effect, and so the picture has tiles of 8 by 16. The exercises are
# graded on the model, never by a clock.
#
# ## Predict, then run
#
# 1. On the model, which tile fetches least: 4 by 4, 8 by 8, or 32 by 32? Does any reach 288?
# 2. How many lines does the naive nest fetch if you only swap its two loops?
# 3. Does `vectorise` change the number of lines? Does it change the number of accesses?

# %%
for side in (4, 8, 32):
    tiled = reorder(split(split(naive, "i", side), "j", side), "i1", "j1", "i", "j")
    print(f"1. tiles of {side}:", traffic_of(tiled).fetches)
print("2. swapped:", traffic_of(reorder(naive, "j", "i")).fetches)
print("3. before:", traffic_of(naive), "after:", traffic_of(vectorise(naive, "j")))

# %% [markdown]
# **Answers.**
#
# 1. Tiles of 8 do, with 552, and none reaches 288. A small tile uses only a part of each line that
#    it fetches. A tile of 32 needs 32 lines of `b` at once, and the cache has 24. The best tile is
#    as wide as a line, and small enough to fit. In the exercise you will find one that reaches 288.
# 2. 3,168. Now `b` costs 96, but `a` and `out` cost 1,536 each.
# 3. The lines stay at 1,728, and the accesses fall to a sixteenth. Vectors save instructions, and
#    tiles save traffic. A fast kernel needs both.
#
# ## Read next
#
# - Lam, Rothberg and Wolf, "The Cache Performance and Optimizations of Blocked Algorithms", ASPLOS
#   1991. How the size of a tile meets a real cache.
# - Ragan-Kelley and others, "Halide: A Language and Compiler for Optimizing Parallelism, Locality,
#   and Recomputation in Image Processing Pipelines", PLDI 2013. It made the schedule a program.
#
# ## Explore
#
#     minifuser explore heat_stencil --step kernels
#
# Press `→` to go through the steps of the compiler's own schedule, and `t` to time each.
#
# ## Exercise `split_loop`
#
# Write what `split` does to the list of loops. Every kernel's schedule then goes through your code.
#
# ## Exercise `reorder_loops`
#
# Write what `reorder` does to that list, and refuse an order that is not legal.
#
# ## Exercise `tile_schedule`
#
# Schedule a transpose so that it fetches each cache line only once, with tasks and with vectors.
