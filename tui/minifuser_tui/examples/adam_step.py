"""An optimiser that updates three arguments in place. A new step or rate builds no new kernel."""

import numpy as np


def adam_step(weights, gradient, m, v, rate, step):
    m *= 0.9
    m += 0.1 * gradient
    v *= 0.999
    v += 0.001 * gradient**2
    m_hat = m / (1 - 0.9**step)
    v_hat = v / (1 - 0.999**step)
    weights -= rate * m_hat / (np.sqrt(v_hat) + 1e-8)


def inputs(random):
    weights, gradient, m = (random.standard_normal(1_000_000, np.float32) for _ in range(3))
    return [weights, gradient, m, random.random(1_000_000, np.float32), 0.001, 10]
