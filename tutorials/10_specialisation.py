# %% [markdown]
# # 10. Specialisation
#
# **Compiling takes far longer than running. When can a call use what an earlier one made?**
#
# A compiler that knows more can write better code. If it knows that a stride is 1, it can load a
# whole vector at once. To write such a fact into the code is to *specialise*. The price is that the
# code is now wrong for any call in which the fact does not hold.
#
# Work out what is at stake. Say that a kernel takes 300 ms to build and 1 ms to run, where NumPy
# takes 4 ms. Each call saves 3 ms, so the build has paid for itself after 100 calls. But if every
# call needed a new build, the compiler would be 75 times as slow as NumPy.
#
# So minifuser has two caches. A *plan* is a compiled graph, with the launches to make. It holds for
# exact shapes and strides, and is cheap to make again. A *kernel* takes its sizes as arguments, and
# is slow to build.
#
# ```text
# a call
#   |
# a plan for these   -- yes --> run it
# arguments?
#   | no
# trace, fuse, write the source
#   |
# a kernel with      -- yes --> run it
# this source?
#   | no
# build it  ------------------> run it
# ```
#
# Watch how far down each call has to go.

# %%
import time

import numpy as np

import minifuser as mf
from minifuser.runtime import ArgumentSpec, CompleteArgumentSpec
from minifuser_course import show
from minifuser_viz import draw


def lstm_cell(cx, i, f, g, o):
    cy = cx * mf.sigmoid(f) + mf.sigmoid(i) * np.tanh(g)
    return np.tanh(cy) * mf.sigmoid(o), cy


def gates(*shape):
    return list(np.random.default_rng(0).standard_normal((5, *shape), np.float32))


def watch(label, function, *args):
    builds, start = mf.stats().builds, time.perf_counter()
    function(*args)
    milliseconds = (time.perf_counter() - start) * 1000
    print(f"{label:<22}{milliseconds:9.2f} ms, {mf.stats().builds - builds} build(s)")


mf.devices()  # Start the driver, so that it is not counted.
cell, (cx, *others) = mf.jit(lstm_cell), gates(6, 6)
watch("the first call", cell, cx, *others)
watch("other numbers", cell, cx + 1, *others)
watch("another shape", cell, *gates(5, 14))
watch("one input transposed", cell, cx.T, *others)

# %% [markdown]
# Other numbers need nothing new. Another shape needs a new plan, but its source is the same, so
# there is no build. A transposed input changes which strides are 1, and those are written into the
# source (lesson 8). So that call needs both.
#
# Run this lesson again, and the builds may be quicker, since built kernels are also kept on disk.
#
# ## The key of a cache
#
# A cache's key must hold all that the cached thing relies on, and nothing else. Too little gives
# wrong answers, and too much gives needless work.
#
# Find the key of a plan by hand. For each property of an array, ask what would happen if it changed
# and the old plan ran all the same:
#
# | what changed | the old plan would | in the key? |
# |---|---|---|
# | the numbers | read the new ones | no |
# | the address | be given the new one | no |
# | the shape | do too few elements, or run past the end | yes |
# | the strides | pair the wrong elements, as in lesson 2 | yes |
# | the dtype | take the bits of an integer for a float | yes |
#
# A key must also be hashable, since it goes in a dict. And it should not hold the array itself, or
# the cache would keep every argument's memory for ever.
#
# A *spec* sums up some arguments as such a key. A `CompleteArgumentSpec` has the exact sizes and
# strides, and is the key of a plan. An `ArgumentSpec` leaves those out, and keeps the *rank*, which
# is the number of axes.

# %%
print(CompleteArgumentSpec([cx]).at(0))
for label, other in [("cx + 1", cx + 1), ("cx.T", cx.T), ("cx[:2]", cx[:2]), ("cx[0]", cx[0])]:
    same = [spec([cx]) == spec([other]) for spec in (CompleteArgumentSpec, ArgumentSpec)]
    print(f"{label:<8} the same complete spec: {same[0]!s:<6} the same rank and dtype: {same[1]}")

# %% [markdown]
# A key with too little in it gives no error. This one forgets the strides. A square array and its
# transpose have the same shape, so the second call takes the plan of the first.


# %%
def forgetful_key(arrays):
    return tuple((array.shape, array.dtype) for array in arrays)


forgetful = mf.jit(lstm_cell, options=mf.Options(replace={"cache_key": forgetful_key}))
for label, first in [("cx", cx), ("cx.T", cx.T)]:
    error = abs(forgetful(first, *others)[1] - lstm_cell(first, *others)[1]).max()
    print(f"With {label}, the error is {error:.1e}")

# %% [markdown]
# ## Guards
#
# A Python number is an argument of the kernel, so changing it costs nothing. But if Python itself
# looks at it, the trace holds for that value alone. The plan then gets a *guard*, a check before
# each use.
#
# Trace `scaled` by hand. `rate` only meets an array, in `x * rate`, so it becomes an input of the
# graph. But `range(steps)` needs a real integer. With 2 steps the graph is two multiplications, and
# nothing in it shows that it came from `steps`. So the plan keeps the guard `steps == 2`. When a
# guard fails, the function is traced again.


# %%
def scaled(x, rate, steps):
    for _ in range(steps):
        x = x * rate
    return x


jitted = mf.jit(scaled)
watch("rate 0.5, 2 steps", jitted, cx, 0.5, 2)
watch("rate 0.7, 2 steps", jitted, cx, 0.7, 2)
watch("rate 0.7, 3 steps", jitted, cx, 0.7, 3)

# %% [markdown]
# ## The fallback graph
#
# A server cannot stop to build in the middle of a request. A `StaticModule` builds all its kernels
# beforehand, from sample arguments. Its guard asks whether those kernels can serve a call. If not,
# the traced graph runs in the interpreter: slower, but right. This pattern is found in many JIT
# compilers: fast code for the expected case, a cheap check, and general code for the rest.

# %%
module = mf.StaticModule(lstm_cell, gates(2, 3))
runtime = mf.StaticRuntime(module)
strided = [each[:, ::2] for each in gates(2, 6)]
for label, inputs in [("another shape", gates(5, 14)), ("every other column", strided)]:
    watch(label, runtime, *inputs)
    print("   ", runtime.last_path)
show(draw(mf.explain(module, *strided).steps[0].graph), "10_fallback_graph")

# %% [markdown]
# ## Predict, then run
#
# Which of these calls builds a kernel? Remember all the calls above.
#
# 1. `scaled`, with the rate 0.9 and 2 steps.
# 2. `scaled`, with 3 steps, on an array of another shape.
# 3. A new `mf.jit(lstm_cell)`, on the arguments of the very first call.

# %%
watch("rate 0.9, 2 steps", jitted, cx, 0.9, 2)
watch("another shape, 3 steps", jitted, gates(5, 14)[0], 0.7, 3)
watch("a new jit", mf.jit(lstm_cell), cx, *others)

# %% [markdown]
# **Answers.**
#
# None of them.
#
# 1. The plan for 2 steps is still there, beside that for 3. No guard looks at `rate`.
# 2. This needs a new plan, so it is traced again. But it writes the same source as before.
# 3. A new `jit` has no plans, so it traces too. But kernels are found by their source, whichever
#    function wrote it.
#
# ## Read next
#
# - Gal and others, *Trace-based Just-in-Time Type Specialization for Dynamic Languages* (2009).
#   Traces and guards, for JavaScript.
# - Ansel and others, *PyTorch 2: Faster Machine Learning Through Dynamic Python Bytecode
#   Transformation and Graph Compilation* (2024). Read the parts on guards and on dynamic shapes,
#   where one compiled graph serves many sizes.
#
# ## Explore
#
#     minifuser explore lstm_cell
#
# Press `o`, put `.T` after one input, and see what changes in the kernel.
#
# ## Exercise `cache_key`
#
# Write the key of the plan cache, with all that a plan relies on and nothing else.
