"""More programs of the kinds in coursework.py."""

import numpy as np
import scipy.linalg
import scipy.special

from scientific import registering_in, uniform

PROGRAMS = {}
program = registering_in(PROGRAMS)


@program(lambda: (200, 400))
def maxwell(n, steps):
    ez, hx, hy = np.zeros((n, n)), np.zeros((n, n - 1)), np.zeros((n - 1, n))
    for step in range(steps):
        hx -= 0.5 * (ez[:, 1:] - ez[:, :-1])
        hy += 0.5 * (ez[1:, :] - ez[:-1, :])
        ez[1:-1, 1:-1] += 0.5 * (hy[1:, 1:-1] - hy[:-1, 1:-1] - hx[1:-1, 1:] + hx[1:-1, :-1])
        ez[n // 2, n // 2] += np.exp(-(((step - 30) / 10) ** 2))
    return ez


@program(lambda: (128, 40))
def cavity_flow(n, steps):
    h, dt, nu = 1 / (n - 1), 1e-4, 0.1
    stream, spin = np.zeros((n, n)), np.zeros((n, n))
    for _ in range(steps):
        for _ in range(20):
            old = stream.copy()
            stream[1:-1, 1:-1] = (
                0.25 * (old[2:, 1:-1] + old[:-2, 1:-1] + old[1:-1, 2:] + old[1:-1, :-2])
                + h * h / 4 * spin[1:-1, 1:-1]
            )
        spin[0], spin[-1] = -2 * stream[1] / h**2, -2 * stream[-2] / h**2 - 2 / h
        spin[:, 0], spin[:, -1] = -2 * stream[:, 1] / h**2, -2 * stream[:, -2] / h**2
        u = (stream[2:, 1:-1] - stream[:-2, 1:-1]) / (2 * h)
        v = (stream[1:-1, :-2] - stream[1:-1, 2:]) / (2 * h)
        north, south, east, west = spin[2:, 1:-1], spin[:-2, 1:-1], spin[1:-1, 2:], spin[1:-1, :-2]
        carried = (u * (east - west) + v * (north - south)) / (2 * h)
        spread = (north + south + east + west - 4 * spin[1:-1, 1:-1]) / h**2
        spin[1:-1, 1:-1] += dt * (nu * spread - carried)
    return stream, spin


@program(lambda: (uniform(256, 256) / 5 - 0.1, 300))
def cahn_hilliard(c, steps):
    def curvature(f):
        padded = np.pad(f, 1, mode="wrap")
        return padded[2:, 1:-1] + padded[:-2, 1:-1] + padded[1:-1, 2:] + padded[1:-1, :-2] - 4 * f

    for _ in range(steps):
        c = c + 0.01 * curvature(c * c * c - c - curvature(c))
    return c


@program(lambda: (20_000, 500))
def shock_tube(cells, steps):
    state = np.zeros((3, cells))
    state[0] = np.where(np.arange(cells) < cells // 2, 1.0, 0.125)
    state[2] = np.where(np.arange(cells) < cells // 2, 2.5, 0.25)
    for _ in range(steps):
        density, momentum, energy = state
        speed = momentum / density
        pressure = 0.4 * (energy - 0.5 * momentum * speed)
        ratio = 0.8 / np.max(np.abs(speed) + np.sqrt(1.4 * pressure / density))
        flux = np.array([momentum, momentum * speed + pressure, (energy + pressure) * speed])
        mean = 0.5 * (state[:, 2:] + state[:, :-2])
        state[:, 1:-1] = mean - 0.5 * ratio * (flux[:, 2:] - flux[:, :-2])
    return state


@program(lambda: (uniform(40, 40, 40), 300))
def cooling_cube(t, steps):
    history = []
    for step in range(steps):
        t[1:-1, 1:-1, 1:-1] += 0.1 * (
            np.diff(t[:, 1:-1, 1:-1], 2, axis=0)
            + np.diff(t[1:-1, :, 1:-1], 2, axis=1)
            + np.diff(t[1:-1, 1:-1, :], 2, axis=2)
        )
        if step % 50 == 0:
            history.append(t.mean())
    return np.array(history)


@program(lambda: (np.linspace(0.1, 3, 20_000), 300))
def pendulums(theta, steps):
    def rate(theta, omega, t):
        return omega, -np.sin(theta) - 0.5 * omega + 0.9 * np.cos(2 * t / 3)

    omega, t, dt = np.zeros_like(theta), 0.0, 0.02
    for _ in range(steps):
        a1, b1 = rate(theta, omega, t)
        a2, b2 = rate(theta + dt / 2 * a1, omega + dt / 2 * b1, t + dt / 2)
        theta, omega, t = theta + dt * a2, omega + dt * b2, t + dt
    return theta, omega


@program(lambda: (400, 1500))
def crank_nicolson(n, steps):
    bands = np.array([[-0.25] * n, [1.5] * n, [-0.25] * n])
    u = np.sin(np.linspace(0, np.pi, n))
    for _ in range(steps):
        right = 0.5 * u
        right[1:] += 0.25 * u[:-1]
        right[:-1] += 0.25 * u[1:]
        u = scipy.linalg.solve_banded((1, 1), bands, right)
    return u


@program(lambda: (2000,))
def binomial_option(steps):
    up = np.exp(0.2 / np.sqrt(steps))
    chance = (np.exp(0.05 / steps) - 1 / up) / (up - 1 / up)
    prices = 100 * up ** np.arange(-steps, steps + 1, 2.0)
    values = np.maximum(100 - prices, 0)
    for _ in range(steps):
        prices = prices[:-1] * up
        held = np.exp(-0.05 / steps) * (chance * values[1:] + (1 - chance) * values[:-1])
        values = np.maximum(held, 100 - prices)
    return values[0]


@program(lambda: (np.cumsum(uniform(100) - 0.5), 20_000))
def particle_filter(readings, count):
    random, estimates = np.random.default_rng(5), np.zeros(len(readings))
    particles = random.normal(size=count)
    for t, reading in enumerate(readings):
        particles = particles + 0.3 * random.normal(size=count)
        weights = np.exp(-0.5 * (reading - particles) ** 2)
        weights /= weights.sum()
        estimates[t] = weights @ particles
        chosen = np.searchsorted(np.cumsum(weights), (np.arange(count) + 0.5) / count)
        particles = particles[chosen]
    return estimates


@program(lambda: (uniform(30_000, 6) - 0.5, np.floor(4 * uniform(30_000, seed=1))))
def poisson_regression(x, counts):
    x = np.column_stack([np.ones(len(x)), x])
    beta = np.zeros(x.shape[1])
    for _ in range(50):
        mean = np.exp(x @ beta)
        change = np.linalg.solve(x.T @ (mean[:, None] * x), x.T @ (counts - mean))
        beta += change
        if np.abs(change).max() < 1e-10:
            break
    return beta, np.sum(counts * np.log(mean) - mean - scipy.special.gammaln(counts + 1))


@program(lambda: (uniform(1000),))
def best_bandwidth(sample):
    scores = {}
    for width in np.logspace(-2, 0, 12):
        bumps = np.exp(-0.5 * ((sample[:, None] - sample) / width) ** 2)
        np.fill_diagonal(bumps, 0)
        scores[width] = np.log(bumps.sum(axis=1) / width).mean()
    return max(scores, key=scores.get), np.array(list(scores.values()))


@program(lambda: (np.log(uniform(30, 30)), np.log(uniform(1500, 30, seed=1))))
def viterbi(moves, evidence):
    best, back = evidence[0], np.zeros(evidence.shape, int)
    for t in range(1, len(evidence)):
        options = best[:, None] + moves
        back[t], best = options.argmax(axis=0), options.max(axis=0) + evidence[t]
    path = [best.argmax()]
    for t in range(len(evidence) - 1, 0, -1):
        path.append(back[t, path[-1]])
    return np.array(path[::-1])


@program(lambda: (uniform(2000, 120),))
def gram_schmidt(a):
    q = np.zeros_like(a)
    for j in range(a.shape[1]):
        v = a[:, j] - q[:, :j] @ (q[:, :j].T @ a[:, j])
        q[:, j] = v / np.linalg.norm(v)
    return q


@program(lambda: (300, 200))
def sandpile(n, steps):
    grains = np.full((n, n), 5)
    for _ in range(steps):
        falling = grains // 4
        grains -= 4 * falling
        grains[1:] += falling[:-1]
        grains[:-1] += falling[1:]
        grains[:, 1:] += falling[:, :-1]
        grains[:, :-1] += falling[:, 1:]
    return grains
