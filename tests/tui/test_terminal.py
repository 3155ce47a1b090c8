"""The explorer as a process, in a pseudo-terminal or out of one."""

import os
import select
import subprocess
import sys

from processes import NO_DRIVER, needs_posix, run_python

NOISY = """\
import ctypes, os, sys
print("NOISE from print")
os.write(2, b"NOISE on standard error")
ctypes.CDLL(None).write(1, b"NOISE from C", 12)

def f(x):
    return x * x
"""


def read_until(terminal, text):
    shown = b""
    while text.encode() not in shown:
        assert select.select([terminal], [], [], 60)[0], shown
        shown += os.read(terminal, 1 << 16)
    return shown


@needs_posix
def test_with_no_device_it_still_works_and_nothing_writes_over_the_screen(folder):
    (folder / "noisy.py").write_text(NOISY)
    script = (
        f"{NO_DRIVER}\nfrom minifuser_tui.cli import app\napp(['explore', 'noisy.py:f', 'f32[3]'])"
    )
    ours, theirs = os.openpty()
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    environment = os.environ | {"COLUMNS": "100", "LINES": "30"}
    with subprocess.Popen([sys.executable, "-c", script], env=environment, **streams) as process:
        try:
            shown = read_until(ours, "as NumPy, no device")
            for key, answer in (
                ("t", "no OpenCL device to run on"),
                ("q", "%mul"),
                ("q", "\x1b[?1049l"),
            ):
                os.write(ours, key.encode())
                shown += read_until(ours, answer)
            assert process.wait(60) == 0
        finally:
            process.kill()
    assert b"%mul" in shown and b"NOISE" not in shown
    for descriptor in (ours, theirs):
        os.close(descriptor)


def test_outside_a_terminal_it_points_to_explain():
    process = run_python("from minifuser_tui.cli import app; app(['explore', 'softmax'])")
    assert process.returncode == 2
    assert "needs a terminal" in process.stderr and "minifuser explain softmax" in process.stderr
