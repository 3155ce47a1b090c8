# %% [markdown]
# # 5. Passes
#
# **When may a compiler replace one computation by another?**
#
# When no input could show the difference. A *pass* is a function from a graph to a graph that means
# the same. A compiler is a sequence of small passes, since each is then easy to write and to test.
# Four of them are in nearly every compiler:
#
# | pass | what it does |
# |---|---|
# | constant folding | computes now what does not depend on the arguments |
# | algebraic simplification | drops arithmetic that changes nothing |
# | common subexpression elimination | computes each thing once |
# | dead code elimination | removes what no result needs |
#
# ## Four passes, by hand
#
# ```text
# %one = Constant 1
# %s   = sqrt(%one)
# %a   = mul(%x, %s)
# %b   = exp(%a)
# %c   = exp(%x)
# %d   = add(%b, %c)
# return %d
# ```
#
# **Fold.** Walk forwards, and note each value whose number you know. `%one` is known, so `sqrt` can
# run now, and `%s` becomes the constant 1. A later node that read only `%s` would fold in turn.
# `%a` does not fold, since it needs `%x`.
#
# **Simplify.** `%a` is now `%x` times 1. Drop it, and let its users read `%x`. So `%b` is
# `exp(%x)`.
#
# **Common subexpressions.** Walk forwards, with a table of the nodes that you have seen. The key is
# all that decides a result: the kind, the inputs, the attributes and the result's type. `%c` has
# the same key as `%b`, so drop it, and `%d` is `add(%b, %b)`. SSA is what makes this safe: `%x`
# cannot have changed between the two lines.
#
# **Dead code.** Walk *backwards*, with a set of needed values that starts as the results. `%d` is
# needed, so `%b` is, so `%x` is. Nothing asks for `%s` or `%one`, and they go. Two nodes are left,
# of six.
#
# One kind of node is neither folded nor removed: one that may raise an error, such as a call of a
# NumPy function that the compiler does not know. The error is part of what the program means. In
# the exercises, `may_raise(node)` tells you.
#
# ## The real passes
#
# Here is an LSTM cell, written carelessly so that the passes have work to do.

# %%
from dataclasses import replace

import numpy as np

import minifuser as mf
from minifuser_course import show
from minifuser_viz import draw


def careless_cell(cx, i, f, g, o):
    scale = np.sqrt(np.ones((), np.float32))
    unused = np.exp(cx)  # noqa: F841
    cy = cx * mf.sigmoid(f) * scale + mf.sigmoid(i) * np.tanh(g)
    again = cx * mf.sigmoid(f) + mf.sigmoid(i) * np.tanh(g)
    return np.tanh(again) * mf.sigmoid(o), cy


gates = list(np.random.default_rng(0).standard_normal((5, 3, 7), np.float32))
compilation = mf.explain(careless_cell, *gates)
for step in compilation.steps[:-1]:
    print(f"{step.name}: {len(step.graph.nodes)} nodes")
    for decision in compilation.decisions:
        if decision.step == step.name:
            print("   ", decision.sentence)
show(draw(compilation, step="common_subexpressions", changes=True), "05_repeats")

# %% [markdown]
# Each pass makes work for the next. Folding turned the scale into a constant. That let `simplify`
# drop the multiplication, which made two computations the same.
#
# `%copy` is the array that `np.ones` made. The passes that did nothing here move views and
# concatenations out of the fuser's way, which is lesson 8's subject.
#
# ## Writing one
#
# Graphs never change, so a pass builds a new one. Most are a single walk, with a dict from each old
# value to the one that now stands for it. Two details cause most mistakes:
#
# - Look up a node's inputs in the dict *before* you examine the node. Otherwise you miss what the
#   walk has just made possible.
# - Look up the graph's outputs too. A result may be a value that you dropped.
#
# This pass knows that `abs(abs(x))` is `abs(x)`.


# %%
def without_double_abs(graph):
    new = {value: value for value in graph.inputs}
    nodes = []
    for old in graph.nodes:
        node = replace(old, inputs=tuple(new[value] for value in old.inputs))
        source = graph.producers.get(node.inputs[0]) if node.kind == "abs" else None
        if source and source.kind == "abs":
            new[old.output] = source.output  # Drop the node. Its readers will read this.
        else:
            nodes.append(node)
            new.update((value, value) for value in node.outputs)
    return mf.Graph(graph.inputs, tuple(nodes), tuple(new[value] for value in graph.outputs))


options = mf.Options(replace={"simplify": without_double_abs})
jitted = mf.jit(lambda x: abs(abs(x)) + 1, options=options)
print(mf.explain(jitted, gates[0]).steps[-2].graph)
print("It is still right:", np.array_equal(jitted(gates[0]), abs(gates[0]) + 1))

# %% [markdown]
# ## Rewrites that look right
#
# Floats are not real numbers. They round after every operation, so the order of operations matters.
# And they include special values:
#
# - Infinity, the result of an overflow or of `1 / 0.0`.
# - NaN, "not a number", the result of `inf - inf` or `inf * 0`.
# - A zero with a minus sign. `-0.0 == 0.0` is true, but they are not the same: `1 / -0.0` is
#   `-inf`. Compare the bits, or use `np.signbit`.
#
# Check `x + 0.0` by hand. For any number but zero, it is `x`. But the sum of two zeros is negative
# only if both are negative. So `-0.0 + 0.0` is `0.0`, and the law fails for exactly one input. Try
# each law of algebra in that way before you trust it.

# %%
x = np.float32([5, 0.1, -0.0, np.inf, 1e-8])
one, three = np.float32(1), np.float32(3)
with np.errstate(invalid="ignore"):
    laws = {
        "x * 1 is x": (x * 1, x),
        "x * 0 is 0": (x * 0, np.zeros_like(x)),
        "x + 0 is x": (x + 0, x),
        "(x + 1) - 1 is x + (1 - 1)": ((x + one) - one, x + (one - one)),
        "x / 3 is x * (1 / 3)": (x / three, x * (one / three)),
    }
for law, (left, right) in laws.items():
    broken = np.flatnonzero(left.view(np.int32) != right.view(np.int32))
    examples = "; ".join(f"for {x[at]!s}, {left[at]!s} is not {right[at]!s}" for at in broken[:1])
    print(f"{law:<28}", examples or "holds here")

# %% [markdown]
# Compilers make such rewrites under the name *fast math*. minifuser aims at NumPy's answer, so
# `simplify` makes none of them. Since every step's graph can be interpreted, a wrong pass is
# caught, and named.
#
# Types can spoil a true law too. If `one` is an array of shape `(3, 5)` and `x` has the shape
# `(5,)`, then `x * one` is larger than `x`, and `x` cannot stand for it.
#
# ## Predict, then run
#
# How many arithmetic ops are left in each, after all the passes?
#
# 1. `x * (2 * 3)`
# 2. `x * 2 * 3`
# 3. `np.exp(x) - np.exp(x)`

# %%
for function in (lambda x: x * (2 * 3), lambda x: x * 2 * 3, lambda x: np.exp(x) - np.exp(x)):
    graph = mf.explain(function, gates[0]).steps[-2].graph
    print([str(node.kind) for node in graph.nodes if node.inputs])

# %% [markdown]
# **Answers.**
#
# 1. One. Python computes `2 * 3` itself, before the tracer sees anything.
# 2. Two. This is `(x * 2) * 3`, and neither product has only constants as inputs. Moving the
#    brackets is called *reassociation*. In general it changes the rounding, so no pass tries it.
# 3. Two: one `exp`, and the subtraction. The second `exp` is a common subexpression. But `e - e` is
#    not always 0: `exp(100)` overflows a `float32`, and `inf - inf` is NaN.
#
# ## Read next
#
# - Goldberg, *What Every Computer Scientist Should Know About Floating-Point Arithmetic* (1991).
#   Read the parts on special values and on optimisers first.
# - Cytron and others, *Efficiently Computing Static Single Assignment Form and the Control
#   Dependence Graph* (1991). The form that makes these passes short.
#
# ## Explore
#
#     minifuser explore softmax --wrong-pass
#
# Press `d` to go to the first step that differs from NumPy. With `--course .` in place of
# `--wrong-pass`, that will be your pass, if it is wrong.
#
# ## Exercise `dead_code`
#
# Remove what no result needs. Keep the nodes that stay in their old order.
#
# ## Exercise `common_subexpressions`
#
# Compute each thing once. Start from the walk in `without_double_abs`.
#
# ## Exercise `fold_constants`
#
# Work out now what does not depend on the arguments. One folded number may lead to another.
#
# ## Exercise `simplify`
#
# Sort the true laws from the false ones, and apply the true.
