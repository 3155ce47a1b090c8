# %% [markdown]
# # 14. Gradients
#
# **Training needs the slope of a loss in every weight. How much more compiler does that take?**
#
# One pass. Walk the graph backwards, carrying for each value its *gradient*: how much the loss
# moves when that value does. At each node, the chain rule turns the result's gradient into its
# operands'.

# %%
import numpy as np
from matplotlib.figure import Figure
from rich.console import Console
from rich.progress import track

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
# `x` is used twice, so two gradients come back to it, and are added. The backward nodes are
# ordinary nodes, so they can be differentiated again: `mf.grad(mf.grad(wave))` works.
#
# ## A rule
#
# A rule gets the result's gradient `g`, the result `y` and the operands, as the `Var`s of lesson 3.
# That for `y = a * b` is `g * b, g * a`. That for `y = tanh(a)` is `g * (1 - y * y)`.
#
# One thing is common to them all. A broadcast uses each element many times, so its gradient is a
# sum.

# %%
rows, bias = np.ones((4, 3), np.float32), np.zeros(3, np.float32)
print(f"A bias on {len(rows)} rows has the gradient", mf.grad(lambda b: (rows + b).sum())(bias))

# %% [markdown]
# ## Fusion pays twice
#
# The backward nodes are elementwise too, and they read the forward values. Fused, those never leave
# their registers. `vjp` gives a function's results, and a function from their gradients to its
# inputs'.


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
# they need. It then waits in memory. If it is cheap, it is better to compute it again.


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
# It is shown a few numbers, one at a time, and must then recall the first. The whole step is one
# jitted function: the network, its gradients, and the update.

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
for rate in track(np.linspace(0.1, 0, 1000).tolist(), console=Console(force_jupyter=False)):
    sequences = random.uniform(-1, 1, (64, STEPS)).astype(np.float32)
    losses.append(training_step(weights, speeds, sequences, rate))
    builds.append(mf.stats().builds)
print(f"The loss fell from {losses[0]:.3f} to {losses[-1]:.4f}.")
print("Kernels built after the first step:", builds[-1] - builds[0])

figure = Figure(figsize=(6.5, 3.5), layout="constrained")
figure.add_subplot(xlabel="step", ylabel="mean squared error").semilogy(losses)
show(figure, "14_loss")

# %% [markdown]
# ## Explore
#
#     minifuser explore lstm_gradient --step differentiate
#
# A backward node is marked `∂`. Choose one, and the line that it comes from lights up.
#
# ## Exercise `derivative_rule`
#
# Write the rule for division.
#
# ## Exercise `undo_broadcast`
#
# Sum a gradient back to its operand's shape.
