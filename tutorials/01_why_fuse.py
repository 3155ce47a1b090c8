# %% [markdown]
# # 1. Why fuse?
#
# **If NumPy's loops are already compiled C, what is left for a compiler to gain?**
#
# This is the cell of an LSTM, a kind of neural network. It will be with us in every lesson. All
# that matters here is that it is a few elementwise operations on arrays of one shape.

# %%
import numpy as np
from matplotlib.figure import Figure

import minifuser as mf
from minifuser_course import median_seconds, show
from minifuser_viz import draw


def lstm_cell(cx, i, f, g, o):
    cy = cx * mf.sigmoid(f) + mf.sigmoid(i) * np.tanh(g)
    return np.tanh(cy) * mf.sigmoid(o), cy


random = np.random.default_rng(0)
gates = [random.standard_normal((1024, 2048), np.float32) for _ in range(5)]
print(f"NumPy takes {median_seconds(lstm_cell, *gates) * 1000:.1f} ms.")

# %% [markdown]
# ## Arithmetic is cheap, and memory is not
#
# NumPy finishes each operation before it starts the next. So each reads whole arrays from memory,
# and writes a whole array back. Which part takes the time? Do the same additions twice: on arrays
# too large for the processor's caches, and again and again on a piece that fits.

# %%
large, large_result = np.ones((2, 1 << 25), np.float32)
pieces = 2048
small, result = np.ones((2, large.size // pieces), np.float32)


def in_cache():
    for _ in range(pieces):
        np.add(small, small, out=result)


ratio = median_seconds(np.add, large, large, large_result) / median_seconds(in_cache)
print(f"The same {large.size:,} additions take {ratio:.1f} times as long from memory.")

# %% [markdown]
# ## Fusion
#
# A *kernel* is one loop over the elements. To *fuse* operations is to put them in one kernel, which
# takes an element through all of them while it is in a register. The arrays in between then never
# exist. `mf.jit` does that, and `mf.explain` counts the bytes.

# %%
fused = mf.jit(lstm_cell)
compilation = mf.explain(fused, *gates)
before, after = compilation.steps[0], compilation.steps[-1]
print(f"Before: {before.kernel_count} kernels move {before.bytes_moved / 1e6:.0f} MB.")
print(f"After: {after.kernel_count} kernel moves {after.bytes_moved / 1e6:.0f} MB.")
show(draw(compilation), "01_fusion")

# %% [markdown]
# In the picture, a thick arrow is a trip through memory. Does the time follow the bytes? To be
# fair, also time our own kernels with fusion turned off.

# %%
unfused = mf.jit(lstm_cell, options=mf.Options(skip=["fuse"]))
for name, function in [("NumPy", lstm_cell), ("a kernel an op", unfused), ("fused", fused)]:
    print(f"{name:>15}: {median_seconds(function, *gates) * 1000:6.1f} ms")

# %% [markdown]
# ## The roofline of your machine
#
# A kernel's *intensity* is its arithmetic for each byte that it moves. At a low intensity it waits
# for memory, so more arithmetic is free. At some point the processor becomes the limit. Measure
# both limits, with polynomials of rising degree: each moves the same bytes.


# %%
def polynomial(x, degree):
    y = x
    for _ in range(degree):
        y = y * x + 0.5
    return y


x = np.full(1 << 24, 0.5, np.float32)
degrees = np.array([1, 2, 4, 8, 16, 32, 64])
seconds = np.array([median_seconds(mf.jit(polynomial), x, int(degree)) for degree in degrees])
operations, moved = 2 * degrees * x.size, 2 * x.nbytes
intensity, speed = operations / moved, operations / seconds / 1e9
bandwidth, peak = (moved / seconds).max() / 1e9, speed.max()
print(
    f"Memory gives {bandwidth:.0f} GB/s, and the processor {peak:.0f} billion operations a second."
)
print(f"So up to {peak / bandwidth:.1f} operations for each byte come for free.")

figure = Figure(figsize=(6.5, 4), layout="constrained")
axes = figure.add_subplot(xlabel="operations for each byte", ylabel="billion operations a second")
span = np.geomspace(0.05, 32, 200)
axes.loglog(span, np.minimum(span * bandwidth, peak), color="grey", label="the roofline")
axes.loglog(intensity, speed, "o", label="fused polynomials")
numpy_speed = x.size / median_seconds(np.add, x, x + 1) / 1e9
axes.loglog(1 / (3 * x.itemsize), numpy_speed, "s", label="one NumPy addition")
axes.legend()
show(figure, "01_roofline")

# %% [markdown]
# Every NumPy operation sits at the far left, under the slope. Fusion moves a program to the right.
#
# ## Explore
#
#     minifuser explore lstm_cell
#
# Press `→` to go through the steps, and `?` for the other keys.
#
# ## To try
#
# 1. Make the gates small. At what size does NumPy win, and what is the fused call paying for?
# 2. From the bandwidth and the bytes moved, predict the fused cell's time. Which limit is it at?
