# %% [markdown]
# # 14. Gradients
#
# **Training needs the slope of a loss in every weight. How much more compiler does that take?**
#
# One pass. A *loss* is one number that says how wrong a model is. To find its slope in one weight,
# you could nudge that weight and run the program again. But for a million weights, that is a
# million runs.
#
# Instead, walk the graph backwards, carrying for each value its *gradient*: how much the loss moves
# when that value does. At each node, the chain rule turns the result's gradient into its operands'.
# One walk gives the gradient of every weight. This is *reverse-mode automatic differentiation*, or
# *backpropagation*.
#
# Do it by hand for `y = sin(x) * x`, at `x = 1`. Going forwards, `s = sin(x)` is 0.841, and so is
# `y`. Going backwards:
#
# | node | the gradient of its result | it sends back |
# |---|---|---|
# | `y = s * x` | 1, since `y` is the loss | `1 * x = 1` to `s`, and `1 * s = 0.841` to `x` |
# | `s = sin(x)` | 1, from the line above | `1 * cos(x) = 0.540` to `x` |
#
# `x` is used twice, so two gradients come back to it, and are added: about 1.38. The pass does the
# same, but it writes nodes where we wrote numbers.

# %%
import numpy as np
from matplotlib.figure import Figure

import minifuser as mf
from minifuser_course import show
from minifuser_viz import draw


def wave(x):
    return np.sin(x) * x


x, nudge = np.float32(1), np.float32(0.01)
print(mf.explain(mf.grad(wave), x).steps[1].graph)
print("The gradient:", mf.grad(wave)(x))
print("By nudging x:", (wave(x + nudge) - wave(x - nudge)) / (2 * nudge))

# %% [markdown]
# The backward nodes are ordinary nodes. So every pass that you have seen works on them, and they
# can be differentiated again: `mf.grad(mf.grad(wave))` works.
#
# ## A rule
#
# Each op has a *derivative rule*. It gets the result's gradient `g`, the result `y` and the
# operands, as the `Var`s of lesson 3. For each operand, it returns `g` times the slope of `y` in
# that operand.
#
# | op | the slopes | the rule |
# |---|---|---|
# | `y = a - b` | 1 and -1 | `g, -g` |
# | `y = a * b` | `b` and `a` | `g * b, g * a` |
# | `y = exp(a)` | `exp(a)` | `g * y` |
# | `y = tanh(a)` | `1 - tanh(a) ** 2` | `g * (1 - y * y)` |
#
# The last two use `y`, which the forward nodes have computed already. To derive a new rule, hold
# one operand still and differentiate in the other. Then check it by nudging.
#
# ## Undoing a broadcast
#
# A gradient must have the shape of its value. But a broadcast uses each element many times, and
# each use sends a gradient back. So the gradient of a broadcast is a sum.
#
# ```text
# forwards          backwards
#
#   b0 b1 b2          5  7  9
#   |  |  |           ^  ^  ^   sum
#   b0 b1 b2          1  2  3
#   b0 b1 b2          4  5  6
# ```
#
# Broadcasting does two things: it adds axes on the left, and it stretches those of size 1. Say that
# an operand of shape `(3, 1)` was broadcast to `(2, 3, 5)`. Pad its shape on the left, to
# `(1, 3, 1)`. Axes 0 and 2 differ from the gradient's, so sum over those, which leaves `(1, 3, 1)`.
# Then reshape to `(3, 1)`. This is done once for all ops, so no rule has to think of it.

# %%
rows, bias = np.ones((4, 3), np.float32), np.zeros(3, np.float32)
print(f"A bias on {len(rows)} rows has the gradient", mf.grad(lambda b: (rows + b).sum())(bias))

# %% [markdown]
# ## Fusion pays twice
#
# The backward nodes are elementwise too, and they read the forward values. Fused, those never leave
# their registers. `vjp` gives a function's results, and a function from their gradients to its
# inputs'. The name is short for *vector-Jacobian product*.


# %%
def lstm_cell(cx, i, f, g, o):
    cy = cx * mf.sigmoid(f) + mf.sigmoid(i) * np.tanh(g)
    return np.tanh(cy) * mf.sigmoid(o), cy


def both_ways(gates, d_hy, d_cy):
    results, pullback = mf.vjp(lstm_cell, *gates)
    return results, pullback((d_hy, d_cy))


random = np.random.default_rng(0)
*gates, d_hy, d_cy = random.standard_normal((7, 256, 256), np.float32)
compilation = mf.explain(both_ways, gates, d_hy, d_cy)
for step in (compilation.steps[1], compilation.steps[-1]):
    print(f"{step.name}: {step.kernel_count} kernel(s), {step.bytes_moved / 1e6:.1f} MB moved")
show(draw(compilation, step="fuse"), "14_both_ways")

# %% [markdown]
# ## Save or recompute
#
# Across matrix products, the backward nodes are seldom in the same kernel as the forward value that
# they need. It then waits in memory. The first layer's values wait longest, since the backward walk
# reaches them last:
#
# ```text
# forwards  1 -> 2 -> 3 -> loss
#           |    |    |     |    saved values
# backwards 1 <- 2 <- 3 <---'
# ```
#
# That is why training needs so much more memory than running a model. If a value is cheap, it is
# better to compute it again, which is called *rematerialisation*. Below, `z` comes from a product,
# and is saved. `gate` is only two operations away from `z`, so keeping it too would be a waste.


# %%
def layer(w, x):
    z = x @ w
    gate = z * z + 1
    return ((z / gate) @ w).sum() ** 2


w, batch = random.standard_normal((2, 512, 512), np.float32)
for decision in mf.explain(mf.grad(layer), w, batch).decisions:
    if decision.step == "differentiate":
        print(decision.sentence)

# %% [markdown]
# ## Train an LSTM
#
# It is shown a few numbers, one at a time, and must then recall the first. Each step moves every
# weight a little against its gradient, which is *gradient descent*. `speeds` keeps a fading sum of
# the past gradients, the *momentum*. The whole step is one jitted function: the network, its
# gradients, and the update.

# %%
SIZE, STEPS = 16, 4


def loss(weights, sequences):
    h = c = np.zeros((len(sequences), SIZE), np.float32)
    for step in range(STEPS):
        gates = sequences[:, step, None] * weights["in"] + h @ weights["hidden"] + weights["bias"]
        h, c = lstm_cell(c, *np.split(gates, 4, axis=1))
    return ((h @ weights["out"] - sequences[:, 0]) ** 2).mean()


@mf.jit(strict=True)
def training_step(weights, speeds, sequences, rate):
    error, gradients = mf.value_and_grad(loss)(weights, sequences)
    for name, gradient in gradients.items():
        speeds[name][...] = 0.9 * speeds[name] + gradient
        weights[name] -= rate * speeds[name]
    return error


shapes = {"in": 4 * SIZE, "hidden": (SIZE, 4 * SIZE), "bias": 4 * SIZE, "out": SIZE}
weights = {name: random.standard_normal(shape, np.float32) / 3 for name, shape in shapes.items()}
speeds = {name: np.zeros_like(array) for name, array in weights.items()}
losses, builds = [], []
for step, rate in enumerate(np.linspace(0.1, 0, 1000).tolist()):
    sequences = random.uniform(-1, 1, (64, STEPS)).astype(np.float32)
    losses.append(training_step(weights, speeds, sequences, rate))
    builds.append(mf.stats().builds)
    if step % 250 == 0:
        print(f"Step {step:>3}: the loss is {losses[-1]:.4f}")
print(f"The loss fell from {losses[0]:.3f} to {losses[-1]:.4f}.")
print("Kernels built after the first step:", builds[-1] - builds[0])

figure = Figure(figsize=(6.5, 3.5), layout="constrained")
figure.add_subplot(xlabel="step", ylabel="mean squared error").semilogy(losses)
show(figure, "14_loss")

# %% [markdown]
# ## Predict, then run
#
# 1. What is the gradient of `x * x * x` at `x = 2`? How many gradients come back to `x`?
# 2. A column of shape `(4, 1)` is added to an array of shape `(4, 3)`, and all is summed. What is
#    the column's gradient?
# 3. What is the gradient of `x.max()` at `[1, 5, 2]`?

# %%
for function, point in [
    (lambda x: x * x * x, np.float32(2)),
    (lambda column: (column + np.ones((4, 3), np.float32)).sum(), np.zeros((4, 1), np.float32)),
    (lambda x: x.max(), np.float32([1, 5, 2])),
]:
    graph = mf.explain(mf.grad(function), point).steps[1].graph
    print(mf.interpret(graph, point).tolist())

# %% [markdown]
# **Answers.**
#
# 1. 12. Three gradients come back, one for each use, and each is 4.
# 2. It has the shape `(4, 1)`, and each element is 3, since each was used three times.
# 3. `[0, 1, 0]`. A small change in the 1 or the 2 does not move the maximum.
#
# ## Read next
#
# - Baydin, Pearlmutter, Radul and Siskind, *Automatic Differentiation in Machine Learning: a
#   Survey* (2018). Forward and reverse mode, with examples worked in tables.
# - Chen and others, *Training Deep Nets with Sublinear Memory Cost* (2016). Save only some layers'
#   values, and compute the rest again.
#
# ## Explore
#
#     minifuser explore lstm_gradient --step differentiate
#
# A backward node is marked `∂`. Choose one, and the line that it comes from lights up.
#
# ## Exercise `derivative_rule`
#
# Write the rule for division. It has two slopes, and `y` can spare you an operation.
#
# ## Exercise `undo_broadcast`
#
# Sum a gradient back to its operand's shape.
