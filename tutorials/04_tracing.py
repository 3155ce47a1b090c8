# %% [markdown]
# # 4. Tracing
#
# **How do you get a graph out of a Python function without reading its source?**
#
# You run it, on stand-ins that have a shape and a dtype but no numbers. Each operation on one adds
# a node, and works out the shape and dtype of its result. All else is just Python, and simply runs.

# %%
import warnings

import numpy as np

import minifuser as mf
from minifuser_course import show
from minifuser_viz import draw


def lstm_cell(cx, i, f, g, o):
    cy = cx * mf.sigmoid(f) + mf.sigmoid(i) * np.tanh(g)
    return np.tanh(cy) * mf.sigmoid(o), cy


def three_steps(c, i, f, g, o):
    for step in range(len(i)):
        h, c = lstm_cell(c, i[step], f[step], g[step], o[step])
    return h


random = np.random.default_rng(0)
c, gates = np.zeros(7, np.float32), list(random.standard_normal((4, 3, 7), np.float32))
graph = mf.explain(three_steps, c, *gates).steps[0].graph
print("The call and the loop have gone. There are", len(graph.nodes), "nodes, such as:")
for node in graph.nodes[:4]:
    print(f"  {node}    from `{node.origin.text}`")
show(draw(graph), "04_unrolled")

# %% [markdown]
# ## Types are worked out on the way
#
# NumPy broadcasts and converts without a word. The tracer makes each conversion a node, and gives
# each result its broadcast shape. Shapes are lined up at their right ends, and a size of 1 fits any
# other.


# %%
def traced(function, *args):
    print(mf.explain(function, *args).steps[0].graph)


traced(lambda column, row: column * row + 1, np.ones((3, 1), np.float32), np.ones(5, np.int8))

# %% [markdown]
# ## Arrays change, and values do not
#
# A stand-in points at the value that its array holds now. An assignment makes a new value for the
# whole array, out of the old pieces and the new one, and moves the pointer.


# %%
def with_a_zero(x):
    y = x + 1
    y[2] = 0
    return y


traced(with_a_zero, c)

# %% [markdown]
# ## What cannot be traced
#
# `if` needs a real True or False, and a stand-in has no numbers. Recording only the side that was
# taken would be wrong for the next call. So minifuser gives up, says why, and runs plain NumPy.


# %%
def branching(x):
    if x.sum() > 0:
        return x
    return -x


with warnings.catch_warnings(record=True) as caught:
    mf.jit(branching)(gates[0])
print(caught[0].message)

# %% [markdown]
# The cure is to compute both sides, and choose in the graph.

# %%
traced(lambda x: np.where(x.sum() > 0, x, -x), c)

# %% [markdown]
# A trace runs once, so anything else that must happen on each call is at risk too: printing,
# drawing random numbers, adding to a list. Many tracers silently freeze those. `explain` can be
# asked first.


# %%
def noisy(x):
    return x + random.standard_normal(x.shape, np.float32)


print(mf.explain(noisy, c).fallback)

# %% [markdown]
# ## Explore
#
#     minifuser explore layer_norm --step trace
#
# Choose a line of the source, and see its nodes light up.
#
# ## Exercise `broadcasting`
#
# Write the rule that gives every elementwise node its shape, in exercises/broadcasting.py.
