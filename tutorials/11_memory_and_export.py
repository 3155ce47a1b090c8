# %% [markdown]
# # 11. Memory planning, and functions made ahead of time
#
# **Fusion removes most intermediate arrays. Where should the rest live?**
#
# From one kernel to the next, values have to be in memory. Here is an LSTM over several steps. Each
# step's product needs all of the `h` before it, so each step is a kernel of its own.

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
# An array is *live* from the step that makes it to the last that reads it. The whole graph is
# known, so these lifetimes are too. Two arrays that are never live together can have the same
# place. A planner gives each an offset in one block, which is allocated once.

# %%
report = str(compilation)
print(report[report.index("Working memory") :])
show(draw(compilation, memory=True), "11_lifetimes")

# %% [markdown]
# `c` is not in the table. A kernel may write a result *over* an array that dies there, so each `c`
# takes the place of the one before, and the last `h` takes that. They all live in the result's
# memory.
#
# What if the planner is wrong? This one puts everything at offset 0. Nothing crashes.

# %%
careless = mf.jit(
    lstm, options=mf.Options(replace={"memory_planner": lambda lives: [0] * len(lives)})
)
for name, program in [("the real planner", lstm), ("the careless one", careless)]:
    runtime = mf.StaticRuntime(mf.StaticModule(program, [h, c, inputs]))
    print(f"With {name}, the error is {abs(runtime(h, c, inputs) - lstm(h, c, inputs)).max():.1e}")

# %% [markdown]
# Results are never planned. The caller keeps them, and the next call must not write over them.
#
# ## Ahead of time
#
# With its shapes fixed, a program no longer needs Python's source. `export` keeps the graph, and
# the arrays that the function captured, which become its *parameters*.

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
# ## Explore
#
#     minifuser explore transformer_block --step kernels
#
# `minifuser draw transformer_block --memory --course .` draws the lifetimes, with your own planner.
#
# ## Exercise `memory_planner`
#
# Pack the buffers.
