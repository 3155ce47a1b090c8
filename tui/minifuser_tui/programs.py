"""From PROGRAM, its INPUTs and the flags to a jitted function and the arguments to call it with."""

from __future__ import annotations

import dataclasses
import difflib
import inspect
import linecache
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from minifuser import Compilation, Graph, MinifuserError, Options, explain
from minifuser.checks.verification import Verification
from minifuser.ir.parser import parse_unchecked
from minifuser.jit import Jitted
from minifuser_tui.examples import example_module, example_names
from minifuser_tui.inputs import made_up, read_input
from minifuser_tui.output import reporting_errors


@dataclass(frozen=True)
class Call:
    jitted: Jitted
    args: tuple[Any, ...]

    @property
    def name(self) -> str:
        return str(self.jitted.__name__)

    def compilation(self) -> Compilation:
        return explain(self.jitted, *self.args)

    def verification(self) -> Verification:
        """It is an error if the call falls back, since there is then nothing to show or check."""
        if fallback := self.compilation().fallback:
            raise MinifuserError(f"{self.name} cannot be compiled: {fallback}")
        return Verification(self.jitted, *self.args)


@contextmanager
def loaded(
    program: str,
    inputs: Sequence[str] | None,
    device: str | None,
    seed: int,
    schedule: str | None,
    skip: Sequence[str] | None,
    forbid: Sequence[str] | None,
    replace: Sequence[str] | None,
) -> Iterator[Call]:
    """Load what a command was given, and turn any error, then or later, into a message."""
    with reporting_errors(), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # Made-up inputs may well give a NaN.
        with redirect_stdout(sys.stderr):  # What a file prints as it loads is not our output.
            call = load_call(program, inputs or (), seed, device)
            options = _with_flags(call.jitted._options, schedule, skip, forbid, replace)
        yield with_options(call, options)


def with_options(call: Call, options: Options) -> Call:
    jitted = Jitted(call.jitted, call.jitted._device, options=options)
    jitted.__name__ = call.name
    return Call(jitted, call.args)


def load_call(program: str, inputs: Sequence[str], seed: int, device: str | None) -> Call:
    random = np.random.default_rng(seed)
    source, name, module = _find(program)
    if inputs:
        args = tuple(read_input(text, random) for text in inputs)
    elif isinstance(source, Graph):
        args = tuple(made_up(value.type, random) for value in source.inputs if value.known_type)
    else:
        args = tuple(module.inputs(random)) if _brings_inputs(module, source) else ()
    _check_count(name, source, args)

    # A function that is already jitted keeps its device and options, unless flags say otherwise.
    given = source if isinstance(source, Jitted) else Jitted(source)
    jitted = Jitted(given, given._device if device is None else device, options=given._options)
    jitted.__name__ = name
    return Call(jitted, args)


def _find(program: str) -> tuple[Any, str, Any]:
    """The function or graph, its name, and the module that it is in."""
    if program in example_names():
        module = example_module(program)
        return getattr(module, program), program, module
    if program.lower().endswith(".ir"):
        return parse_unchecked(_read(program), file=program), Path(program).stem, None
    if program.lower().endswith(".py") or ".py:" in program.lower():
        return _function_in_file(program)
    if program.startswith("-"):
        raise MinifuserError(f"there is no option {program}; --help lists them")
    nearest = difflib.get_close_matches(program.lower(), example_names(), n=1, cutoff=0.5)
    hint = f"Did you mean {nearest[0]}?" if nearest else "`minifuser examples` lists them."
    raise MinifuserError(
        f"there is no example '{program}'. {hint} Your own program is file.py:function or file.ir."
    )


def _read(path: str) -> str:
    try:
        return decode_source(Path(path).read_bytes())
    except OSError as error:
        raise MinifuserError(f"cannot read {path}: {error.strerror}") from None
    except (SyntaxError, UnicodeDecodeError):
        raise MinifuserError(f"cannot read {path}: it is not UTF-8 text; save it as that") from None


def _function_in_file(program: str) -> tuple[Any, str, ModuleType]:
    path, _, name = (
        (program, "", "") if program.lower().endswith(".py") else program.rpartition(":")
    )
    module = _run_file(path)
    functions = [
        key
        for key, item in vars(module).items()
        if callable(item) and getattr(item, "__module__", None) == module.__name__
    ]
    found: Any = module
    for part in name.split("."):  # Such as model.forward.
        found = getattr(found, part, None)
    if not callable(found) and not isinstance(found, Graph):
        problem = f"{path} has no function '{name}'" if name else f"name a function, as in {path}:f"
        raise MinifuserError(f"{problem}. It has: {', '.join(functions) or 'none'}")
    return found, name, module


def _run_file(path: str) -> ModuleType:
    """Run it as an import would, with its folder on the path so that it finds its neighbours."""
    file = Path(path).resolve()
    code = compile(_read(path), str(file), "exec", dont_inherit=True)
    linecache.checkcache(str(file))
    # Under its own name, a file such as random.py would hide a module that is in use.
    module = ModuleType(f"_user_{file.stem}".replace(".", "_"))
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    if str(file.parent) not in sys.path:
        sys.path.insert(0, str(file.parent))
    exec(code, vars(module))
    return module


def _brings_inputs(module: ModuleType, function: Any) -> bool:
    """So a copy of an example works as the example does."""
    return inspect.isfunction(getattr(module, "inputs", None)) and not _accepts(function, ())


def _accepts(function: Any, args: Sequence[Any]) -> bool:
    try:
        inspect.signature(function).bind(*args)
    except TypeError:
        return False
    except ValueError:  # A built-in with no signature. Calling it will tell.
        pass
    return True


def _check_count(name: str, source: Any, args: Sequence[Any]) -> None:
    if isinstance(source, Graph):
        if len(args) == len(source.inputs):
            return
        parameters = f"({', '.join(map(str, source.inputs))})"
    elif _accepts(source, args):
        return
    else:
        parameters = str(inspect.signature(source))
    raise MinifuserError(
        f"{name} takes {parameters}, but got {len(args)} INPUT{'s' * (len(args) != 1)}. "
        "Give one for each parameter, such as 'f32[128,128]'."
    )


def _with_flags(
    options: Options,
    schedule: str | None,
    skip: Sequence[str] | None,
    forbid: Sequence[str] | None,
    replace: Sequence[str] | None,
) -> Options:
    passes = {
        name: _function_in_file(function)[0]
        for name, function in (
            _pair(each, "=", "--replace PASS=FILE.py:FUNCTION") for each in replace or ()
        )
    }
    return dataclasses.replace(
        options,
        schedule=str(schedule) if schedule else options.schedule,
        skip=(*options.skip, *(name for each in skip or () for name in each.split(","))),
        forbid=(*options.forbid, *(_pair(each, ",", "--forbid A,B") for each in forbid or ())),
        replace={**options.replace, **passes},
    )


def _pair(text: str, separator: str, form: str) -> tuple[str, str]:
    first, _, second = map(str.strip, text.partition(separator))
    if not first or not second:
        raise MinifuserError(f"expected {form}, but got {text!r}")
    return first, second
