# %% [markdown]
# # 3. The graph IR
#
# **In what form should a compiler hold a program, so that it can check it and change it?**
#
# That form is its *intermediate representation*, or IR. Here is the LSTM cell in minifuser's.

# %%
import numpy as np

import minifuser as mf
from minifuser.ir import Attributes, Symbol
from minifuser.ops import GraphBuilder, lint
from minifuser_course import elementwise_op, show
from minifuser_viz import draw


def lstm_cell(cx, i, f, g, o):
    cy = cx * mf.sigmoid(f) + mf.sigmoid(i) * np.tanh(g)
    return np.tanh(cy) * mf.sigmoid(o), cy


gates = list(np.random.default_rng(0).standard_normal((5, 3, 7), np.float32))
graph = mf.explain(lstm_cell, *gates).steps[0].graph
print(graph)
show(draw(graph), "03_graph")

# %% [markdown]
# ## Values and nodes
#
# Each line is a *node*, and each `%name` a *value*, with a type. A value is defined once and never
# changes. This is called static single assignment, and it makes two questions easy: where does this
# come from, and who needs it?

# %%
cy = graph.outputs[1]
print("cy is made by: ", graph.producers[cy])
print("cy is read by: ", graph.users[cy])
print("its type has:  ", cy.type.dtype, cy.type.shape, "and the strides", cy.type.strides)

# %% [markdown]
# ## Symbols and attributes
#
# A node's kind is a *symbol*: a string that is stored once, and has a small number of its own. What
# is known when compiling, such as an axis, is no input of the node but an *attribute*.

# %%
kind = graph.nodes[0].kind
print(kind, "has the id", kind.id, "and is always one object:", kind is Symbol("sigmoid"))

attributes = Attributes().set("axes", [1]).set("dtype", "f32")
print(attributes, "holds a", attributes.kind_of("axes").value)

# %% [markdown]
# ## Building a graph
#
# A builder gives you `Var`s, whose operators and methods append nodes. A graph means whatever the
# *interpreter* computes, which simply calls NumPy for each node.

# %%
builder = GraphBuilder()
a, b = builder.add_input("a"), builder.add_input("b")
builder.add_output((a * b).tanh().sum(axes=[1]).named("total"))
built = builder.build()
print(built)
print("interpreted:", mf.interpret(built, *gates[:2]).ravel())
print("compiled:   ", mf.jit(built)(*gates[:2]).ravel())

# %% [markdown]
# ## Lint
#
# A compiler's mistakes are hard to find, since they show far from their cause. So `lint` checks
# every rule of the IR. Graphs never change; to break one, we make another, with its nodes reversed.

# %%
try:
    lint(mf.Graph(graph.inputs, graph.nodes[::-1], graph.outputs))
except mf.MinifuserError as error:
    print(error)

# %% [markdown]
# The text reads back too, through the same check, so you can edit a program at any stage.

# %%
edited = mf.parse(str(graph).replace("= add(", "= sub("))
print(
    "cy was", mf.interpret(graph, *gates)[1][0, 0], "and is", mf.interpret(edited, *gates)[1][0, 0]
)

# %% [markdown]
# ## An op is one record
#
# All that the compiler knows of an elementwise op is its name, its meaning in NumPy, and its
# OpenCL. The tracer, the interpreter and the code generator read the same record. In the OpenCL,
# `$a` is the operand, and `$T` its type. Here we swap in our own record for `neg`, and find it in
# the kernel.


# %%
def negation():
    return elementwise_op("neg", np.negative, f="$a * ($T)(-1)")


jitted = mf.jit(lambda x: -x, options=mf.Options(replace={"neg": negation}))
source = mf.explain(jitted, gates[0]).kernels[0].source
print(next(line.strip() for line in source.splitlines() if "neg_1 =" in line))
print(gates[0][0, :3], "becomes", jitted(gates[0])[0, :3])

# %% [markdown]
# Every exercise works in that way: your function takes the place of one part of the real compiler.
# `float16` there is a vector of floats, which the processor works on at once. It is not NumPy's
# dtype.
#
# ## Explore
#
#     minifuser explore lstm_cell --step trace
#
# ## Exercise `new_op`
#
# Write the record for `np.heaviside`, in exercises/new_op.py. Then: `minifuser course check .
# new_op`
