"""Prices of European options: a long formula with two results, and scalars that may change."""

import numpy as np

import minifuser as mf


def normal_cdf(x):
    return 0.5 + 0.5 * mf.erf(x * 0.5**0.5)


def black_scholes(price, strike, years, rate, volatility):
    spread = volatility * np.sqrt(years)
    d1 = (np.log(price / strike) + rate * years) / spread + 0.5 * spread
    discounted = strike * np.exp(-rate * years)
    call = price * normal_cdf(d1) - discounted * normal_cdf(d1 - spread)
    put = call - price + discounted
    return call, put


def inputs(random):
    ranges = [(50, 150), (50, 150), (0.25, 5)]
    return [*(random.uniform(*each, 500_000).astype(np.float32) for each in ranges), 0.02, 0.3]
