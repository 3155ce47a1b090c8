"""`minifuser doctor`. A broken driver can crash or hang its process, so each runs in its own."""

from __future__ import annotations

import ctypes
import json
import os
import platform
import signal
import subprocess
import sys
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import typer
from rich.text import Text

from minifuser.passes.device_limits import FLOAT32_ADVICE
from minifuser.runtime.opencl.loader import driver_files, has_space, intel_library
from minifuser_tui.output import console

PATIENCE = 60  # Seconds. A first build on a slow machine takes a few.


def examine() -> None:
    out = console()
    packages = ", ".join(f"{name} {version(name)}" for name in ("minifuser", "numpy", "pyopencl"))
    system = f"{platform.system()} {platform.machine()}"
    out.print(f"{packages}, Python {platform.python_version()}, {system}\n")
    works, failure = _examine_drivers({})
    if failure and "ulimit" in failure:
        console(stderr=True).print(f"No OpenCL device works: {failure}.")
        raise typer.Exit(1)
    if failure:  # One driver is enough to take the loader down, so find out which.
        out.print(Text.assemble(("Loading the drivers together failed: ", "bold red"), failure))
        for file in driver_files():
            out.print(f"\nOnly {file}:", style="bold")
            alone, problem = _examine_drivers(_only(file))
            if problem:
                out.print(
                    Text.assemble(("  fails: ", "bold red"), f"{problem}. Remove this driver.")
                )
            elif alone:
                settings = " ".join(f"{key}={item}" for key, item in _only(file).items() if item)
                out.print(f"  To use it alone, set {settings}")
    if obstacle := _obstacle_to_intels_runtime():
        out.print(f"\n{obstacle}")
    if not works:
        console(stderr=True).print(f"\nNo OpenCL device works.\n{advice()}")
        raise typer.Exit(1)


def _obstacle_to_intels_runtime() -> str | None:
    """Two problems look like a broken install, but installing again would not cure them."""
    library = intel_library()
    if library and sys.platform == "linux" and has_space(library):
        return (
            "Intel's runtime does not work from a path with a space, and no folder without one "
            "could be written. Set TMPDIR to such a folder."
        )
    if library and _is_administrator():
        return (
            "This is an Administrator's terminal, in which OpenCL's loader ignores "
            "OCL_ICD_FILENAMES. So it misses the runtime that came with minifuser. "
            "Use an ordinary terminal."
        )
    return None


def _is_administrator() -> bool:
    if sys.platform == "win32":
        return bool(ctypes.windll.shell32.IsUserAnAdmin())
    return False


def _only(file: str) -> dict[str, str]:
    """The loader takes a library, or an .icd file that names one, in place of its folder."""
    return {"OCL_ICD_VENDORS": file, "OCL_ICD_FILENAMES": ""}


def _examine_drivers(environment: dict[str, str]) -> tuple[bool, str]:
    """Whether any device works, and why the devices could not even be listed."""
    devices, failure = _ask([], environment)
    out, works, last_platform = console(), False, None
    for device in devices or ():
        if device["platform"] != last_platform:
            out.print(last_platform := device["platform"], style="bold")
        faults, problem = _ask([str(device["index"])], environment)
        works |= not problem
        outcome = (
            (f"fails: {problem}", "bold red") if problem else ("built and ran a kernel", "green")
        )
        out.print(Text.assemble(f"  {device['index']}: {device['description']}: ", outcome))
        for note in _cures(device, environment) if problem else _notes(device, faults):
            out.print(f"     {note}")
    return works, failure


def _notes(device: dict[str, Any], faults: str) -> Iterator[str]:
    if faults:
        yield f"It {faults}. The checks allow for that."
    else:
        yield "Its float32 arithmetic is NumPy's: no contraction, exact rounding, subnormals kept."
    if not device["has_float64"]:
        yield f"NumPy computes whatever is in float64. {FLOAT32_ADVICE}."


def _cures(device: dict[str, Any], environment: dict[str, str]) -> Iterator[str]:
    if device["platform"].startswith("Portable Computing Language"):
        _, problem = _ask([str(device["index"])], environment | {"POCL_KERNEL_CACHE": "0"})
        if not problem:
            folder = os.environ.get("POCL_CACHE_DIR", "~/.cache/pocl")
            yield f"It works without its cache, which must be damaged. Delete {folder}."


def _ask(arguments: list[str], environment: dict[str, str]) -> tuple[Any, str]:
    """The answer of probe.py, or what went wrong."""
    command = [sys.executable, "-P", "-m", "minifuser_tui.commands.probe", *arguments]
    try:
        process = subprocess.run(
            command, capture_output=True, timeout=PATIENCE, env=os.environ | environment
        )
    except subprocess.TimeoutExpired:
        return None, f"the driver did not answer in {PATIENCE} seconds"
    if process.returncode < 0:
        return None, f"the driver crashed ({signal.strsignal(-process.returncode)})"
    if process.returncode or not process.stdout.strip():
        complaint = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        return None, complaint or f"the driver ended the process with status {process.returncode}"
    return json.loads(process.stdout.splitlines()[-1]), ""


def advice() -> str:
    if sys.platform == "darwin":
        return "macOS has its own OpenCL. If that fails: conda install -c conda-forge pocl pyopencl"
    options = []
    if platform.machine().lower() in ("x86_64", "amd64"):
        runtime = "intel-opencl-rt" + " intel-cmplr-lib-rt" * (sys.platform == "linux")
        options.append(f"Intel's CPU runtime: pip install --force-reinstall {runtime}")
    if sys.platform == "linux":
        installers = {
            "/etc/debian_version": "sudo apt install pocl-opencl-icd",
            "/etc/fedora-release": "sudo dnf install pocl",
            "/etc/arch-release": "sudo pacman -S pocl",
        }
        found = (command for file, command in installers.items() if Path(file).exists())
        options.append(f"PoCL, which is open source: {next(found, 'your system package pocl')}")
    options.append("For a GPU: its maker's driver, with OpenCL")
    return "Install one of these:" + "".join(f"\n  {option}" for option in options)
