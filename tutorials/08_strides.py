# %% [markdown]
# # 8. Strides, broadcasting, views and concatenation
#
# **A kernel reads plain memory. How can it take a transpose, a slice or a broadcast without a
# copy?**
#
# An array is a pointer, a shape, and one *stride* for each axis: how far to move for one step along
# it. Element `[i, j]` is at `i * stride_0 + j * stride_1`. A *view* changes only those numbers.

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
# A broadcast is a stride of 0. So a kernel needs one rule for all of these. Look at its loads.


# %%
def loads(function, *args):
    jitted = mf.jit(function, options=mf.Options(schedule="gpu"))
    for line in mf.explain(jitted, *args).kernels[0].source.splitlines():
        if "= in_" in line:
            print(line.strip())


loads(lambda a, b, row: a * b + row, x, x.T.copy().T, x[0])

# %% [markdown]
# A stride of 0 or 1 is written into the source. Any other comes with each launch.
#
# ## Collapsing dimensions
#
# Each axis needs an index, which costs a loop, or a slow division of the work item's number. But if
# every operand just runs on from the end of one row to the start of the next, two axes are really
# one.

# %%
cube = np.ones((3, 5, 7), np.float32)
print("Three axes, contiguous:")
loads(lambda a, b: a * b, cube, cube + 1)
print("With a row broadcast, only the first two axes collapse:")
loads(lambda a, row: a * row, cube, cube[0, 0])

# %% [markdown]
# ## Views in the middle of a program
#
# A real LSTM computes all its gates as one array, and then splits it. But a slice of a value that
# lives in a register makes no sense. It seems that the sum has to be stored first.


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
# But `(a + b)[s]` is `a[s] + b[s]`. The pass `lift_views` moves each view up until it
# reaches an array that is in memory anyway. There it is only an offset and strides.
#
# ## Concatenation
#
# That is the mirror image. It computes nothing: each piece is stored straight into its own slice of
# the result.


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
# This is the CPU's kernel. `store_float16` writes a vector of floats at once, of which the first
# `lanes` are in use.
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
# Merge the loops that are really one.
