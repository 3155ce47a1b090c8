"""Programs with loops, branches and side effects, jitted as they stand. Use an idle machine.

    python benchmarks/whole_programs.py [NAME ...]

A first call has no disk cache, but the driver has been started. Later calls take turns with NumPy.
"""

import os
import statistics
import sys
import time
import warnings

import numpy as np

import coursework
import decoding
import minifuser as mf
import more_coursework
import scientific
from minifuser.checks.verification import named_arrays

ROUNDS = 5
PAUSE = 0.15  # For the other engine's threads to stop spinning.
PROGRAMS = scientific.PROGRAMS | coursework.PROGRAMS | more_coursework.PROGRAMS


def timed(function, make_arguments):
    """Its seconds, and all the arrays that the caller sees afterwards."""
    time.sleep(PAUSE)
    arguments = make_arguments()
    start = time.perf_counter()
    result = function(*arguments)
    seconds = time.perf_counter() - start
    return seconds, [array for _, array in named_arrays("", (result, arguments))]


def row(name):
    function, make_arguments = PROGRAMS[name]
    jitted = mf.jit(function)
    first, got = timed(jitted, make_arguments)
    for pair in zip(got, timed(function, make_arguments)[1], strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-6, atol=1e-9)
    before = mf.stats().launches
    turns = [[timed(f, make_arguments)[0] for f in (function, jitted)] for _ in range(ROUNDS)]
    plain, later = map(statistics.median, zip(*turns, strict=True))
    launches = (mf.stats().launches - before) // ROUNDS
    return f"| `{name}` | {1000 * plain:,.1f} | {first:.2f} | {later / plain:.2f} | {launches:,} |"


def main():
    os.environ.update(PYOPENCL_NO_CACHE="1", POCL_KERNEL_CACHE="0")
    warnings.simplefilter("ignore", mf.FallbackWarning)
    mf.jit(np.negative)(np.ones(1))
    print("| program | NumPy, ms | first call, s | later calls, over NumPy's time | launches |")
    print("|---|--:|--:|--:|--:|")
    for name in sys.argv[1:] or PROGRAMS:
        print(row(name), flush=True)
    if not sys.argv[1:]:
        decoding.main()


if __name__ == "__main__":
    main()
