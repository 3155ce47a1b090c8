# %% [markdown]
# # 5. Passes
#
# **When may a compiler replace one computation by another?**
#
# A *pass* is a function from a graph to a graph that means the same. Here is an LSTM cell, written
# carelessly so that the passes have work to do.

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
# Each pass is small, and makes work for the next. Folding turned the scale into a constant. That
# let `simplify` drop the multiplication, which made two computations the same.
#
# `%copy` is the array that `np.ones` made. The passes that did nothing here move views and
# concatenations out of the fuser's way, which is lesson 8's subject.
#
# ## Writing one
#
# Graphs never change, so a pass builds a new one. Most are a single walk, with a dict from each old
# value to the one that now stands for it. This one knows that `abs(abs(x))` is `abs(x)`.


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
# Floats are not real numbers. They round, and they include infinities, NaN, and a zero with a minus
# sign, which matters because `1 / -0.0` is `-inf`. So try each law of algebra before you trust it.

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
# Compilers make such rewrites under the name *fast math*. minifuser promises NumPy's answer, so it
# makes none. Since every step's graph can be interpreted, a wrong pass is caught, and named.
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
# Remove what no result needs.
#
# ## Exercise `common_subexpressions`
#
# Compute each thing once.
#
# ## Exercise `fold_constants`
#
# Work out now what does not depend on the arguments.
#
# ## Exercise `simplify`
#
# Sort the true laws from the false ones, and apply the true.
