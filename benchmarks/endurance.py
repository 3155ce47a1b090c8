"""Does memory stay flat over many calls, many shapes and many programs?"""

import gc
import warnings

import numpy as np
import psutil

import minifuser as mf

PARTS = 5


def resident_megabytes():
    gc.collect()
    return psutil.Process().memory_info().rss / 1e6


def main():
    warnings.simplefilter("ignore", mf.RecompileWarning)
    x = np.ones(20_000, np.float32)
    jitted = mf.jit(lambda x, k: np.tanh(x * k) - x.mean(), strict=True)
    runs = {
        "100,000 calls": (100_000, lambda n: jitted(x[:100], n / 7)),
        "10,000 shapes": (10_000, lambda n: jitted(x[: n + 1], 0.5)),
        "1,000 programs": (1000, lambda n: mf.script(f"def f(x): return x.tanh() * {n}.5")(x)),
    }
    print("| resident MB after each fifth of | 1 | 2 | 3 | 4 | 5 |\n|---|--:|--:|--:|--:|--:|")
    for name, (count, step) in runs.items():
        sizes = []
        for n in range(count):
            step(n)
            if (n + 1) % (count // PARTS) == 0:
                sizes.append(f"{resident_megabytes():.0f}")
        print(f"| {name} | {' | '.join(sizes)} |", flush=True)
    assert not mf.stats().fallbacks


if __name__ == "__main__":
    main()
