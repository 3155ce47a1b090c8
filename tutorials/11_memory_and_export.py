# %% [markdown]
# # 11. Memory planning, and functions made ahead of time
#
# **Fusion removes most intermediate arrays. Where should the rest live?**
#
# From one kernel to the next, values have to be in memory. The simple way is to allocate each array
# when it is made, and free it after its last use, as NumPy does. But allocating takes time on every
# call, and fresh memory is not in the cache. A compiler sees the whole graph, with every size. So
# it can decide all the places beforehand, which is called *memory planning*.
#
# Here is an LSTM over several steps. Each step's product needs all of the `h` before it, so each
# step is a kernel of its own.

# %%
import tempfile
import zipfile
from pathlib import Path

import numpy as np

import minifuser as mf
from minifuser_course import show
from minifuser_viz import draw

random = np.random.default_rng(0)
w_x, w_h = random.standard_normal((2, 128, 512), np.float32) / 16


def lstm(h, c, inputs):
    for x in inputs:
        i, f, g, o = np.split(x @ w_x + h @ w_h, 4, axis=1)
        c = c * mf.sigmoid(f) + mf.sigmoid(i) * np.tanh(g)
        h = np.tanh(c) * mf.sigmoid(o)
    return h


h, c = np.zeros((2, 64, 128), np.float32)
inputs = random.standard_normal((4, 64, 128), np.float32)
module = mf.StaticModule(lstm, [h, c, inputs])
compilation = mf.explain(module, h, c, inputs)
print(len(compilation.kernels), "kernels")

# %% [markdown]
# ## Liveness
#
# Number the kernels in the order that they run, and call each a *step*. An array is *live* from the
# step that makes it to the last that reads it. Both ends count: a kernel reads its inputs while it
# writes its results, so they must not overlap. Two arrays that are never live together can have the
# same place.
#
# A planner gives each array an *offset* in one block of working memory, which is allocated once.
# Plan these four by hand:
#
# | buffer | first step | last step | bytes |
# |---|--:|--:|--:|
# | a | 0 | 1 | 256 |
# | b | 1 | 2 | 128 |
# | c | 2 | 3 | 192 |
# | d | 3 | 4 | 64 |
#
# Each buffer is a rectangle, as wide as its life and as high as its size. It may slide up and down,
# but not sideways. Take the largest first, since small ones can fill the gaps later, and put each
# as low as it fits:
#
# 1. `a` goes at 0.
# 2. `c` is never live with `a`, so it goes at 0 too.
# 3. `b` is live with `a` in step 1 and with `c` in step 2. It must clear both, so it goes at 256.
# 4. `d` is live only with `c`, so it goes at 192.
#
# ```text
# offset
#    320 |     bbbbbbb
#    256 |     bbbbbbb
#    192 | aaaaaaa     ddddddd
#    128 | aaaaaaa ccccccc
#     64 | aaaaaaa ccccccc
#      0 | aaaaaaa ccccccc
#        +--------------------
#    step   0   1   2   3   4
# ```
#
# That is 384 bytes, where separate arrays would need 640. No plan can be smaller than the busiest
# step, and step 1 needs `256 + 128 = 384`. So this plan is the best. In general the best is NP-hard
# to find, and this *greedy* rule only comes close.
#
# Every offset is a multiple of 64 bytes, the size of a cache line, so that no array starts in the
# middle of one. That is its *alignment*. After a buffer of 100 bytes at 0, the next free place is
# 128.
#
# Here is the plan for the LSTM.

# %%
report = str(compilation)
print(report[report.index("Working memory") :])
show(draw(compilation, memory=True), "11_lifetimes")

# %% [markdown]
# `c` is not in the table. A kernel may write a result *in place*, over an array that dies there, if
# it has no more need of each element that it overwrites. So each `c` takes the place of the one
# before, and the last `h` takes that. They all live in the result's memory.
#
# Results themselves are never planned. The caller keeps them, and the next call must not write over
# them.
#
# ## When the plan is wrong
#
# This planner puts everything at offset 0. The function below keeps the first step's `h` until the
# end, so the later steps write over it. Nothing crashes, and nothing warns. (On a GPU you may see
# no error: minifuser uses the plan only on a device that works in the host's own memory, such as a
# CPU.)


# %%
def with_a_skip(h, c, inputs):
    first = lstm(h, c, inputs[:1])
    second = lstm(first, c, inputs[1:2])
    third = lstm(second, c, inputs[2:3])
    return lstm(third, c, [first])  # The last step's input is the first step's result.


careless = mf.Options(replace={"memory_planner": lambda lives: [0] * len(lives)})
for name, options in [("the real planner", mf.Options()), ("the careless one", careless)]:
    jitted = mf.jit(with_a_skip, options=options)
    runtime = mf.StaticRuntime(mf.StaticModule(jitted, [h, c, inputs]))
    error = abs(runtime(h, c, inputs) - with_a_skip(h, c, inputs)).max()
    print(f"With {name}, the error is {error:.1e}")

# %% [markdown]
# ## Predict, then run
#
# With 4 steps, the LSTM has three intermediate arrays of 32.8 kB, in a block of 65.5 kB.
#
# 1. How large is the block with 6 steps?
# 2. And with 2 steps?

# %%
for steps in (6, 2):
    longer = np.zeros((steps, 64, 128), np.float32)
    report = str(mf.explain(mf.StaticModule(lstm, [h, c, longer]), h, c, longer))
    print(steps, "steps.", report[report.index("Working memory") :].splitlines()[0])

# %% [markdown]
# **Answers.**
#
# 1. The same. Each step reads one `h` and writes the next, so at most two are live. They take turns
#    in two places, however long the sequence is. This is known as *double buffering*.
# 2. 32.8 kB. There is only one intermediate `h`, since the second is the result.
#
# ## Optional reading: ahead of time, and `.mfz` files
#
# No exercise and no later lesson depends on this section.
#
# To compile *ahead of time* is to do so before the program is used, and perhaps on another machine.
# With its shapes fixed, a program no longer needs Python's source. `export` keeps the graph, and
# the arrays that the function captured, which become its *parameters*. A `.mfz` file is a zip
# archive of those.

# %%
function = mf.export(lstm, h, c, inputs)
print(function, "with parameters of shape", [each.shape for each in function.parameters])

with tempfile.TemporaryDirectory() as folder:
    function.save(path := Path(folder, "lstm.mfz"))
    with zipfile.ZipFile(path) as archive:
        archive.printdir()
    loaded = mf.load(path)
print(
    "The loaded function agrees:", np.allclose(loaded(h, c, inputs), lstm(h, c, inputs), atol=1e-5)
)

# %% [markdown]
# The file holds no kernel. They are generated again from the graph, for whichever device is there.
# So opening a stranger's file runs none of their code. The price of fixed shapes is that others are
# refused.

# %%
try:
    loaded(h[:3], c, inputs)
except mf.MinifuserError as error:
    print(error)

# %% [markdown]
# ## Read next
#
# - Pisarchyk and Lee, *Efficient Memory Management for Deep Neural Net Inference* (2020). It
#   compares several planners, among them the one above, as "greedy by size".
# - Chen and others, *Training Deep Nets with Sublinear Memory Cost* (2016). It starts from sharing
#   and writing in place, and goes on to computing values again so that their lives are shorter.
#
# ## Explore
#
#     minifuser explore transformer_block --step kernels
#
# `minifuser draw transformer_block --memory --course .` draws the lifetimes, with your own planner.
#
# ## Exercise `memory_planner`
#
# Pack the buffers. Return the offsets in the order that the buffers were given, whatever order you
# place them in.
