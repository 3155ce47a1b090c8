# %% [markdown]
# # 7. Generating OpenCL
#
# **How does a group of nodes become text that a driver can compile, and a person can read?**
#
# Start with the real kernel for the LSTM cell, in its simplest form, which is the one for a GPU.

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
# It is lesson 2's kernel, with three additions. Sizes come in a table, so that other shapes can use
# the same text. Work items come in *work groups* of a fixed size, so some in the last have nothing
# to do. And the pragma stops the driver from rounding `a * b + c` once where NumPy rounds twice.
#
# `get_group_id` is the number of the work group, here called `task`. `get_local_id` is that of the
# item within it, here called `worker`. Together they give the element, `i`. In your own kernels
# below, a group has just one item, so `task` numbers the items.
#
# ## Templates
#
# Such text is a fixed frame with holes. Python's own formatting would fight with C's braces, and
# knows nothing of lists or indentation. A `CodeTemplate` does.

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
# A hole that starts a line takes a list one item a line, all indented like the hole. Elsewhere a
# list is joined by commas, and `${,arrays}` brings a comma of its own only if it needs one.
#
# An op's expression is a template too. Its types come from an environment, so one text serves them
# all.

# %%
relu = CodeTemplate("max($a, ($T)0)")
for type in ("float", "int4"):
    print(relu.format(TemplateEnv(T=type), a="load_0"))

# %% [markdown]
# ## Your own kernel, in the real compiler
#
# The fuser leaves a `FusionGroup` node, which holds its ops as a graph of their own. Code
# generation is a walk over that graph. Two tools give the C for a node, and for the place of an
# element.

# %%
group = compilation.steps[-1].graph.nodes[-1].subgraph
node = group.nodes[1]
print(node, "  is  ", expression(node, ["left", "right"]))
print("Element `task` of", group.inputs[0], "is at", position(group.inputs[0], (3, 7), "task"))

# %% [markdown]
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
# ## Explore
#
#     minifuser explore lstm_cell --step kernels --schedule gpu
#
# Choose a line of the kernel, and see which node and which line of Python it came from.
#
# ## Exercise `template_formatting`
#
# Write the function that fills the holes. Every kernel will then be made by it.
#
# ## Exercise `elementwise_kernel`
#
# Make `one_op_kernel` work for any group, and run the LSTM cell on it.
