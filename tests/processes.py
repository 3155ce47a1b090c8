"""Run Python in a process of its own, for what only shows when a driver loads or Python exits."""

import os
import subprocess
import sys
import textwrap

# Hides every OpenCL driver, the one from pip too.
NO_DRIVER = """
import importlib.metadata, os
importlib.metadata.files = lambda name: []
os.environ.update(OCL_ICD_VENDORS="/nonexistent", OCL_ICD_FILENAMES="", MINIFUSER_DEVICE="")
"""


def run_python(*parts, **environment):
    return subprocess.run(
        [sys.executable, "-c", "\n".join(map(textwrap.dedent, parts))],
        capture_output=True,
        text=True,
        timeout=120,
        env=os.environ | environment,
    )
