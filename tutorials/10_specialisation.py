# %% [markdown]
# # 10. Specialisation
#
# **Compiling takes far longer than running. When can a call use what an earlier one made?**
#
# There are two caches. A *plan* holds for exact shapes and strides, and is cheap to make again. A
# *kernel* takes its sizes as arguments, and is slow to build. Watch which one each call needs.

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
# Run this lesson again, and the builds may be quicker: the driver has a cache of its own, on disk.
#
# ## Argument specs
#
# A cache's key must hold all that the cached thing relies on, and nothing else. Too little gives
# wrong answers, and too much gives needless work. A *spec* sums up some arguments as such a key.

# %%
print(CompleteArgumentSpec([cx]).at(0))
for label, other in [("cx + 1", cx + 1), ("cx.T", cx.T), ("cx[:2]", cx[:2]), ("cx[0]", cx[0])]:
    same = [spec([cx]) == spec([other]) for spec in (CompleteArgumentSpec, ArgumentSpec)]
    print(f"{label:<8} the same complete spec: {same[0]!s:<6} the same rank and dtype: {same[1]}")

# %% [markdown]
# ## Guards
#
# A Python number is an argument of the kernel, so changing it costs nothing. But if Python itself
# looks at it, the trace holds for that value alone. The plan then gets a *guard*, a check before
# each use.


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
# beforehand. If a call fails its guard, the traced graph runs in the interpreter: slower, but
# right.

# %%
module = mf.StaticModule(lstm_cell, gates(2, 3))
runtime = mf.StaticRuntime(module)
strided = [each[:, ::2] for each in gates(2, 6)]
for label, inputs in [("another shape", gates(5, 14)), ("every other column", strided)]:
    watch(label, runtime, *inputs)
    print("   ", runtime.last_path)
show(draw(mf.explain(module, *strided).steps[0].graph), "10_fallback_graph")

# %% [markdown]
# ## Explore
#
#     minifuser explore lstm_cell
#
# Press `o`, put `.T` after one input, and see what changes in the kernel.
#
# ## Exercise `cache_key`
#
# Write the key of the plan cache.
