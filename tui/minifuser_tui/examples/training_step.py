"""A whole step of training: a network, its loss, the gradients and the optimiser."""

# To train it, and plot the loss: python -m minifuser_tui.examples.training_step

import numpy as np

import minifuser as mf


def loss(weights, x, y):
    z = x @ weights["w1"] + weights["b1"]
    hidden = z / np.sqrt(1 + z * z)
    return ((hidden @ weights["w2"] - y) ** 2).mean()


def training_step(weights, speeds, x, y, rate):
    error, gradients = mf.value_and_grad(loss)(weights, x, y)
    for name, gradient in gradients.items():
        speeds[name][...] = 0.9 * speeds[name] + gradient
        weights[name] -= rate * speeds[name]
    return error


def batch(random):
    x = random.uniform(-2, 2, (256, 2)).astype(np.float32)
    return x, np.sin(2 * x[:, :1]) * np.cos(x[:, 1:])


def inputs(random):
    shapes = {"w1": ((2, 64), 1), "b1": (64, 1), "w2": ((64, 1), 0.1)}
    weights = {k: random.standard_normal(n, np.float32) * size for k, (n, size) in shapes.items()}
    speeds = {name: np.zeros_like(array) for name, array in weights.items()}
    return [weights, speeds, *batch(random), 0.01]


def train(steps=2000):
    from matplotlib.figure import Figure
    from rich.progress import track

    random, step = np.random.default_rng(0), mf.jit(training_step, strict=True)
    weights, speeds, *first = inputs(random)
    losses = [step(weights, speeds, *first)]
    builds = mf.stats().builds
    for rate in track(np.linspace(0.03, 0, steps).tolist(), "Training"):
        losses.append(step(weights, speeds, *batch(random), rate))

    figure = Figure(figsize=(6, 3.5), layout="constrained")
    figure.add_subplot(xlabel="step", ylabel="mean squared error").semilogy(losses)
    figure.savefig("loss.svg")
    print(f"The loss fell from {losses[0]:.3f} to {losses[-1]:.4f}. loss.svg has the plot.")
    print(f"Kernels built after the first step: {mf.stats().builds - builds}")
    return losses


if __name__ == "__main__":
    train()
