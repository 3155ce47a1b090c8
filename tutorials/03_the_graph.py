# %% [markdown]
# # 3. The graph IR
#
# **In what form should a compiler hold a program, so that it can check it and change it?**
#
# Python's source is a poor form for that. One line holds many operations, a name can mean different
# arrays at different times, and nothing says what shape they have. So a compiler translates the
# program into a simpler language of its own, the *intermediate representation*, or IR. Every later
# stage reads the IR and writes it.
#
# Here is the LSTM cell in minifuser's.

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
# Each line is a *node*: one operation, or *op*. Each `%name` is a *value*, with a type.
#
# ```text
# %cy : f32[3,7] = add(%mul, %mul.1)
#  |     |   |      |   |
#  |     |   shape  |   inputs
#  |     dtype      kind
#  output
# ```
#
# A value is defined once and never changes. This is called *static single assignment*, or SSA. To
# put a program in that form by hand, give each operation a line, and each result a new name:
#
# | Python | SSA |
# |---|---|
# | `x = x * y` | `%a = mul(%x, %y)` |
# | `x = x + y` | `%b = add(%a, %y)` |
# | `return np.tanh(x) * x` | `%c = tanh(%b)`, then `%d = mul(%c, %b)` |
#
# In Python, `x` meant three different arrays, and you had to read from the top to know which. In
# SSA, two questions are easy. Where does `%b` come from? From the one node that defines it, its
# *producer*. Who needs it? The nodes that name it, its *users*: here the `tanh` and the last `mul`.
# Those links are the edges of the graph in the picture.

# %%
cy = graph.outputs[1]
print("cy is made by: ", graph.producers[cy])
print("cy is read by: ", graph.users[cy])
print("its type has:  ", cy.type.dtype, cy.type.shape, "and the strides", cy.type.strides)

# %% [markdown]
# The *strides* say how the elements lie in memory, which is the subject of lesson 8.
#
# What is known when compiling, such as the axis of a sum, is no input of the node but an
# *attribute*. It is printed in square brackets, as in `sum[axes=[1]](%x)`.
#
# ## Building a graph
#
# A builder gives you `Var`s, whose operators and methods append nodes. The inputs below have no
# shape yet, so their type is only `Tensor`.
#
# What does a graph mean? Whatever the *interpreter* computes, which simply calls NumPy for each
# node in turn. It is slow, but so simple that we can trust it. So we can test every clever stage of
# the compiler against it.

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
# A compiler's mistakes are hard to find, since they show far from their cause. A pass puts two
# nodes in the wrong order, and much later a kernel gives a strange number. So `lint` checks the
# rules of the IR: for example, that each value is defined once, and before it is used. Other
# compilers call this a *verifier*.
#
# Graphs never change; to break one, we make another, with its nodes reversed.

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
# All that the compiler needs to run an elementwise op is its name, its meaning in NumPy, and its
# OpenCL. The tracer, the interpreter and the code generator read the same record. In the OpenCL,
# `$a` is the first operand, `$b` the second, and `$T` their type. Here we swap in our own record
# for `neg`, and find it in the kernel.


# %%
def negation():
    return elementwise_op("neg", np.negative, f="$a * ($T)(-1)")


jitted = mf.jit(lambda x: -x, options=mf.Options(replace={"neg": negation}))
source = mf.explain(jitted, gates[0]).kernels[0].source
print(next(line.strip() for line in source.splitlines() if "neg_1 =" in line))
print(gates[0][0, :3], "becomes", jitted(gates[0])[0, :3])

# %% [markdown]
# Every exercise works in that way: your function takes the place of one part of the real compiler.
#
# On a CPU, `$T` became `float16`. That is a *vector* of 16 floats, which the processor works on at
# once. It is not NumPy's dtype. The same text must serve for a float and for a vector, which gives
# two rules. Write a number as `($T)0`, so that it has the right type. And choose with
# `condition ? x : y`, which chooses in each of the vector's places separately.
#
# Work one out: `np.maximum(a, 0)`. Here are two attempts:
#
# | `a` | NumPy | `$a > ($T)0 ? $a : ($T)0` | `$a < ($T)0 ? ($T)0 : $a` |
# |---|---|---|---|
# | 2 | 2 | 2 | 2 |
# | -2 | 0 | 0 | 0 |
# | NaN | NaN | 0, which is wrong | NaN |
#
# With a NaN ("not a number"), `<`, `>` and `==` are all false. So a NaN always takes the last
# branch, and that is the branch in which to handle it.
#
# ## Predict, then run
#
# 1. How many nodes does the graph of `twice` have? What happens to the name `x`?
# 2. How many nodes use the input `x` in that graph?
# 3. The text below defines `%y` twice. Python would allow that. Does `parse`?


# %%
def twice(x):
    y = x * x
    x = y + x
    return x * y


small = mf.explain(twice, gates[0]).steps[0].graph
print(small)
print("The input is used by", {node.name for node in small.users[small.inputs[0]]})
try:
    mf.parse("""graph(%x : f32[3]):
      %y : f32[3] = exp(%x)
      %y : f32[3] = neg(%y)
      return (%y)""")
except mf.MinifuserError as error:
    print(error)

# %% [markdown]
# **Answers.**
#
# 1. Three, one for each operation. An assignment makes no node. The second `x` is a new value, with
#    a name of its own.
# 2. Two: the first product and the sum. The last line of Python reads the new `x`.
# 3. No. With two definitions, "the producer of `%y`" would have no meaning.
#
# ## Optional reading: symbol interning
#
# No later lesson depends on this. A node's kind is a *symbol*: a string that is stored once, and
# has a small number of its own. Making the same symbol again gives the same object, which is called
# *interning*. Two kinds can then be compared without looking at their letters. Attributes are kept
# in a small table, in which each entry knows what kind of thing it holds.

# %%
kind = graph.nodes[0].kind
print(kind, "has the id", kind.id, "and is always one object:", kind is Symbol("sigmoid"))

attributes = Attributes().set("axes", [1]).set("dtype", "f32")
print(attributes, "holds a", attributes.kind_of("axes").value)

# %% [markdown]
# ## Read next
#
# - Cytron and others, *Efficiently Computing Static Single Assignment Form and the Control
#   Dependence Graph* (1991). SSA for programs with branches and loops, which our graphs do not
#   have.
# - Lattner and others, *MLIR: Scaling Compiler Infrastructure for Domain Specific Computation*
#   (2021). You will recognise its values, attributes, verifiers and printed form.
#
# ## Explore
#
#     minifuser explore lstm_cell --step trace
#
# ## Exercise `new_op`
#
# Write the record for `np.heaviside`, in exercises/new_op.py. Make a table like the one above
# first, with a row for NaN. Then: `minifuser course check . new_op`
