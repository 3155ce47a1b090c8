"""More programs as physics and statistics courses write them."""

import numpy as np
import scipy.special
import scipy.stats

from scientific import registering_in, uniform

PROGRAMS = {}
program = registering_in(PROGRAMS)


def laplacian(z):
    return np.roll(z, 1, 0) + np.roll(z, -1, 0) + np.roll(z, 1, 1) + np.roll(z, -1, 1) - 4 * z


@program(lambda: (1 - uniform(200, 200) / 9, uniform(200, 200, seed=1) / 4, 500))
def gray_scott(u, v, steps):
    for _ in range(steps):
        reaction = u * v * v
        u += 0.16 * laplacian(u) - reaction + 0.035 * (1 - u)
        v += 0.08 * laplacian(v) + reaction - 0.1 * v
    return u, v


@program(lambda: (20_000, 1500))
def burgers(points, steps):
    dx, nu = 2 * np.pi / points, 1e-4
    dt = 0.2 * dx
    u = 1 + np.sin(np.linspace(0, 2 * np.pi, points)) / 2

    def rate(u):
        left, right = np.roll(u, 1), np.roll(u, -1)
        return -u * (u - left) / dx + nu * (right - 2 * u + left) / dx**2

    for _ in range(steps):
        u = u + dt * rate(u + dt / 2 * rate(u))
    return u


@program(lambda: (uniform(300, 3), np.zeros((300, 3)), 100))
def n_body(position, velocity, steps):
    energies = []
    for _ in range(steps):
        apart = position[None] - position[:, None]
        cubed = ((apart**2).sum(-1) + 0.01) ** 1.5
        velocity += 1e-5 * (apart / cubed[..., None]).sum(1)
        position += 1e-3 * velocity
        energies.append((velocity**2).sum() / 2)
    return np.array(energies)


@program(lambda: (np.where(uniform(200, 200) < 0.5, 1.0, -1.0), 60))
def ising(spins, sweeps):
    random = np.random.default_rng(1)
    colour = np.add.outer(np.arange(len(spins)), np.arange(len(spins))) % 2
    for sweep in range(2 * sweeps):
        cost = 2 * spins * (laplacian(spins) + 4 * spins)
        flips = random.random(spins.shape) < np.exp(-0.44 * cost)
        spins[flips & (colour == sweep % 2)] *= -1
    return spins.mean()


@program(lambda: (np.concatenate([uniform(60_000), 2 + uniform(40_000, seed=1)]),))
def gaussian_mixture(x):
    means, sigmas, weights, before = np.array([0.0, 1.0]), np.ones(2), np.ones(2) / 2, -np.inf
    while True:
        joint = weights / sigmas * np.exp(-(((x[:, None] - means) / sigmas) ** 2) / 2)
        total = joint.sum(axis=1, keepdims=True)
        share = joint / total
        counts = share.sum(axis=0)
        means, weights = (share * x[:, None]).sum(axis=0) / counts, counts / len(x)
        sigmas = np.sqrt((share * (x[:, None] - means) ** 2).sum(axis=0) / counts)
        likelihood = np.log(total).mean()
        if likelihood - before < 1e-8:
            return means, sigmas, weights
        before = likelihood


@program(lambda: (uniform(20_000, 10) - 0.5, uniform(20_000, seed=1) < 0.4))
def logistic_regression(features, labels):
    beta = np.zeros(features.shape[1])
    for _ in range(300):
        chance = scipy.special.expit(features @ beta)
        beta -= 0.5 * features.T @ (chance - labels) / len(labels)
    return beta


@program(lambda: (uniform(2000), 2000))
def bootstrap(sample, repeats):
    random, medians = np.random.default_rng(2), np.empty(repeats)
    for repeat in range(repeats):
        medians[repeat] = np.median(random.choice(sample, len(sample)))
    return np.percentile(medians, [2.5, 97.5]), scipy.stats.skew(medians)


@program(lambda: (20_000,))
def metropolis(steps):
    random, chain, x = np.random.default_rng(3), np.zeros(steps), 0.0
    for step in range(steps):
        proposal = x + random.normal()
        if random.random() < np.exp((x * x - proposal * proposal) / 2):
            x = proposal
        chain[step] = x
    return chain


@program(lambda: (np.array([1.0, 1.0, 1.0]), 5000))
def lorenz(state, steps):
    def rate(s):
        return np.array([10 * (s[1] - s[0]), s[0] * (28 - s[2]) - s[1], s[0] * s[1] - 8 / 3 * s[2]])

    path = np.empty((steps, 3))
    for step in range(steps):
        state = state + 0.001 * rate(state + 0.0005 * rate(state))
        path[step] = state
    return path


@program(lambda: (uniform(300, 300) + 300 * np.eye(300),))
def lu_factors(a):
    for k in range(len(a) - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])


@program(lambda: (np.exp(-(np.linspace(-9, 9, 4096) ** 2)) + 0j, 400))
def split_step(psi, steps):
    kinetic = np.exp(-0.005j * np.fft.fftfreq(len(psi), 0.03) ** 2)
    for _ in range(steps):
        psi = np.fft.ifft(kinetic * np.fft.fft(psi * np.exp(0.01j * abs(psi) ** 2)))
    return psi


@program(lambda: (500, 40))
def mandelbrot(side, steps):
    a, b = np.meshgrid(np.linspace(-2, 1, side), np.linspace(-1.5, 1.5, side))
    x, y, count = np.zeros_like(a), np.zeros_like(a), np.zeros(a.shape, int)
    for _ in range(steps):
        inside = x * x + y * y < 4
        x, y = np.where(inside, x * x - y * y + a, x), np.where(inside, 2 * x * y + b, y)
        count += inside
    return count


@program(lambda: (uniform(250, 20_000) - 0.5,))
def random_walks(shocks):
    price = np.ones((len(shocks) + 1, shocks.shape[1]))
    for day, shock in enumerate(shocks):
        price[day + 1] = price[day] * np.exp(0.0002 + 0.02 * shock)
    return np.maximum(price.mean(axis=0) - 1, 0).mean()


@program(lambda: (np.zeros((100, 100)), 1e-4))
def jacobi(plate, tolerance):
    plate[0] = 1
    while True:
        old = plate.copy()
        plate[1:-1, 1:-1] = (old[2:, 1:-1] + old[:-2, 1:-1] + old[1:-1, 2:] + old[1:-1, :-2]) / 4
        if np.max(np.abs(plate - old)) < tolerance:
            break


@program(lambda: ([uniform(60, 60, seed=n) for n in range(1000)], [uniform(60, 60)] * 1000))
def descent(parameters, gradients):
    for p, g in zip(parameters, gradients, strict=True):
        p -= 0.1 * g


@program(lambda: (1 + uniform(180, 180) / 10, 400))
def shallow_water(depth, steps):
    u, v = np.zeros_like(depth), np.zeros_like(depth)
    for _ in range(steps):
        u[:, 1:-1] -= 0.05 * (depth[:, 2:] - depth[:, :-2])
        v[1:-1] -= 0.05 * (depth[2:] - depth[:-2])
        flow_x, flow_y = depth * u, depth * v
        across = flow_x[1:-1, 2:] - flow_x[1:-1, :-2] + flow_y[2:, 1:-1] - flow_y[:-2, 1:-1]
        depth[1:-1, 1:-1] -= 0.01 * across
    return depth.sum()


@program(lambda: (250, 400))
def antenna(side, steps):
    ez, hx, hy = np.zeros((side, side)), np.zeros((side, side - 1)), np.zeros((side - 1, side))
    probe = np.zeros(steps)
    for n in range(steps):
        hx -= 0.5 * np.diff(ez, axis=1)
        hy += 0.5 * np.diff(ez, axis=0)
        ez[1:-1, 1:-1] += 0.5 * (np.diff(hy, axis=0)[:, 1:-1] - np.diff(hx, axis=1)[1:-1])
        ez[side // 2, side // 2] += np.sin(0.2 * n)
        probe[n] = ez[side // 3, side // 2]
    return probe


@program(lambda: (uniform(300, 300) < 0.3, 200))
def life(cells, steps):
    for _ in range(steps):
        shifts = [(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j]
        around = sum(np.roll(cells, shift, (0, 1)) for shift in shifts)
        cells = (around == 3) | (cells & (around == 2))
    return cells


@program(lambda: (uniform(30_000, 2), 8))
def k_means(points, k):
    centres = points[:k].copy()
    for _ in range(30):
        nearest = ((points[:, None] - centres) ** 2).sum(-1).argmin(1)
        new = np.array([points[nearest == j].mean(0) for j in range(k)])
        if np.allclose(new, centres):
            break
        centres = new
    return centres


@program(lambda: (uniform(200), uniform(200, seed=1), 5000))
def permutation_test(a, b, repeats):
    random, pooled, extreme = np.random.default_rng(4), np.concatenate([a, b]), 0
    for _ in range(repeats):
        random.shuffle(pooled)
        extreme += abs(pooled[: len(a)].mean() - pooled[len(a) :].mean()) > 0.02
    return extreme / repeats


@program(lambda: (uniform(220, 220),))
def conjugate_gradients(b):
    def apply(p):
        result = 4.01 * p
        result[1:] -= p[:-1]
        result[:-1] -= p[1:]
        result[:, 1:] -= p[:, :-1]
        result[:, :-1] -= p[:, 1:]
        return result

    x, r, p = np.zeros_like(b), b.copy(), b.copy()
    before = np.sum(r * r)
    while before > 1e-20:
        q = apply(p)
        alpha = before / np.sum(p * q)
        x += alpha * p
        r -= alpha * q
        now = np.sum(r * r)
        p, before = r + now / before * p, now
    return x


@program(lambda: (uniform(2000) - 0.5,))
def kalman_filter(readings):
    state, spread, move = np.zeros(2), np.eye(2), np.array([[1, 0.1], [0, 1]])
    estimates = []
    for reading in readings:
        state, spread = move @ state, move @ spread @ move.T + 0.01 * np.eye(2)
        gain = spread[:, 0] / (spread[0, 0] + 0.1)
        state, spread = state + gain * (reading - state[0]), spread - np.outer(gain, spread[0])
        estimates.append(state[0])
    return np.array(estimates)


@program(lambda: (np.linspace(2.5, 4, 50_000), 1000))
def lyapunov_exponents(r, steps):
    x, total = np.full_like(r, 0.3), 0
    for _ in range(steps):
        x = r * x * (1 - x)
        total = total + np.log(abs(r * (1 - 2 * x)) + 1e-12)
    return total / steps


@program(lambda: (160, 80, 150))
def lattice_boltzmann(nx, ny, steps):
    cx, cy = np.array([0, 1, 0, -1, 0, 1, -1, -1, 1]), np.array([0, 0, 1, 0, -1, 1, 1, -1, -1])
    weights = np.array([16, 4, 4, 4, 4, 1, 1, 1, 1]) / 36
    f = weights[:, None, None] * (1 + 0.01 * np.sin(np.arange(nx * ny).reshape(nx, ny)))
    for _ in range(steps):
        for i in range(9):
            f[i] = np.roll(f[i], (cx[i], cy[i]), axis=(0, 1))
        density = f.sum(axis=0)
        ux = (f * cx[:, None, None]).sum(axis=0) / density
        uy = (f * cy[:, None, None]).sum(axis=0) / density
        for i in range(9):
            along = cx[i] * ux + cy[i] * uy
            rest = density * weights[i] * (1 + 3 * along + 4.5 * along**2 - 1.5 * (ux**2 + uy**2))
            f[i] += (rest - f[i]) / 0.8
    return f


@program(lambda: (uniform(50), 300))
def posterior_grid(data, n):
    mu, sigma = np.meshgrid(np.linspace(0, 1, n), np.linspace(0.05, 1, n))
    belief = np.ones((n, n))
    for value in data:
        belief *= np.exp(-((value - mu) ** 2) / (2 * sigma**2)) / sigma
        belief /= belief.sum()
    return (belief * mu).sum(), (belief * sigma).sum()
