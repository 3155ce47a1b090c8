# %% [markdown]
# # 1. Why fuse?
#
# **If NumPy's loops are already compiled C, what is left for a compiler to gain?**
#
# Each loop is about as fast as it can be. The loss is *between* the loops: one writes a whole array
# to memory, and the next reads it back. In this lesson you count that traffic by hand, remove it,
# and then measure the two limits that decide the speed of any array program on your machine.
#
# This is the cell of an LSTM, a kind of neural network. It will be with us in most lessons. All
# that matters here is that it is a few *elementwise* operations on arrays of one shape: each
# element of a result needs only the elements at the same place in the operands.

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
# A processor computes only on numbers that are in its *registers*. Large arrays live in main
# memory, which is far away. Between the two are *caches*, which keep a copy of what was used
# recently. The nearer a level is, the smaller and the faster it is. These sizes are typical of a
# laptop:
#
# ```text
#  registers     about 1 kB    fastest
#     |
#  L1 cache      32 kB
#     |
#  L2, L3 cache  1 to 30 MB
#     |
#  main memory   16 GB         slowest
# ```
#
# NumPy finishes each operation before it starts the next. If the arrays are larger than the caches,
# the start of a result has left the cache by the time its end is written. So each operation reads
# whole arrays from memory, and writes a whole array back.
#
# Which part takes the time, the arithmetic or the traffic? Do the same additions twice: on arrays
# too large for the caches, and again and again on a piece that fits.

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
# ## Fusion, by hand
#
# A *kernel* is one loop over the elements. To *fuse* operations is to put them in one kernel, which
# takes an element through all of them while it is in a register. NumPy runs `a * b + c` as two
# loops:
#
# ```python
# for k in range(n):
#     t[k] = a[k] * b[k]  # Read a, b. Write t.
# for k in range(n):
#     y[k] = t[k] + c[k]  # Read t, c. Write y.
# ```
#
# Fused, it is one loop, and the array `t` never exists:
#
# ```python
# for k in range(n):
#     y[k] = a[k] * b[k] + c[k]
# ```
#
# With a million `float32` elements, an array is 4 MB. The two loops move six arrays, or 24 MB. The
# fused loop moves four, or 16 MB. The arithmetic is the same.
#
# Now count the LSTM cell. It has five operations with one operand: three `sigmoid` and two `tanh`.
# Each moves two arrays. It has four with two operands, and each of those moves three. That is
# `5 * 2 + 4 * 3 = 22` arrays. Fused, it reads five inputs and writes two results, which is 7. Each
# array here is 8.4 MB, so we expect 185 MB and 59 MB.
#
# `mf.jit` fuses a function, and `mf.explain` counts the bytes.

# %%
fused = mf.jit(lstm_cell)
compilation = mf.explain(fused, *gates)
before, after = compilation.steps[0], compilation.steps[-1]
print(f"Before: {before.kernel_count} kernels move {before.bytes_moved / 1e6:.0f} MB.")
print(f"After: {after.kernel_count} kernel moves {after.bytes_moved / 1e6:.0f} MB.")
show(draw(compilation), "01_fusion")

# %% [markdown]
# In the picture, a thick arrow is a trip through memory. Does the time follow the bytes? NumPy uses
# one core and our kernels use them all, so to be fair, also time our own kernels with fusion turned
# off.

# %%
unfused = mf.jit(lstm_cell, options=mf.Options(skip=["fuse"]))
for name, function in [("NumPy", lstm_cell), ("a kernel an op", unfused), ("fused", fused)]:
    print(f"{name:>15}: {median_seconds(function, *gates) * 1000:6.1f} ms")

# %% [markdown]
# ## The roofline of your machine
#
# A kernel's *arithmetic intensity* is the number of operations that it does for each byte that it
# moves. One `float32` addition reads 8 bytes and writes 4, so its intensity is 1/12.
#
# Two things limit a kernel. Memory delivers at most so many bytes a second, its *bandwidth*. And
# the processor does at most so many operations a second, its *peak*. So:
#
# ```text
# speed <= min(peak, intensity * bandwidth)
# ```
#
# Take a machine with a bandwidth of 24 GB/s and a peak of 96 billion operations a second. Additions
# run at 24 / 12 = 2 billion a second, and the processor waits for 98% of the time. Such a kernel is
# *memory-bound*: more arithmetic on the same bytes would be free. The two limits meet at 96 / 24 =
# 4 operations a byte. Beyond that, a kernel is *compute-bound*. Drawn against the intensity, the
# limit looks like a roof, and is called the *roofline*.
#
# Measure both limits, with polynomials of rising degree. Each moves the same bytes, and does two
# more operations for each degree.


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
# An elementwise NumPy addition sits at the far left, under the slope. Fusion keeps the arithmetic
# and removes bytes, so it moves a program to the right, and up. Once a kernel is under the flat
# part, removing bytes gains little more.
#
# ## Predict, then run
#
# For each function, how many arrays move before fusion, and how many after?
#
# 1. `np.tanh(a * 2 + 1)`
# 2. `a + b`
# 3. `t = a * b`, and then both `t` and `t + c` are returned.


# %%
def both(a, b, c):
    t = a * b
    return t, t + c


a, b, c = gates[:3]
for function, args in [
    (lambda a: np.tanh(a * 2 + 1), [a]),
    (lambda a, b: a + b, [a, b]),
    (both, [a, b, c]),
]:
    steps = mf.explain(function, *args).steps
    print(steps[0].bytes_moved // a.nbytes, "arrays before,", steps[-1].bytes_moved // a.nbytes)

# %% [markdown]
# **Answers.**
#
# 1. Six, and then two. Each of the three operations reads one array and writes one. The numbers 2
#    and 1 are not arrays. A chain of any length fuses to one read and one write.
# 2. Three both times. There is no intermediate array to remove, so fusion gains nothing.
# 3. Six, and then five. The caller wants `t`, so it must be written. Only reading it back is saved.
#
# ## Read next
#
# - Williams, Waterman and Patterson, *Roofline: An Insightful Visual Performance Model for
#   Multicore Architectures* (2009). It is short, and adds lower "ceilings" under the roof.
# - Wulf and McKee, *Hitting the Memory Wall: Implications of the Obvious* (1995). Why the gap
#   between processors and memory was bound to grow.
#
# ## Explore
#
#     minifuser explore lstm_cell
#
# Press the right arrow key to go through the steps, and `?` for the other keys.
#
# ## To try
#
# 1. Make the gates small. At what size does NumPy win, and what is the fused call paying for?
# 2. From the bandwidth and the bytes moved, predict the fused cell's time. Which limit is it at?
