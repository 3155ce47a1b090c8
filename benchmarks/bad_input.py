"""How soon input past each limit is refused, and how reading grows with size. Linux only."""

import io
import resource
import tempfile
import time
import timeit
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import psutil

import minifuser as mf
from minifuser.codegen import CodeTemplate
from minifuser_course.plan import read_plan
from minifuser_tui.finding import find_program
from minifuser_tui.inputs import read_input

HEADROOM = 300 << 20
X = np.ones(3, np.float32)


def claiming(name, size):
    """A small zip, whose directory says that a member is this large."""
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr(name, "")
        archive.getinfo(name).file_size = size
    return mf.Function.deserialize(data.getvalue())


def huge_file(name, read):
    with tempfile.TemporaryDirectory() as folder:
        with open(path := Path(folder, name), "wb") as file:
            file.truncate(10 << 30)  # It is sparse, so it takes no room.
        read(path)


def nested_ir(depth):
    section = "graph(%x):\n  %y = FusionGroup_{}(%x)\n  return (%y)\n"
    return "".join(
        f"with FusionGroup_{n} = " * bool(n) + section.format(n + 1) for n in range(depth)
    )


def script(body):
    return mf.script(f"def f(x):\n {body}")(X)


# For each, a part of the message that it must give.
PAST_A_LIMIT = {
    "16,000,000 characters": lambda: mf.parse(" " * 16_000_001),
    "16,000,000 bytes": lambda: huge_file("a.ir", lambda path: find_program(str(path))),
    "more than 32 deep": lambda: mf.parse(nested_ir(40)),
    "2,000,000 characters": lambda: mf.script("#" * 2_000_001),
    "100,000 characters": lambda: mf.from_torchscript("graph(%x : " + "T" * 100_000),
    "nested over 100": lambda: script("return " + "-" * 200 + "x"),
    "over 10,000 steps": lambda: script("for i in range(999999999999): x = x + 1"),
    "over 1,000 steps": lambda: script("while True: pass"),
    "over 100,000 steps": lambda: script("for i in range(9999): " + "pass;" * 11),
    "its unpacked size": lambda: claiming("parameters/0.npy", 9 << 30),
    "size of manifest.json": lambda: claiming("manifest.json", 5 << 20),
    "size of graph.ir": lambda: claiming("graph.ir", 20 << 20),
    "a made-up input may take": lambda: read_input("f32[99999,99999]", None),
    "up to 32 whole sizes": lambda: read_input(f"f32[{'1,' * 33}]", None),
    "65,536 bytes": lambda: huge_file("course.toml", read_plan),
}


def refusal_times():
    mf.devices()  # The driver's threads reserve much more than they use.
    limits = resource.getrlimit(resource.RLIMIT_DATA)
    cap = psutil.Process().memory_info().data + HEADROOM
    resource.setrlimit(resource.RLIMIT_DATA, (cap, limits[1]))
    times = {}
    for message, attempt in PAST_A_LIMIT.items():
        start = time.perf_counter()
        try:
            attempt()
        except mf.MinifuserError as error:
            assert message in str(error), error
            times[message] = time.perf_counter() - start
    resource.setrlimit(resource.RLIMIT_DATA, limits)
    return times


def chain(count, line, head, tail):
    return "\n".join([head, *(line.format(n + 1, n) for n in range(count)), tail.format(count)])


def ir_text(count):
    return chain(count, "  %v{} : f32[3] = tanh(%v{})", "graph(%v0 : f32[3]):", "  return (%v{})")


def dump(count):
    return chain(
        count, "  %v{} : Tensor = aten::tanh(%v{})", "graph(%v0 : Tensor):", "  return (%v{})"
    )


READERS = {
    "IR text": (mf.parse, ir_text),
    "a script": (mf.script, lambda n: chain(n, "  v{} = v{}.tanh()", "def f(v0):", "  return v{}")),
    "a printed graph": (mf.from_torchscript, dump),
    "a .mfz file": (
        mf.Function.deserialize,
        lambda n: mf.export(mf.from_torchscript(dump(n)), X).serialize(),
    ),
    "a template": (lambda text: CodeTemplate(text).format(a="x"), lambda n: "  $a;\n" * n),
}


def cost(read, data):
    seconds = min(timeit.repeat(lambda: read(data), number=1, repeat=5))
    tracemalloc.start()
    read(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([seconds, peak])


if __name__ == "__main__":
    times = refusal_times()
    slowest = max(times, key=times.get)
    print(f"{len(times)} of {len(PAST_A_LIMIT)} were refused.")
    print(f"The slowest, {slowest!r}, took {times[slowest]:.2f} s.")
    print("\n| reading 5,000 nodes over 500 | time | memory |\n|---|--:|--:|")
    for name, (read, make) in READERS.items():
        growth = cost(read, make(5000)) / cost(read, make(500))
        print(f"| {name} | {growth[0]:.1f}x | {growth[1]:.1f}x |")
