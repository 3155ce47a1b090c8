"""Run Python in a process of its own, for what only shows when a driver loads or Python exits."""

import os
import re
import subprocess
import sys
import textwrap

import matplotlib
import pytest

needs_posix = pytest.mark.skipif(os.name != "posix", reason="it needs POSIX signals, or fork")
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="it is about Linux's drivers")

INEXACT = r".*RuntimeWarning: .* may not be NumPy's\n(?:  .*\n)?"
# Hides every OpenCL driver, the one from pip too.
NO_DRIVER = """
import importlib.metadata, os
importlib.metadata.files = lambda name: []
os.environ.update(OCL_ICD_VENDORS="/nonexistent", OCL_ICD_FILENAMES="", MINIFUSER_DEVICE="")
"""


def run_python(*parts, **environment):
    """Its `stderr` is without the warning of an inexact device, which is its `device_warnings`."""
    # Matplotlib complains if the home folder cannot be written.
    environment.setdefault("MPLCONFIGDIR", matplotlib.get_cachedir())
    process = subprocess.run(
        [sys.executable, "-c", "\n".join(map(textwrap.dedent, parts))],
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=120,
        env=os.environ | environment,
    )
    process.device_warnings = re.findall(INEXACT, process.stderr)
    process.stderr = re.sub(INEXACT, "", process.stderr)
    return process
