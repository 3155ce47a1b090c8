"""What users may rely on. A line of public.txt may never change or go.

To add the lines of something new: UPDATE_SNAPSHOTS=1 pytest tests/test_public_names.py
"""

import importlib
import inspect
import os
from enum import Enum
from pathlib import Path

import typer

from minifuser.codegen.given_kernels import KERNEL_PARTS
from minifuser.parts import PARTS
from minifuser.passes.pipeline import PASS_NAMES
from minifuser_tui.cli import app

MODULES = [
    *("minifuser", "minifuser.ir", "minifuser.ops", "minifuser.codegen", "minifuser.runtime"),
    *("minifuser_viz", "minifuser_course"),
]


def signature(function):
    """Without annotations, which print differently from one Python to the next."""
    found = inspect.signature(function, follow_wrapped=not isinstance(function, type))
    parameters = [
        each.replace(annotation=each.empty)
        for each in found.parameters.values()
        if not each.name.startswith("_")
    ]
    return str(inspect.Signature(parameters))


def described(name, item):
    is_plain_class = isinstance(item, type) and not issubclass(item, Enum | BaseException)
    yield name + (signature(item) if is_plain_class or inspect.isfunction(item) else "")
    ours = [
        base for base in getattr(item, "__mro__", ()) if base.__module__.startswith("minifuser")
    ]
    for key in sorted({key for base in ours for key in vars(base) if not key.startswith("_")}):
        member = getattr(item, key)
        yield f"{name}.{key}" + (signature(member) if inspect.isfunction(member) else "")


def commands(name, command):
    yield name
    for parameter in command.params:
        yield from (f"{name} {flag}" for flag in (*parameter.opts, *parameter.secondary_opts))
    for key, each in getattr(command, "commands", {}).items():
        yield from commands(f"{name} {key}", each)


def test_the_public_surface_is_as_recorded():
    lines = [*commands("$ minifuser", typer.main.get_command(app))]
    lines += (f"replace: {name}" for name in (*PASS_NAMES, *KERNEL_PARTS))
    lines += (f"replace: {name}{signature(function)}" for name, function in PARTS.items())
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            lines += described(f"{module.__name__}.{name}", getattr(module, name))

    file = Path(__file__).parent / "public.txt"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        file.write_text("\n".join(sorted({*lines, *file.read_text().splitlines()})) + "\n")
    assert set(lines) == set(file.read_text().splitlines())
