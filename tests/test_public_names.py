"""What users may rely on. A line of public.txt may never change or go.

A line is a name, with its parameters if it can be called. The name must still exist, and every
call that fitted those parameters must still mean the same. A new parameter must be optional.

To add the lines of something new: UPDATE_SNAPSHOTS=1 pytest tests/test_public_names.py
A function that has grown then has several lines, one for each signature that it has had.
"""

import ast
import importlib
import inspect
import os
import re
from enum import Enum
from inspect import Parameter
from pathlib import Path

import pytest
import typer

from minifuser.compile import PASS_NAMES
from minifuser.parts import PARTS
from minifuser.schedules.given import KERNEL_PARTS, SCHEDULE_PART
from minifuser.schedules.nest_kinds import NEST_PARTS
from minifuser_tui.cli import app

RECORD = Path(__file__).parent / "public.txt"
MODULES = [
    *("minifuser", "minifuser.ir", "minifuser.ops", "minifuser.codegen", "minifuser.runtime"),
    *("minifuser.loops", "minifuser_viz", "minifuser_course"),
]
BY_POSITION = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
BY_KEYWORD = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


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


def public_surface():
    lines = [*commands("$ minifuser", typer.main.get_command(app))]
    lines += (
        f"replace: {name}" for name in (*PASS_NAMES, SCHEDULE_PART, *NEST_PARTS, *KERNEL_PARTS)
    )
    lines += (f"replace: {name}{signature(function)}" for name, function in PARTS.items())
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            lines += described(f"{module.__name__}.{name}", getattr(module, name))
    return lines


def name_of(line):
    return line.partition("(")[0]


def parameters_of(line):
    """Read a printed signature back. Each default stays the text that it was printed as."""
    text = re.sub(r"=(<[^>]*>)", lambda match: f"={match[1]!r}", line.removeprefix(name_of(line)))
    tree = ast.parse(f"def function{text}: pass")
    arguments, names = tree.body[0].args, {}
    for defaults in (arguments.defaults, arguments.kw_defaults):
        defaults[:] = [each and ast.Constant(ast.unparse(each)) for each in defaults]
    exec(ast.unparse(tree), names)
    return list(inspect.signature(names["function"]).parameters.values())


def broken_calls(old, new):
    """Why a call that fitted the old parameters may fail with the new, or mean something else."""
    positions = [each for each in new if each.kind in BY_POSITION]
    keywords = {each.name: each for each in new if each.kind in BY_KEYWORD}
    added = [each for each in new if each.kind not in VARIADIC]
    for at, parameter in enumerate(old):
        if parameter.kind in VARIADIC:
            if parameter.kind not in (each.kind for each in new):
                yield f"{parameter} is gone"
            continue
        ways = []  # What it arrives in, for each way of passing it.
        if parameter.kind in BY_POSITION:
            ways.append(positions[at] if at < len(positions) else None)
        if parameter.kind in BY_KEYWORD:
            ways.append(keywords.get(parameter.name))
        if None in ways or ways[0] is not ways[-1]:
            yield f"{parameter.name} cannot be passed as before"
        elif parameter.default not in (Parameter.empty, ways[0].default):
            yield f"{parameter.name} has another default"
        added = [each for each in added if each not in ways]

    variadic = {each.kind for each in old if each.kind in VARIADIC}
    for parameter in added:
        if parameter.default is Parameter.empty:
            yield f"{parameter.name} is new, and not optional"
        elif Parameter.VAR_POSITIONAL in variadic and parameter.kind in BY_POSITION:
            yield f"{parameter.name} takes an argument that went to *args"
        elif Parameter.VAR_KEYWORD in variadic and parameter.kind in BY_KEYWORD:
            yield f"{parameter.name} takes an argument that went to **kwargs"


def broken_promises(recorded, surface):
    now = {name_of(line): line for line in surface}
    for old in recorded:
        new = now.get(name_of(old))
        if new == old:
            continue
        if new is None:
            yield f"{old} is gone"
        elif old.startswith("replace: ") or ("(" in old) != ("(" in new):
            # The compiler calls a replacement, so the user's old function must fit the new call.
            yield f"{old} has become {new}"
        else:
            yield from (f"{old}: {why}" for why in broken_calls(*map(parameters_of, (old, new))))


def test_every_recorded_name_exists_and_its_old_calls_still_bind():
    assert list(broken_promises(RECORD.read_text().splitlines(), public_surface())) == []


def test_everything_public_is_recorded():
    lines = public_surface()
    if os.environ.get("UPDATE_SNAPSHOTS"):
        RECORD.write_text("\n".join(sorted({*lines, *RECORD.read_text().splitlines()})) + "\n")
    assert set(lines) - set(RECORD.read_text().splitlines()) == set()


def test_every_recorded_signature_can_be_read_back():
    for line in RECORD.read_text().splitlines():
        assert "(" not in line or line.endswith("()") or parameters_of(line)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("f(a)", "f(a, b=1)"),
        ("f(a, b=<factory>)", "f(a, b=<factory>, *, c=())"),
        ("f(a, b)", "f(a, b=None)"),
        ("f(a, /)", "f(renamed)"),
        ("f(a, *, b=1, c=2)", "f(a, c=2, *, b=1)"),
        ("f(*args)", "f(*renamed, b=1)"),
        ("f(a)", "f(a, *args, **kwargs)"),
    ],
)
def test_a_change_that_keeps_every_old_call_is_allowed(old, new):
    assert list(broken_promises([old], [new])) == []


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("f(a)", "g(a)", "is gone"),
        ("f(a)", "f(a, b)", "b is new, and not optional"),
        ("f(a)", "f(a, *, b)", "b is new, and not optional"),
        ("f(a, b=1)", "f(a)", "b cannot be passed as before"),
        ("f(a)", "f(renamed)", "a cannot be passed as before"),
        ("f(a, b)", "f(b, a)", "a cannot be passed as before"),
        ("f(a, c=1)", "f(a, b=1, c=1)", "c cannot be passed as before"),
        ("f(a, b=1)", "f(a, *, b=1)", "b cannot be passed as before"),
        ("f(a)", "f(a, /)", "a cannot be passed as before"),
        ("f(a=1)", "f(a=2)", "a has another default"),
        ("f(a=1)", "f(a)", "a has another default"),
        ("f(a, **kwargs)", "f(a)", "**kwargs is gone"),
        ("f(*args)", "f(a=1, *args)", "went to *args"),
        ("f(**kwargs)", "f(*, a=1, **kwargs)", "went to **kwargs"),
        ("C.size", "C.size(self)", "has become"),
        ("replace: part(a)", "replace: part(a, b=1)", "has become"),
    ],
)
def test_a_change_that_breaks_an_old_call_is_caught(old, new, why):
    assert why in next(broken_promises([old], [new]))
