"""Time the gradient workloads beside JAX and torch.compile, and weigh their memory. Linux only."""

import re
from contextlib import ExitStack
from pathlib import Path

import versus_peers
from gradient_workloads import GRADIENTS
from versus_peers import ALLOCATORS, measure, prepare, start_process

ENGINES = ("Intel", "PoCL", "JAX", "torch.compile")
RETURNING = {"MALLOC_MMAP_THRESHOLD_": "65536"}  # Each array's pages go back as it is freed.


def peak_megabytes():
    """How far one call raises the resident memory. It runs in an engine's own process."""

    def read(field):
        return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    versus_peers.one_round()
    Path("/proc/self/clear_refs").write_text("5")  # This resets the peak: see proc(5).
    before, _kept = read("VmRSS"), versus_peers._call()
    return (read("VmHWM") - before) * 1024 / 1e6


def main():
    with ExitStack() as stack:
        timed = {e: stack.enter_context(start_process(ALLOCATORS["keeping"])) for e in ENGINES}
        times = {name: measure(timed, name, rounds=9).seconds for name in GRADIENTS}
    peaks = {name: {} for name in GRADIENTS}
    for engine in ENGINES:
        with start_process(RETURNING) as process:
            for name in GRADIENTS:
                process.submit(prepare, engine, name).result()
                peaks[name][engine] = process.submit(peak_megabytes).result()

    print(f"| workload | {' | '.join(ENGINES)} | Intel, x |\n|---|{'--:|' * (len(ENGINES) + 1)}")
    for name, seconds in times.items():
        cells = [f"{seconds[e] * 1000:.2f} ms, {peaks[name][e]:.0f} MB" for e in ENGINES]
        ratio = min(seconds["JAX"], seconds["torch.compile"]) / seconds["Intel"]
        print(f"| `{name}` | {' | '.join(cells)} | {ratio:.2f} |")


if __name__ == "__main__":
    main()
