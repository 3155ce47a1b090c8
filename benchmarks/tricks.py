"""What each trick of the tuned CPU schedules is worth. Use an idle machine.

    python benchmarks/tricks.py

Each workload is compiled as it stands, and again without one trick. The two take turns.
"""

import statistics
from functools import partial
from unittest.mock import patch

import numpy as np

import minifuser as mf
from minifuser.codegen import statements
from minifuser.codegen.tuned import blocks, choice, cpu_choice, rows, streams, vectors
from versus_peers import ALL_WORKLOADS, ALLOCATORS, one_round, start_process

NEVER = 1 << 60
PLAIN_LOOPS = (choice, "tuned_for_cpu", lambda *_: None)
ROUNDS = 9


def drivers_functions(kind, dtype, lanes, is_tuned, operands, applied=statements.op_expression):
    return applied(kind, dtype, lanes, False, operands)


# A trick, the workloads that show it, and what to patch to be without it.
TRICKS = [
    ("full vectors", ["bias_gelu", "masked_scores"], PLAIN_LOOPS),
    (
        "our own functions",
        ["lstm_cell", "cross_entropy"],
        (statements, "op_expression", drivers_functions),
    ),
    ("streaming stores", ["linear_mix", "heat_stencil"], (streams, "STREAM_FROM_BYTES", NEVER)),
    (
        "prefetching",
        ["relu_tanh", "softmax"],
        (vectors.FullVectors, "prefetches", lambda *_, **__: []),
    ),
    ("blocks of many rows", ["layer_norm_of_50"], (blocks, "BLOCK_ELEMENTS", 1)),
    (
        "flat rows",
        ["normalize_image", "scaled_rows_of_3"],
        (cpu_choice, "can_flatten", lambda *_: False),
    ),
    ("tiles", ["mixed_layouts", "prime_transpose"], (cpu_choice, "crosswise", lambda *_: None)),
    ("keeping a row's values", ["softmax"], (rows, "KEPT_BYTES", 0)),
    ("short rows", ["unit_vectors_of_3", "softmax_of_10"], PLAIN_LOOPS),
    ("bands", ["column_squared_error"], PLAIN_LOOPS),
    ("parts", ["mean_squared_error", "cross_entropy"], (cpu_choice, "ENOUGH_TASKS", 1)),
]


def without_and_with(number, name):
    """Two calls of a workload, which are compiled to different kernels."""
    function, make_arguments = ALL_WORKLOADS[name]
    arguments = (np, *make_arguments())
    tuned, without = (partial(mf.jit(function, strict=True), *arguments) for _ in range(2))
    kernel = mf.explain(tuned.func, *arguments).kernels[-1]
    with patch.object(*TRICKS[number][2]):
        other = mf.explain(without.func, *arguments).kernels[-1]
    assert (kernel.source, kernel.layout) != (other.source, other.layout), "nothing was patched"
    return without, tuned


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
