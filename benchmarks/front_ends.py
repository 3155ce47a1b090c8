"""Time what a user waits for in the command, the pictures and the explorer. Use an idle machine.

python benchmarks/front_ends.py
"""

import asyncio
import fcntl
import os
import pty
import statistics
import struct
import subprocess
import sys
import tempfile
import termios
import time
from pathlib import Path

from minifuser_tui.explorer.app import Explorer
from minifuser_tui.programs import Request
from minifuser_viz import draw

RUNS = 5
COMMAND = [sys.executable, "-m", "minifuser_tui"]
LONG_PROGRAM = """
import numpy as np

def long(x, y):
    for _ in range(250):
        x, y = np.tanh(x * y) + x, x[::-1]
    return x
"""


def median_seconds(work):
    work()  # This one warms the file cache, and lets Python save its bytecode.
    samples = []
    for _ in range(RUNS):
        start = time.perf_counter()
        end = work() or time.perf_counter()
        samples.append(end - start)
    return statistics.median(samples)


def command(*words):
    subprocess.run([*COMMAND, *words], check=True, stdout=subprocess.DEVNULL)


def first_screen():
    """The moment at which a real terminal has been sent the graph."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 24, 80, 0, 0))
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    process = subprocess.Popen([*COMMAND, "explore", "lstm_cell"], **streams)
    os.close(theirs)
    shown = b""
    while b"%sigmoid" not in shown:
        shown += os.read(ours, 1 << 16)
    end = time.perf_counter()
    process.kill()
    process.wait()
    os.close(ours)
    return end


async def stepping(file):
    """The time from each key's action until the screen has been drawn again."""
    app = Explorer(Request(f"{file}:long", ["f32[100]", "f32[100]"]))
    async with app.run_test(size=(160, 48)) as pilot:
        for _ in range(2):  # To compile, and then to check.
            await pilot.pause()
            await app.workers.wait_for_complete()
        viewer, samples = app.screen.viewer, []
        last = len(viewer.loaded.stages) - 1
        for position in (*range(1, 20), *range(500, 510), last):
            drawn = asyncio.Event()
            start = time.perf_counter()
            viewer.go_to(position)
            app.screen.call_after_refresh(drawn.set)
            await drawn.wait()
            samples.append(time.perf_counter() - start)
        return viewer.loaded.stages[0].node_count, samples


def main():
    folder = Path(tempfile.mkdtemp())
    (folder / "long.py").write_text(LONG_PROGRAM)
    block, picture = Request("transformer_block").load().compilation(), folder / "block.svg"
    rows = {
        "`minifuser --help`": lambda: command("--help"),
        "`minifuser demo`": lambda: command("demo"),
        "`minifuser draw transformer_block`": lambda: command(
            "draw", "transformer_block", "-o", picture
        ),
        "`draw` alone, on that block": lambda: draw(block).save(picture),
        "`draw` alone, with every op shown": lambda: draw(block, collapse=False).save(picture),
        "the first screen of `minifuser explore lstm_cell`": first_screen,
    }
    print("| what | seconds |\n|---|--:|")
    for name, work in rows.items():
        print(f"| {name} | {median_seconds(work):.2f} |", flush=True)
    nodes, samples = asyncio.run(stepping(folder / "long.py"))
    slowest = f"{statistics.median(samples):.3f} (slowest {max(samples):.3f})"
    print(f"| a step in the explorer, on a graph of {nodes:,} nodes | {slowest} |")


if __name__ == "__main__":
    main()
