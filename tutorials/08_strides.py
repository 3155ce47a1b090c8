# %% [markdown]
# # 8. Strides, broadcasting, views and concatenation
#
# **A kernel reads plain memory. How can it take a transpose, a slice or a broadcast without a
# copy?**
#
# Memory is one long row of numbers. An array is a starting place in it, the *offset*, with a shape
# and one *stride* for each axis: how many elements to move for one step along that axis. Element
# `[i, j]` is at:
#
# ```text
# offset + i * stride_0 + j * stride_1
# ```
#
# A *view* changes only those numbers, and leaves the memory alone. Here are four arrays over the
# same 15 numbers. Each number is also its own place in memory.
#
# ```text
# memory  0 1 2 3 4 5 6 7 8 9 10 11 12 13 14
#
# x                 x.T
#  0  1  2  3  4     0  5 10
#  5  6  7  8  9     1  6 11
# 10 11 12 13 14     2  7 12
#                    3  8 13
#                    4  9 14
# strides (5, 1)    strides (1, 5)
#
# x[:, ::-2]        x[0], broadcast
#  4  2  0           0  1  2  3  4
#  9  7  5           0  1  2  3  4
# 14 12 10           0  1  2  3  4
# strides (5, -2)   strides (0, 1)
# offset 4
# ```
#
# To read a stride from the picture, subtract two neighbours. Check one element by hand:
# `x[:, ::-2][2, 1]` is at `4 + 2 * 5 + 1 * -2 = 12`.
#
# An array like `x`, whose rows follow one another with no gaps, is *contiguous*. minifuser counts
# strides in elements. NumPy's own `.strides` counts bytes, so for `float32` it is four times as
# large.

# %%
import numpy as np

import minifuser as mf
from minifuser.ir import TensorType
from minifuser_course import show
from minifuser_viz import draw

x = np.arange(15, dtype=np.float32).reshape(3, 5)
views = {
    "x": x,
    "x.T": x.T,
    "x[:, ::-2]": x[:, ::-2],
    "a row, broadcast": np.broadcast_to(x[0], (3, 5)),
}
for name, view in views.items():
    print(f"{name:<18} shape {view.shape}, strides {TensorType.of(view).strides}")

# %% [markdown]
# A transpose swaps the strides, a slice multiplies one and moves the offset, and a broadcast is a
# stride of 0. So a kernel needs one rule for all of these. It adds each offset to its pointer once,
# at the start. Look at its loads.


# %%
def loads(function, *args):
    jitted = mf.jit(function, options=mf.Options(schedule="gpu"))
    for line in mf.explain(jitted, *args).kernels[0].source.splitlines():
        if "= in_" in line:
            print(line.strip())


loads(lambda a, b, row: a * b + row, x, x.T.copy().T, x[0])

# %% [markdown]
# A stride of 0 or 1 is written into the source. With 0, the whole term disappears, as `i` did from
# the last load. With 1, the multiplication does, and the driver can see that neighbouring work
# items read neighbouring elements. Any other stride comes with each launch, so that the kernel also
# serves other shapes. If no term is left, as for a single number, the place is 0.
#
# ## Collapsing dimensions
#
# Each axis needs an index, which costs a loop, or a slow division of the work item's number. But
# follow the places that the loops over `x` visit: 0 to 4, then 5 to 9, then 10 to 14. One loop of
# 15 would visit the same places in the same order. The two axes can be *collapsed*.
#
# The test is this: would one more step of the inner loop arrive where the next row starts? In
# numbers, is the outer stride equal to the inner stride times the inner size? It must hold for
# *every* operand, since they share the loops.
#
# | operand, of shape (3, 5) | strides | inner stride times 5 | is it the outer stride? |
# |---|---|---|---|
# | contiguous | (5, 1) | 5 | yes |
# | a row, broadcast | (0, 1) | 5 | no |
# | one number, broadcast | (0, 0) | 0 | yes |
#
# The new loop has the product of the sizes, and the inner strides. It may then collapse with the
# next one.

# %%
cube = np.ones((3, 5, 7), np.float32)
print("Three axes, contiguous:")
loads(lambda a, b: a * b, cube, cube + 1)
print("With a row broadcast, only the first two axes collapse:")
loads(lambda a, row: a * row, cube, cube[0, 0])

# %% [markdown]
# ## Views in the middle of a program
#
# A real LSTM computes all its gates as one array, and then splits it. But a view is a way to read
# memory, and a fused value is never in memory: a work item has only one element of it, in a
# register. It seems that the sum has to be stored first.


# %%
def lstm_cell(cx, from_x, from_h):
    i, f, g, o = np.split(from_x + from_h, 4, axis=1)
    cy = cx * mf.sigmoid(f) + mf.sigmoid(i) * np.tanh(g)
    return np.tanh(cy) * mf.sigmoid(o), cy


random = np.random.default_rng(0)
inputs = [random.standard_normal((64, width), np.float32) for width in (32, 128, 128)]
for skip in (["lift_views"], []):
    compilation = mf.explain(mf.jit(lstm_cell, options=mf.Options(skip=skip)), *inputs)
    print(f"Skipping {skip}: {len(compilation.kernels)} kernel(s)")
show(draw(compilation, step="lift_views", changes=True), "08_lifted")

# %% [markdown]
# But for an elementwise op, `(a + b)[s]` is `a[s] + b[s]`. The pass `lift_views` moves each view up
# until it reaches an array that is in memory anyway. There it is only an offset and strides.
#
# ```text
# before            after
#
#  a     b          a       b
#   \   /           |       |
#    add          slice   slice
#     |              \     /
#   slice              add
# ```
#
# The one addition has become four, one for each gate. Each is a quarter of the size, so the work is
# the same.
#
# ## Concatenation
#
# That is the mirror image. A slice changes where a kernel *loads*, and a concatenation changes
# where it *stores*. It computes nothing: each piece is stored straight into its own slice of the
# result.
#
# ```text
# result   [ piece 0 | piece 1 ]   64 wide
# offset     0         32
# strides    (64, 1)   (64, 1)
# ```


# %%
def side_by_side(*inputs):
    return np.concatenate(lstm_cell(*inputs), axis=1)


compilation = mf.explain(side_by_side, *inputs)
print(len(compilation.kernels), "kernel, with these stores:")
for line in compilation.kernels[0].source.splitlines():
    if "piece_" in line and "out_0" in line:
        print(line.strip())
print("It is right:", np.allclose(mf.jit(side_by_side)(*inputs), side_by_side(*inputs), atol=1e-6))

# %% [markdown]
# On a CPU, `store_float16` writes a vector of floats at once, of which the first `lanes` are in
# use.
#
# ## Predict, then run
#
# `y` is contiguous, with the shape `(4, 6)`. What are the strides of each view? And in `view * 2`,
# do the view's two axes collapse into one loop?
#
# 1. `y[:, :3]`, the left half.
# 2. `y[:, ::2]`, every other column.
# 3. `y[::2]`, every other row.

# %%
y = np.ones((4, 6), np.float32)
for view in (y[:, :3], y[:, ::2], y[::2]):
    print("shape", view.shape, "strides", TensorType.of(view).strides, end=":  ")
    loads(lambda view: view * 2, view)

# %% [markdown]
# **Answers.**
#
# 1. `(6, 1)`, and no. The inner loop has 3 steps of 1, but the next row starts 6 further on.
# 2. `(6, 2)`, and yes: 3 steps of 2 make 6. It has the same shape as the first, and it has gaps
#    too, but they are all equal. It is one loop of 12, with a stride of 2.
# 3. `(12, 1)`, and no. After each row of 6, a whole row is left out.
#
# ## Read next
#
# - Van der Walt, Colbert and Varoquaux, *The NumPy Array: A Structure for Efficient Numerical
#   Computation* (2011). Strides, views and broadcasting, from NumPy's side.
#
# ## Explore
#
#     minifuser explore heat_stencil --step lift_views
#
# ## Exercise `strided_indexing`
#
# Write the expression that every load and store uses.
#
# ## Exercise `collapse_dimensions`
#
# Merge the loops that are really one. Each comes with every operand's stride along it.
