# %% [markdown]
# # 4. Tracing
#
# **How do you get a graph out of a Python function without reading its source?**
#
# You run it, on *stand-ins* that have a shape and a dtype but no numbers. Each operation on one
# adds a node, and works out the shape and dtype of its result. All else is just Python, and simply
# runs. The graph that is left is called a *trace*.
#
# So a trace keeps what was done to the arrays, and forgets how Python got there. Trace this by
# hand:
#
# ```python
# def power(x, n):
#     y = x
#     for _ in range(n - 1):
#         y = y * x
#     return y
# ```
#
# With `n = 3`, the line `y = x` makes no node, since it only gives a stand-in a second name.
# `range(2)` makes none, since no array is involved. The body runs twice, and leaves
# `%a = mul(%x, %x)` and `%b = mul(%a, %x)`. The graph has no loop and no `n`. The loop has been
# *unrolled*, and the graph is right for `n = 3` only.
#
# That is why tracing is popular. Helper functions, classes, lists and dicts all work, and the
# compiler needs to know nothing about them. Here are three steps of an LSTM. Each node remembers
# the line that it came from, its *origin*.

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
# Later stages need the shape and dtype of every value, and a stand-in must be able to answer
# `x.shape`. So each op has a rule that gives the type of its result from those of its operands. For
# elementwise ops, the rule for shapes is *broadcasting*:
#
# 1. Line the shapes up at their right ends. A missing axis counts as size 1.
# 2. On each axis, a size of 1 fits any other: its one element is used all along the axis.
# 3. All the other sizes on that axis must be equal. If they are not, it is an error.
#
# ```text
# a       4  1  3      a       4  3
# b          5  1      b          4
#         -------              ----
# result  4  5  3      error:  3 is not 4
# ```
#
# On the left, the last axis has 3 and 1, which gives 3. The middle one has 1 and 5, which gives 5.
# The first has 4 and nothing, which gives 4. On the right, it does not help that both shapes have a
# 4, since the two are on different axes.
#
# NumPy also converts dtypes without a word, which is called *type promotion*. The tracer makes each
# conversion a `cast` node, so that no later stage needs to know those rules.


# %%
def traced(function, *args):
    print(mf.explain(function, *args).steps[0].graph)


traced(lambda column, row: column * row + 1, np.ones((3, 1), np.float32), np.ones(5, np.int8))

# %% [markdown]
# ## Arrays change, and values do not
#
# NumPy lets you write into an array, but a value in SSA never changes. So a stand-in points at the
# value that its array holds *now*. An assignment makes a new value for the whole array, out of the
# old pieces and the new one, and moves the pointer. This is called *functionalisation*.
#
# ```text
# before   y -> [ y0 y1 y2 y3 y4 y5 y6 ]
#
# y[2] = 0
# after    y -> [ y0 y1 ][ 0 ][ y3 y4 y5 y6 ]
#                 y[:2]         y[3:]
# ```
#
# Find the two slices and the `concatenate` below. A few other nodes are never used, and a pass will
# remove them. It looks like a copy of the whole array, but it need not be one: where the old array
# is no longer needed, the new one can be written over it (lesson 11).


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
# taken would be wrong for the next call. So this function cannot be one graph. minifuser says why,
# and runs it as plain NumPy, which is called a *fallback*.


# %%
def branching(x):
    if x.sum() > 0:
        return x
    return -x


with warnings.catch_warnings(record=True) as caught:
    mf.jit(branching)(gates[0])
print(caught[0].message)

# %% [markdown]
# In a function with more work to fuse, the parts before and after such a line can each be compiled,
# with Python between them. That is a *graph break*, the subject of lesson 20. To keep one graph,
# compute both sides, and choose in the graph.

# %%
traced(lambda x: np.where(x.sum() > 0, x, -x), c)

# %% [markdown]
# A trace runs once, so anything else that must happen on each call is at risk too: printing,
# drawing random numbers, adding to a list. These are *side effects*. A simple tracer, like that of
# lesson 2, would draw the noise below once, keep it as a constant, and add the same noise for ever.
# minifuser notices, and `explain` can be asked first.


# %%
def noisy(x):
    return x + random.standard_normal(x.shape, np.float32)


print(mf.explain(noisy, c).fallback)

# %% [markdown]
# ## Predict, then run
#
# 1. What shape do `(2, 1, 3)` and `(4, 1)` broadcast to?
# 2. An axis may have size 0. What shape do `(0,)` and `(1,)` broadcast to?
# 3. `by_shape` has an `if`. Can it be traced? If so, which ops are in its graph?


# %%
def by_shape(x):
    if x.shape[0] > 5:
        return np.exp(x)
    return np.tanh(x)


print(np.broadcast_shapes((2, 1, 3), (4, 1)))
print(np.broadcast_shapes((0,), (1,)))
traced(by_shape, c)
traced(by_shape, c[:3])

# %% [markdown]
# **Answers.**
#
# 1. `(2, 4, 3)`. The second shape is read as `(1, 4, 1)`.
# 2. `(0,)`. The size 1 gives way to the other size, even to a smaller one. So the rule is not "take
#    the largest".
# 3. Yes. A stand-in knows its shape, so Python gets a real True or False. The graph has only the
#    side that was taken: `exp` for 7 elements, and `tanh` for 3. That is safe, because a call with
#    another shape does not use this trace (lesson 10).
#
# ## Read next
#
# - Reed and others, *torch.fx: Practical Program Capture and Transformation for Deep Learning in
#   Python* (2022). A tracer with stand-ins, and an argument for leaving branches out of the IR.
# - Frostig, Johnson and Leary, *Compiling Machine Learning Programs via High-Level Tracing* (2018).
#   JAX, which asks that a traced function have no side effects.
#
# ## Explore
#
#     minifuser explore layer_norm --step trace
#
# Choose a line of the source, and see its nodes light up.
#
# ## Exercise `broadcasting`
#
# Write the rule that gives every elementwise node its shape, in exercises/broadcasting.py. It takes
# any number of shapes, and the three steps above hold for them all.
