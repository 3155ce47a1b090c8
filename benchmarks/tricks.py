"""What each trick of the tuned CPU schedules is worth. Use an idle machine.

    python benchmarks/tricks.py

Each workload is compiled as it stands, and again without one trick. The two take turns.
"""

import statistics
from dataclasses import replace
from functools import partial

import numpy as np

import minifuser as mf
from minifuser.tuning import Tuning
from versus_peers import ALL_WORKLOADS, ALLOCATORS, one_round, start_process

NEVER = 1 << 60
PLAIN_LOOPS = {"large_elements": NEVER, "many_rows": NEVER}
ROUNDS = 5

# A trick, the workloads that show it, and the tuning that does without it.
TRICKS = [
    ("full vectors", ["bias_gelu", "masked_scores"], PLAIN_LOOPS),
    ("our own functions", ["lstm_cell", "cross_entropy"], {"own_functions": False}),
    (
        "streaming stores",
        ["linear_mix", "heat_stencil", "normalize_image"],
        {"stream_from_row": NEVER},
    ),
    ("prefetching", ["relu_tanh", "softmax"], {"prefetch_bytes": 0}),
    ("blocks of many rows", ["layer_norm_of_50"], {"task_elements": 1}),
    ("flat rows", ["normalize_image", "scaled_rows_of_3"], {"longest_flat_row": 0}),
    ("tiles", ["mixed_layouts", "prime_transpose"], {"tile_sides": ()}),
    ("caching a row's values", ["softmax"], {"cached_bytes": 0}),
    ("short rows", ["unit_vectors_of_3", "softmax_of_10"], PLAIN_LOOPS),
    ("blocks of columns", ["column_squared_error"], PLAIN_LOOPS),
    ("split reductions", ["mean_squared_error", "cross_entropy"], {"enough_tasks": 1}),
]


def without_and_with(number, name):
    """Two calls of a workload, which are compiled to different kernels."""
    function, make_arguments = ALL_WORKLOADS[name]
    arguments = (np, *make_arguments())
    tunings = replace(Tuning(), **TRICKS[number][2]), Tuning()
    jitted = [mf.jit(function, strict=True, options=mf.Options(_tuning=each)) for each in tunings]
    without, tuned = (mf.explain(each, *arguments).kernels[-1] for each in jitted)
    assert (without.source, without.loops) != (tuned.source, tuned.loops), "nothing changed"
    return [partial(each, *arguments) for each in jitted]


def worth(number, name):
    calls = without_and_with(number, name)
    times = [[statistics.median(one_round(call)) for call in calls] for _ in range(ROUNDS)]
    return statistics.median(slow / fast for slow, fast in times)


def main():
    print("| trick | speed-up |\n|---|---|")
    with start_process(ALLOCATORS["keeping"]) as process:
        for number, (trick, names, _) in enumerate(TRICKS):
            gains = (
                f"`{name}` {process.submit(worth, number, name).result():.2f}x" for name in names
            )
            print(f"| {trick} | {', '.join(gains)} |", flush=True)


if __name__ == "__main__":
    main()
