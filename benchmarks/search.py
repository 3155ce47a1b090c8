"""Search for better values of the constants in minifuser/tuning.py. Use an idle machine.

    python benchmarks/search.py                                        # Every knob.
    python benchmarks/search.py prefetch_bytes --groups standard --device pocl

It is coordinate descent: try each value of one knob, keep the best, and go on to the next knob.
The compiler itself never looks at a clock, so a program gets the same kernels on each run. To adopt
what this finds, edit tuning.py.
"""

import argparse
import statistics
import time
from dataclasses import replace
from functools import cache, partial

import numpy as np

import minifuser as mf
from groups import BY_NAME, GROUPS
from minifuser.tuning import Tuning
from versus_peers import ALLOCATORS, start_process

KNOBS = {
    "stream_from_bytes": [8 << 20, 24 << 20, 64 << 20],
    "stream_additions_per_byte": [0.6, 1.2, 2.4],
    "prefetch_bytes": [2 << 10, 8 << 10, 16 << 10],
    "task_elements": [1 << 14, 1 << 15, 1 << 16],
    "memory_streams": [2, 4, 8],
    "tile_sides": [(64, 32, 16), (128, 64, 32, 16), (192, 128, 64, 32, 16)],
    "prefetch_tile_rows": [2, 4, 8],
    "column_block_bytes": [8 << 10, 16 << 10, 32 << 10],
    "panel_bytes": [32 << 10, 64 << 10, 128 << 10],
    "most_panel_rows": [128, 256, 512],
    "tasks_per_core": [2, 6, 12],
    "most_tile_rows": [4, 6, 8],
    "prefetch_panel_rows": [4, 8, 16],
    "online_block": [32, 64, 128],
}
SEARCHED = [group for group in GROUPS if group != "new"]
SECONDS_EACH, FEWEST_ROUNDS = 0.08, 5  # For one workload with one value.
LEAST_GAIN = 1.015  # Less than this is noise, and the knob stays as it is.


@cache
def arguments_of(name):
    return np, *BY_NAME[name][1]()


@cache
def compiled(name, tuning, device):
    """A call of the workload, and the text of its kernels."""
    jitted = mf.jit(BY_NAME[name][0], device=device, options=mf.Options(_tuning=tuning))
    kernels = mf.explain(jitted, *arguments_of(name)).kernels
    return partial(jitted, *arguments_of(name)), [(each.source, each.loops) for each in kernels]


def speed_ups(name, base, trials, device):
    """For each trial that changes the kernels, its speed over that of `base`. They take turns."""
    calls = {base: compiled(name, base, device)[0]}
    for trial in trials:
        call, text = compiled(name, trial, device)
        if text != compiled(name, base, device)[1]:
            calls[trial] = call
    times = {tuning: [] for tuning in calls}
    while len(calls) > 1 and (len(times[base]) < FEWEST_ROUNDS or sum(times[base]) < SECONDS_EACH):
        for tuning, call in calls.items():
            call()  # The timed call then finds the caches as this kernel leaves them.
            start = time.perf_counter()
            call()
            times[tuning].append(time.perf_counter() - start)
    return {
        trial: statistics.median(np.divide(times[base], times[trial]))
        for trial in trials
        if trial != base and trial in calls
    }


def best_value(tuning, knob, names, device):
    """Prints a row for each value. The mean is over the workloads that any value changes."""
    trials = [replace(tuning, **{knob: value}) for value in KNOBS[knob]]
    found = {name: each for name in names if (each := speed_ups(name, tuning, trials, device))}
    means = {tuning: LEAST_GAIN}
    for trial in (each for each in trials if each != tuning and found):
        gains = {name: each.get(trial, 1) for name, each in found.items()}
        means[trial] = statistics.geometric_mean(gains.values())
        worst, best = min(gains, key=gains.get), max(gains, key=gains.get)
        ends = (f"`{name}` {gains[name]:.2f}" for name in (worst, best))
        cells = f"{knob}={getattr(trial, knob)}", len(gains), f"{means[trial]:.3f}", *ends
        print(f"| {' | '.join(map(str, cells))} |", flush=True)
    return max(means, key=means.get)


def search(knobs, names, device):
    print("| trial | workloads | speed-up | worst | best |\n|---|--:|--:|---|---|")
    tuning = Tuning()
    for knob in knobs:
        tuning = best_value(tuning, knob, names, device)
    return {knob: x for knob in knobs if (x := getattr(tuning, knob)) != getattr(Tuning(), knob)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("knobs", nargs="*", help=f"the default is all: {', '.join(KNOBS)}")
    parser.add_argument("--groups", nargs="+", choices=SEARCHED, default=SEARCHED)
    parser.add_argument("--device", help="as for jit")
    options = parser.parse_args()
    if unknown := set(options.knobs) - set(KNOBS):
        parser.error(f"no knob {', '.join(unknown)}; they are {', '.join(KNOBS)}")
    names = [name for group in options.groups for name in GROUPS[group]]
    with start_process(ALLOCATORS["keeping"]) as process:
        changes = process.submit(search, options.knobs or [*KNOBS], names, options.device).result()
    print(f"\nBetter than the defaults here: {changes or 'nothing'}")


if __name__ == "__main__":
    main()
