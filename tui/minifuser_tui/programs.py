"""From PROGRAM, its INPUTs and the flags to a jitted function and the arguments to call it with."""

from __future__ import annotations

import dataclasses
import inspect
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from rich.text import Text

from minifuser import Compilation, Graph, MinifuserError, Options
from minifuser.checks.verification import Verification
from minifuser.display.words import counted
from minifuser.frontend.program import argument_names
from minifuser.frontend.python.interpreted import Interpreted
from minifuser.ir.origin import printable
from minifuser.passes.fast_math import fast_math
from minifuser.pytorch.recognising import is_module
from minifuser.runtime.jitted import Jitted
from minifuser.runtime.survey import Survey, survey
from minifuser_tui.finding import find_program, function_in_file, split_program
from minifuser_tui.inputs import OWN, made_up, read_input
from minifuser_tui.models import as_tensors, wants_tensors
from minifuser_tui.output import console, locating_schedule_errors, reporting_errors


@dataclass(frozen=True)
class Call:
    jitted: Jitted
    args: tuple[Any, ...]
    region: int | None = None
    is_model: bool = False  # Whether it is PyTorch's. Then the arguments are tensors.

    @property
    def name(self) -> str:
        return str(self.jitted.__name__)

    @property
    def parameter_names(self) -> list[str]:
        model = self.jitted.__wrapped__
        if is_module(model):
            return argument_names(model.forward, self.args)
        return self.jitted._argument_names(self.args)

    @cached_property
    def _survey(self) -> Survey:
        if self.is_model:
            from minifuser.pytorch.dynamo.survey import survey_model

            with redirect_stdout(sys.stderr):  # It has to run, and may print.
                return survey_model(self.jitted, self.args, {})
        return survey(self.jitted, self.args, {})

    def compilation(self) -> Compilation:
        return self._survey.compilation

    @cached_property
    def graph_call(self) -> Call:
        """The call whose graph is shown: this one, or for a split function one of its regions."""
        whole, calls = self._survey
        number = self.region or 0
        if self.is_model and not calls:
            raise MinifuserError(f"{self.name} cannot be compiled: {whole.fallback}")
        if self.region is not None and number >= len(calls):
            raise MinifuserError(f"{self.name} has {counted(len(calls), 'region')}, counted from 0")
        if not calls and not (whole.fallback and whole.fallback._is_choice):
            return self
        # What was left to NumPy only for speed still has a graph to show.
        part = calls[number] if calls else None
        jitted, args = part or (self.jitted, self.args)
        strict = Jitted(jitted, self.jitted._device, True, self.jitted._options)
        strict.__name__ = f"{self.name}_region_{number}" if whole.regions else self.name
        return Call(strict, args)

    def verification(self) -> Verification:
        """It is an error if nothing is compiled, since there is then nothing to show or check."""
        call = self.graph_call
        if fallback := call.compilation().fallback:
            raise MinifuserError(f"{self.name} cannot be compiled: {fallback}")
        return Verification(call.jitted, *call.args)


@dataclass(frozen=True)
class Request:
    """All that a command line says about what to compile. The fields are named after the flags."""

    program: str
    inputs: Sequence[str] = ()
    script: bool = False
    device: str | None = None
    seed: int = 0
    schedule: str | None = None
    skip: Sequence[str] = ()
    forbid: Sequence[str] = ()
    replace: Sequence[str] = ()
    wrong_pass: bool = False
    course: str | None = None
    products: str | None = None
    region: int | None = None

    @property
    def skipped(self) -> list[str]:
        return [name for names in self.skip for name in names.split(",")]

    @property
    def files(self) -> list[Path]:
        """The user's files that it names."""
        programs = (self.program, *(each.partition("=")[2] for each in self.replace))
        files = [Path(path) for path, _ in map(split_program, programs) if path]
        course = Path(self.course or "")
        return files + ([course, *course.glob("exercises/*.py")] if self.course else [])

    def words(self) -> list[str]:
        """The command line again."""
        flags = {"device": self.device, "seed": self.seed, "schedule": self.schedule}
        flags |= {"products": self.products, "course": self.course, "region": self.region}
        words = [self.program, *self.inputs]
        words += [word for flag, item in flags.items() if item for word in (f"--{flag}", str(item))]
        for flag in ("skip", "forbid", "replace"):
            words += [word for item in getattr(self, flag) for word in (f"--{flag}", item)]
        return words + ["--wrong-pass"] * self.wrong_pass + ["--script"] * self.script

    def load(self) -> Call:
        source, name, module = find_program(self.program, self.script)
        args = _bind_parameters(name, source, self._arguments(source, module))
        is_model = wants_tensors(source, args)
        args = as_tensors(args) if is_model else args
        _check_count(
            name,
            source.forward if is_module(source) else source,
            args,
            self.inputs,
            _brings_inputs(module, source),
        )
        # A function that is already jitted keeps its device and options, unless flags change them.
        given = source if isinstance(source, Jitted) else Jitted(source)
        device = given._device if self.device is None else self.device
        jitted = Jitted(given, device, options=self._options(given._options))
        jitted.__name__ = printable(name)  # A file's name may hold control codes.
        return Call(jitted, args, self.region, is_model)

    def _arguments(self, source: Any, module: Any) -> tuple[Any, ...]:
        random, own = np.random.default_rng(self.seed), []
        if not self.inputs or OWN in self.inputs:
            own = _own_inputs(module, source, random) if _brings_inputs(module, source) else []
        if OWN in self.inputs[len(own) :]:
            raise MinifuserError(
                f"'{OWN}' stands for a program's own input, but there is none there"
            )
        pairs = enumerate(self.inputs or [OWN] * len(own))
        return tuple(own[at] if text == OWN else read_input(text, random) for at, text in pairs)

    def _options(self, options: Options) -> Options:
        replacements = (
            _pair(each, "=", "--replace PASS=FILE.py:FUNCTION") for each in self.replace
        )
        passes = {name: function_in_file(function)[0] for name, function in replacements}
        if self.course:
            from minifuser_course.folder import answers_in  # It is slow to import.

            passes = {answer.part: answer for answer in answers_in(Path(self.course))} | passes
        if self.wrong_pass and "simplify" in (*passes, *options.skip, *self.skipped):
            raise MinifuserError("the wrong pass takes the place of simplify, so leave that in")
        return Options(
            str(self.schedule) if self.schedule else options.schedule,
            (*options.skip, *self.skipped),
            (*options.forbid, *(_pair(each, ",", "--forbid A,B") for each in self.forbid)),
            {**options.replace, **passes, **({"simplify": fast_math} if self.wrong_pass else {})},
            str(self.products) if self.products else options.products,
        )


def request_from(parameters: Mapping[str, Any]) -> Request:
    """From a command's own parameters, of which those not given are None."""
    given = {each.name: parameters.get(each.name) for each in dataclasses.fields(Request)}
    kept: dict[str, Any] = {name: item for name, item in given.items() if item or name == "region"}
    return Request(**{"program": "", **kept})


@contextmanager
def loaded(parameters: Mapping[str, Any]) -> Iterator[Call]:
    """Load what a command was given, and turn any error, then or later, into a message."""
    with reporting_errors(), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # Made-up inputs may well give a NaN.
        with redirect_stdout(sys.stderr):  # What a file prints as it loads is not our output.
            call = request_from(parameters).load()
        with locating_schedule_errors(call.jitted._options):
            if (errors := console(stderr=True)).is_terminal:
                with errors.status(Text(f"Compiling {call.name}")):
                    call.compilation()
            yield call
        if parameters.get("course"):
            from minifuser_course.folder import use_of

            console(stderr=True).print(use_of(call.jitted._options), style="dim")


def _bind_parameters(name: str, source: Any, args: tuple[Any, ...]) -> tuple[Any, ...]:
    """The last INPUTs are what a script reads from `self`. Give it those, and return the rest."""
    program = getattr(source, "_program", None)
    if not isinstance(program, Interpreted):
        return args
    missing = [each for each in program.parameter_names if each not in program.parameters]
    own = args[: len(args) - len(missing)]
    listed = ", ".join(f"self.{each}" for each in missing)
    if missing and (len(args) < len(missing) or not _accepts(source, own)):
        raise MinifuserError(
            f"{name} takes {program.__signature__}, and then {listed}, "
            f"but got {counted(len(args), 'INPUT')}. Give one for each, such as 'f32[128,128]'."
        )
    program.parameters.update(zip(missing, args[len(own) :], strict=True))
    return own


def _brings_inputs(module: Any, source: Any) -> bool:
    """Typed IR and .mfz files do. So does a Python file that defines `inputs`, as examples do."""
    if isinstance(source, Graph):
        return all(value.known_type for value in source.inputs)
    if module is None:
        return source._program.made_up_arguments(lambda type: None) is not None
    has_parameters = _accepts(source, [None]) or not _accepts(source, [])
    return inspect.isfunction(getattr(module, "inputs", None)) and has_parameters


def _own_inputs(module: Any, source: Any, random: np.random.Generator) -> list[Any]:
    if isinstance(source, Graph):
        return [made_up(value.type, random) for value in source.inputs]
    if module is None:
        return list(source._program.made_up_arguments(lambda type: made_up(type, random)))
    if not _accepts(module.inputs, [random]):
        raise MinifuserError("`inputs` must take a NumPy Generator, as in `def inputs(random):`")
    return list(module.inputs(random))


def _accepts(function: Any, args: Sequence[Any]) -> bool:
    try:
        inspect.signature(function).bind(*args)
    except TypeError:
        return False
    except ValueError:  # A built-in with no signature. Calling it will tell.
        pass
    return True


def _check_count(
    name: str, source: Any, args: Sequence[Any], typed: Sequence[str], brings_inputs: bool
) -> None:
    if isinstance(source, Graph):
        if len(args) == len(source.inputs):
            return
        parameters = f"({', '.join(map(str, source.inputs))})"
    elif _accepts(source, args):
        return
    else:
        parameters = str(inspect.signature(source))
    if brings_inputs and not typed:
        raise MinifuserError(f"{name} takes {parameters}, but `inputs` returned {len(args)} items")
    own = f", or {OWN} for the program's own" * brings_inputs
    raise MinifuserError(
        f"{name} takes {parameters}, but got {counted(len(args), 'INPUT')}. "
        f"Give one for each parameter, such as 'f32[128,128]'{own}."
    )


def _pair(text: str, separator: str, form: str) -> tuple[str, str]:
    first, _, second = map(str.strip, text.partition(separator))
    if not first or not second:
        raise MinifuserError(f"expected {form}, but got {text!r}")
    return first, second
