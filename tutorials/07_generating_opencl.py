# %% [markdown]
# # 7. Generating OpenCL
#
# **How does a group of nodes become text that a driver can compile, and a person can read?**
#
# By a walk over the group, which writes three kinds of line: a *load* for each input, a statement
# for each node, and a *store* for each result. SSA does most of the work. Each value is defined
# once and before its use, so each can be a C variable, in the same order.
#
# Do it by hand for `np.tanh(a * b)`. Keep a table from each value to its name in C, and look up a
# node's operands there:
#
# | in the group | name | the line |
# |---|---|---|
# | the input `%a` | `v0` | `float v0 = in_0[i];` |
# | the input `%b` | `v1` | `float v1 = in_1[i];` |
# | `%mul = mul(%a, %b)` | `v2` | `float v2 = v0 * v1;` |
# | `%tanh = tanh(%mul)` | `v3` | `float v3 = tanh(v2);` |
# | `return (%tanh)` | | `out_0[i] = v3;` |
#
# The names are made up, since one from the graph, such as `add.1` or `int`, may not be allowed in
# C. A variable for every value costs nothing: the driver's compiler gives out the registers.
#
# Here is the real kernel for the LSTM cell, in its simplest form, which is the one for a GPU. Find
# the three kinds of line at its end.

# %%
import numpy as np

import minifuser as mf
from minifuser.codegen import CodeTemplate, TemplateEnv
from minifuser_course import expression, position, show
from minifuser_viz import draw


def lstm_cell(cx, i, f, g, o):
    cy = cx * mf.sigmoid(f) + mf.sigmoid(i) * np.tanh(g)
    return np.tanh(cy) * mf.sigmoid(o), cy


gates = list(np.random.default_rng(0).standard_normal((5, 3, 7), np.float32))
compilation = mf.explain(mf.jit(lstm_cell, options=mf.Options(schedule="gpu")), *gates)
print(compilation.kernels[0].source)
show(draw(compilation, step="fuse"), "07_group")

# %% [markdown]
# ## Work groups
#
# It is lesson 2's kernel, with three additions. Sizes come in a table, `layout`, so that other
# shapes can use the same text. The pragma stops the driver from rounding `a * b + c` once where
# NumPy rounds twice. And work items come in *work groups* of a fixed size, here 128.
#
# `get_group_id` is the number of the work group, here called `task`. `get_local_id` is that of the
# item within it, here called `worker`. Together they give the element, `i`. With groups of 4, and
# 10 elements:
#
# ```text
# task    0        1        2
# worker  0 1 2 3  0 1 2 3  0 1 2  3
# i       0 1 2 3  4 5 6 7  8 9 10 11
#                               ^^^^^
#                            past the end
# ```
#
# A launch is made of whole groups, so some items in the last have nothing to do. The `if` stops
# them. Nothing checks an index in OpenCL, so without it they would write over memory that belongs
# to something else.
#
# In your own kernels below, a group has just one item. So `task` numbers the items, and no `if` is
# needed.
#
# ## From a number to a place
#
# A work item knows only its number. To find its element in an array of shape `(3, 7)`, it counts
# row by row. Item 17 has the row `17 / 7 = 2`, since C's division of integers rounds towards zero,
# and the column `17 % 7 = 3`.
#
# Where that element lies depends on the array. If its rows are stored one after another, it is at
# `2 * 7 + 3 = 17`. If the array is a single row that is broadcast, it is at 3. So each array, and
# each result too, needs an expression of its own. Lesson 8 has the general rule. Until then,
# `position` writes it for you.
#
# The fuser leaves a `FusionGroup` node, which holds its ops as a graph of their own. `expression`
# gives the C for one of those nodes, from the names of its operands.

# %%
group = compilation.steps[-1].graph.nodes[-1].subgraph
node = group.nodes[1]
print(node, "  is  ", expression(node, ["left", "right"]))
print("Element `task` of", group.inputs[0], "is at", position(group.inputs[0], (3, 7), "task"))

# %% [markdown]
# ## Your own kernel, in the real compiler
#
# Here is a code generator that can only do groups of one op on one array. The compiler puts its
# frame around the text, builds it, and launches one work item for each element, numbered `task`.


# %%
def one_op_kernel(group):
    (x,), (node,) = group.inputs, group.nodes
    shape = node.output.type.shape
    return f"""
        float x = in_0[{position(x, shape, "task")}];
        out_0[{position(node.output, shape, "task")}] = {expression(node, ["x"])};
    """


options = mf.Options(replace={"elementwise_kernel": one_op_kernel})
jitted = mf.jit(lambda x: np.tanh(x), options=options)
source = mf.explain(jitted, gates[0]).kernels[0].source
print(source[source.index("__kernel") :])
print("The largest error is", abs(jitted(gates[0]) - np.tanh(gates[0])).max())

# %% [markdown]
# ## Predict, then run
#
# 1. How many loads and stores does the kernel for `np.tanh(a) * a + a` have?
# 2. And that for `(a + b, a - b)`?
# 3. Is the text of the kernel the same for arrays of 1,000 and of 5,000 elements?


# %%
def gpu_source(function, *args):
    return mf.explain(mf.jit(function, options=mf.Options(schedule="gpu")), *args).kernels[0].source


def both(a, b):
    return a + b, a - b


a, b = np.ones((2, 5000), np.float32)
for source in (gpu_source(lambda a: np.tanh(a) * a + a, a), gpu_source(both, a, b)):
    print(source.count("= in_"), "load(s),", source.count("] = "), "store(s)")
print("The same text:", gpu_source(both, a[:1000], b[:1000]) == gpu_source(both, a, b))

# %% [markdown]
# **Answers.**
#
# 1. One of each. `a` is one value, however many nodes read it, so it gets one variable.
# 2. Two of each. As two kernels, it would have four loads. That is horizontal fusion.
# 3. Yes. The size is read from `layout` when the kernel runs. So one build serves both, which
#    lesson 10 relies on.
#
# ## Optional reading: templates
#
# Only the exercise `template_formatting` depends on this section.
#
# A kernel's text is a fixed frame with holes. Python's own formatting would fight with C's braces,
# and knows nothing of lists or indentation. A `CodeTemplate` does.

# %%
function = CodeTemplate("""\
void $name(long size${,arrays}) {
    $body
}""")
loop = CodeTemplate("""\
for (long i = 0; i < size; i++) {
    $statements
}""")

body = loop.format(statements=["float v = x[i];", "y[i] = v * v;"])
print(function.format(name="square", arrays=["float *x", "float *y"], body=body))
print(function.format(name="nothing", arrays=[], body=[]))

# %% [markdown]
# A hole is written `$key` or `${key}`. One that starts a line takes a list one item a line, all
# indented like the hole. That is how the loop's own lines moved to the right above. Elsewhere a
# list is joined by commas, and `${,arrays}` brings a comma of its own only if it needs one. What
# goes into a hole is not searched for holes again.
#
# An op's expression is a template too. Its types come from an environment, so one text serves them
# all.

# %%
relu = CodeTemplate("max($a, ($T)0)")
for type in ("float", "int4"):
    print(relu.format(TemplateEnv(T=type), a="load_0"))

# %% [markdown]
# ## Read next
#
# - Klöckner and others, *PyCUDA and PyOpenCL: A Scripting-Based Approach to GPU Run-Time Code
#   Generation* (2012). Ways to write kernels from Python, from filling in text to building a syntax
#   tree.
# - Tillet, Kung and Cox, *Triton: An Intermediate Language and Compiler for Tiled Neural Network
#   Computations* (2019). A language in which a kernel describes a whole block of elements, and not
#   one.
#
# ## Explore
#
#     minifuser explore lstm_cell --step kernels --schedule gpu
#
# Choose a line of the kernel, and see which node and which line of Python it came from.
#
# ## Exercise `template_formatting`
#
# This goes with the optional reading. Write the function that fills the holes. Every kernel will
# then be made by it.
#
# ## Exercise `elementwise_kernel`
#
# Make `one_op_kernel` work for any group, as in the table at the top, and run the LSTM cell on it.
